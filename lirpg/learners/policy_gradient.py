"""The maths of A2C and PPO, as pure functions. A2C is PPO with one step and no clipping."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lirpg.config import Config
from lirpg.config.references import resolve
from lirpg.envs.normalizers import CLIP
from lirpg.envs.spaces import Spaces
from lirpg.learners.base import Metrics
from lirpg.meta import State
from lirpg.meta.functional import tracked
from lirpg.meta.losses import surrogate
from lirpg.meta.optimizers import Optimizer
from lirpg.networks.memory import with_memory
from lirpg.returns import gae, same_shape, standardize
from lirpg.trees import mapped

Loss = tuple[str | None, str]  # a user's `module:Name`, and the config key that names it


class Coefficients(NamedTuple):
    """Tensors, so that a sweep over them shares one compiled update, and so that η can set them."""

    gamma: Tensor
    gae_lambda: Tensor
    entropy_coef: Tensor
    value_coef: Tensor
    clip: Tensor | None


class Values(NamedTuple):
    """A critic's, for a rollout [T, N]."""

    now: Tensor  # V(s)
    next: Tensor  # V(s′), or 0 after a termination
    goes_on: Tensor  # false where an episode ends

    def advantage(self, reward: Tensor, coef: Coefficients) -> Tensor:
        """As rows. It is differentiable in the rewards, in γ and in λ."""
        decay = coef.gamma * coef.gae_lambda * self.goes_on
        return gae(reward, self.now, self.next, coef.gamma.expand_as(reward), decay).flatten()


class Played(NamedTuple):
    """A rollout, as one critic sees it."""

    obs: Any  # T·N rows, which are `Remembered` for a recurrent learner
    action: Tensor
    goes_on: Tensor  # [T, N]
    beyond: Tensor  # [T, N]: V(s′) at a time limit and in the last row, and otherwise 0

    def values(self, rows: Tensor) -> Values:
        """From the critic's V(s). V(s′) is the next row's, if the episode goes on."""
        now = rows.view_as(self.beyond)
        following = torch.where(self.goes_on[:-1], now[1:], self.beyond[:-1])
        return Values(now, torch.cat([following, self.beyond[-1:]]), self.goes_on)

    def samples(self, *rest: Tensor) -> "Samples":
        """Of all the members. The memory of a rollout's first step has been emptied already."""
        if not isinstance(obs := self.obs, Tensor):
            ended = torch.cat([torch.zeros_like(self.goes_on[:, :1]), ~self.goes_on[:, :-1]], 1)
            obs = obs._replace(first=ended.flatten(1))
        return Samples(obs, self.action, *rest)


class Samples(NamedTuple):
    """Rows of a rollout."""

    obs: Any
    action: Tensor
    log_prob: Tensor  # under the policy that acted
    value: Tensor  # of the critic, at that time
    advantage: Tensor

    def __call__(self, rows: Tensor) -> "Samples":
        return mapped(lambda column: column[rows], self)


class Batch(NamedTuple):
    """What one step trains on. The reward is in the samples' advantages."""

    samples: Samples
    lr: Tensor
    coef: Coefficients


class OuterBatch(NamedTuple):
    samples: Samples  # with the advantages to judge a policy by
    coef: Coefficients
    loss: Loss = None, ""


