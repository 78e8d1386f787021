"""The maths of A2C and PPO, as pure functions. A2C is PPO with one step and no clipping."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lirpg.config.references import resolve
from lirpg.learners.base import Metrics
from lirpg.meta import State, ratio_loss
from lirpg.meta.functional import tracked
from lirpg.meta.model import Model
from lirpg.returns import discounted_sum, gae, same_shape, standardize

Loss = tuple[str | None, str]  # a user's `module:Name`, and the config key that names it


class Samples(NamedTuple):
    """Rows of a rollout."""

    obs: Tensor
    action: Tensor
    log_prob: Tensor  # under the policy that acted
    value: Tensor  # of the critic, at that time
    advantage: Tensor

    def __call__(self, rows: Tensor) -> "Samples":
        return Samples._make(column[rows] for column in self)

    def plus(self, returns: Tensor) -> "Samples":
        """An advantage is linear in the rewards, so theirs can be added afterwards."""
        return self._replace(advantage=self.advantage + returns)

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        if len(parts) == 1:
            return parts[0]
        return Samples._make(torch.cat(columns) for columns in zip(*parts, strict=True))


class Trajectory(NamedTuple):
    """A rollout, as a critic sees it."""

    obs: Tensor  # the T·N rows, and then the next observation of each row in `stops`
    stops: Tensor  # the rows at a time limit or at the rollout's end
    reward: Tensor  # [T, N]
    discount: Tensor  # [T, N]: γ, or 0 at a termination
    decay: Tensor  # [T, N]: γλ, or 0 where an episode or the rollout ends

    def advantage(self, values: Tensor) -> Tensor:
        """V(s′) is the next row's V(s), except in `stops`."""
        reward, rows = self.reward, self.reward.numel()
        following = values[:rows].roll(-reward.shape[1]).index_copy(0, self.stops, values[rows:])
        value, following = values[:rows].view_as(reward), following.view_as(reward)
        return gae(reward, value, following, self.discount, self.decay).flatten()


class Coefficients(NamedTuple):
    """Tensors, so that a sweep over them shares one compiled update."""

    entropy: Tensor
    value: Tensor
    clip: Tensor | None


class Batch(NamedTuple):
    """What one step trains on, but for the reward."""

    steps: Any  # what the reward reads
    samples: Samples  # of the whole rollout, with the advantages of a reward of 0
    decay: Any  # [T, N]
    rows: Tensor
    lr: Tensor
    coef: Coefficients


class OuterBatch(NamedTuple):
    samples: Samples  # with the advantages to judge a policy by
    coef: Coefficients
    loss: Loss = None, ""


class PolicyGradient:
    def __init__(self, agent: Model, normalize: bool, clip_value: bool, loss: Loss) -> None:
        self.agent, self.normalize, self.clip_value = agent, normalize, clip_value
        self.own_loss = loss

    @torch.no_grad()
    def advantages(self, params: Tensor, trajectory: Trajectory, action: Tensor) -> Samples:
        rows = len(action)
        policy, values = self.agent(params, trajectory.obs)
        log_prob = policy._make((policy[0][:rows], policy[1])).log_prob(action)
        advantage = trajectory.advantage(values)
        return Samples(trajectory.obs[:rows], action, log_prob, values[:rows], advantage)

    def loss(self, params: Tensor, batch: Samples, coef: Coefficients) -> tuple[Tensor, Metrics]:
        """L = L_policy + c_v · L_value − c_e · entropy. No part detaches the advantage."""
        policy, value = self.agent(params, batch.obs)
        log_prob, entropy = policy.log_prob(batch.action), policy.entropy()
        value_loss = self.value_loss(value, batch.value, batch.value + batch.advantage, coef)
        policy_loss = self._policy_loss(log_prob, batch, coef, self.own_loss)
        shift = log_prob.detach() - batch.log_prob
        metrics = {
            "loss/policy": policy_loss.detach(),
            "loss/value": value_loss.detach(),
            "policy/entropy": entropy.detach(),
            "policy/kl": (shift.exp() - 1 - shift).mean(),
        }
        return policy_loss + coef.value * value_loss - coef.entropy * entropy, metrics

    def _policy_loss(
        self, log_prob: Tensor, batch: Samples, coef: Coefficients, own: Loss
    ) -> Tensor:
        advantage = standardize(batch.advantage) if self.normalize else batch.advantage
        reference, key = own
        if reference:  # found only now, so that an agent can act where its loss is not installed
            return resolve(reference, key)(log_prob, batch.log_prob, advantage).mean()
        return ratio_loss(log_prob, batch.log_prob, advantage, coef.clip)

    def value_loss(self, value: Tensor, old: Tensor, target: Tensor, coef: Coefficients) -> Tensor:
        """½ (V − G)². With `clip_value`, moving V more than the clip from `old` earns nothing."""
        same_shape(value, old, target)
        error = (value - target).square()
        if self.clip_value and coef.clip is not None:
            clipped = (old + (value - old).clamp(-coef.clip, coef.clip) - target).square()
            error = torch.where(error >= clipped, error, clipped)
        return 0.5 * error.mean()

    def step(
        self, state: State, samples: Samples, rows: Tensor, lr: Tensor, coef: Coefficients
    ) -> tuple[State, Metrics]:
        """θ′ = θ − α ∇θ L, with no graph kept."""
        params = tracked(state).params
        loss, metrics = self.loss(params, samples(rows), coef)
        (grad,) = torch.autograd.grad(loss, params)
        return self.agent.optimizer.apply(grad, state, lr), metrics

    def update(self, state: State, batch: Batch, reward: Tensor) -> tuple[State, Metrics]:
        """The same step on the rewards [T, N], and differentiable in them."""
        return self.update_on_returns(state, batch, returns(reward, batch.decay)[batch.rows])

    def update_on_returns(self, state: State, batch: Batch, sums: Tensor) -> tuple[State, Metrics]:
        loss, metrics = self.loss(state.params, batch.samples(batch.rows).plus(sums), batch.coef)
        return self.agent.optimizer.step(loss, state, batch.lr), metrics

    def outer_loss(self, state: State, outer: OuterBatch) -> Tensor:
        """−mean(A · π(a|s; θ) / π_old(a|s)), clipped if the inner loss is."""
        policy, _ = self.agent(state.params, outer.samples.obs, value=False)
        return self._policy_loss(policy.log_prob(outer.samples.action), *outer)


def returns(reward: Tensor, decay: Tensor) -> Tensor:
    """Σ (γλ)ⁱ r[t + i], as rows: what the rewards add to each advantage."""
    return discounted_sum(reward, decay).flatten()