class PolicyGradient:
    """`agent(params, obs)` gives the policy and V(s)."""

    def __init__(
        self, agent: Callable[..., Any], optimizer: Optimizer, config: Config, spaces: Spaces
    ) -> None:
        self.agent, self.optimizer, self.action_shape = agent, optimizer, spaces.action.shape or ()
        self.normalize = config.learner.normalize_advantage
        self.clip_value = getattr(config.learner, "clip_value", False)
        self.own_loss = config.learner.policy_loss, f"{config.section}.policy_loss"

    @torch.no_grad()
    def act(self, params: Tensor, obs: Any, noise: Tensor) -> tuple[Tensor, ...]:
        """The actions and, if `obs` is `Remembered`, the policy's memory after them."""
        wanted = {} if isinstance(obs, Tensor) else {"remember": True}
        policy, memory = self.agent(params, obs, value=False, **wanted)
        return policy.sample(noise).view(-1, *self.action_shape), *[memory] * len(wanted)

    @torch.no_grad()
    def value(self, params: Tensor, obs: Any) -> tuple[Tensor]:
        return (self.agent(params, obs)[1],)

    def survey(self, params: Tensor, played: Played) -> tuple[Tensor, Values]:
        """log π(a | s) and the values, before any step."""
        policy, value = self.agent(params, played.obs)
        return policy.log_prob(played.action), played.values(value)

    @torch.no_grad()
    def advantages(
        self, params: Tensor, played: Played, reward: Tensor, coef: Coefficients
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The rest of `Samples`."""
        log_prob, values = self.survey(params, played)
        return log_prob, values.now.flatten(), values.advantage(reward, coef)

    def loss(self, params: Tensor, batch: Samples, coef: Coefficients) -> tuple[Tensor, Metrics]:
        """L = L_policy + c_v · L_value − c_e · entropy. No part detaches the advantage."""
        policy, value = self.agent(params, batch.obs)
        log_prob, entropy = policy.log_prob(batch.action), policy.entropy()
        value_loss = self.value_loss(value, batch.value, batch.value + batch.advantage, coef)
        policy_loss = self._policy_loss(log_prob, batch, coef, self.own_loss)
        shift = (log_prob - batch.log_prob).detach()
        metrics = {
            "loss/policy": policy_loss.detach(),
            "loss/value": value_loss.detach(),
            "policy/entropy": entropy.detach(),
            "policy/kl": (shift.exp() - 1 - shift).mean(),
        }
        return policy_loss + coef.value_coef * value_loss - coef.entropy_coef * entropy, metrics

    def _policy_loss(
        self, log_prob: Tensor, batch: Samples, coef: Coefficients, own: Loss
    ) -> Tensor:
        advantage = standardize(batch.advantage) if self.normalize else batch.advantage
        reference, key = own
        if reference:  # found only now, so that an agent can act where its loss is not installed
            return resolve(reference, key)(log_prob, batch.log_prob, advantage).mean()
        same_shape(log_prob, batch.log_prob, advantage)
        return surrogate((log_prob - batch.log_prob).exp(), advantage, coef.clip)

    def value_loss(self, value: Tensor, old: Tensor, target: Tensor, coef: Coefficients) -> Tensor:
        """½ (V − G)². With `clip_value`, moving V more than the clip from `old` earns nothing."""
        same_shape(value, old, target)
        error = (value - target).square()
        if self.clip_value and coef.clip is not None:
            clipped = (old + (value - old).clamp(-coef.clip, coef.clip) - target).square()
            error = torch.where(error >= clipped, error, clipped)
        return 0.5 * error.mean()

    def step(self, whole: Batch, state: State, rows: tuple[Tensor]) -> tuple[State, Metrics]:
        """θ′ = θ − α ∇θ L on some rows, with no graph kept."""
        params = tracked(state).params
        loss, metrics = self.loss(params, whole.samples(*rows), whole.coef)
        (grad,) = torch.autograd.grad(loss, params)
        return self.optimizer.apply(grad, state, whole.lr), metrics

    def update(self, state: State, batch: Batch) -> tuple[State, Metrics]:
        """The same step, through `higher`, so that θ′ is differentiable in the batch."""
        loss, metrics = self.loss(state.params, batch.samples, batch.coef)
        return self.optimizer.step(loss, state, batch.lr), metrics

    def outer_loss(self, state: State, outer: OuterBatch) -> Tensor:
        """−mean(A · π(a|s; θ) / π_old(a|s)), clipped if the inner loss is."""
        policy, _ = self.agent(state.params, outer.samples.obs, value=False)
        return self._policy_loss(policy.log_prob(outer.samples.action), *outer)

    def choose(
        self, state: tuple[Tensor, ...], obs: Tensor, noise: Tensor, memory: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """As `act`, on raw observations. `state` is θ, and the normaliser's numbers if it is on."""
        params, *numbers = state
        seen = ((obs - numbers[0]) * numbers[1]).clamp(-CLIP, CLIP) if numbers else obs
        action, *after = self.act(params, with_memory(seen, memory), noise)
        return action, after[0] if after else None
