"""A learner in which each copy of the environment has an agent of its own. θ is [N, D].

They are A2C or PPO, under `vmap`. The sum of their losses gives each the step that it would take
alone.
"""

from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lirpg import seeding
from lirpg.config.learners import LEARNERS
from lirpg.config.references import resolve
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError
from lirpg.learners.base import Learner, Metrics, Reward
from lirpg.learners.on_policy import coefficients, optimizer_for
from lirpg.learners.policy_gradient import Coefficients, PolicyGradient, Samples, Values
from lirpg.members import Members
from lirpg.meta import State
from lirpg.meta.functional import flatten
from lirpg.meta.model import Network
from lirpg.networks.actor_critic import ActorCritic
from lirpg.networks.distributions import pick
from lirpg.networks.layers import choices
from lirpg.networks.small import SmallAgent
from lirpg.tasks.base import normal
from lirpg.trees import mapped


class Rates(NamedTuple):
    """An agent's numbers, as tensors, so that a sweep over them compiles once."""

    lr: Tensor
    coef: Coefficients
    epsilon: Tensor


class Experience(NamedTuple):
    """One rollout of every life, as tensors [T, N, ...]."""

    obs: Tensor
    action: Tensor
    next_obs: Tensor
    reward: Tensor
    terminated: Tensor
    done: Tensor


class Lives(Learner):
    """Its state has one member. All that is random in the lives comes from `rng`."""

    STATE = *Learner.STATE, "agents"
    sampling = "lifetimes"

    def __init__(self, members: Members, spaces: Spaces, rng: np.random.Generator) -> None:
        super().__init__(members, spaces)
        config, self.streams = self.config, ([rng], self.streams[1])
        self.rollout_steps, self.choices = self.settings.rollout_steps, choices(spaces.action)
        self.has_critic = self.settings.value_coef > 0 and config.lifetime.learner == "actor_critic"
        with seeding.torch_stream(config.seed, "agent"):
            module = self._module().to(config.device)
        self.network = Network(module, optimizer_for(config, module))
        self.rule = PolicyGradient(self._agent, self.network.optimizer, config, spaces)
        self.order = resolve(LEARNERS[config.algo].learner, "algo").order
        self.choosers = [lambda *seen: (self.actions(*seen[:3]), None)]
        self.rates = Rates(
            members.setting(lambda own: own.learner.lr),
            coefficients(members),
            members.setting(lambda own: own.lifetime.epsilon),
        )
        self._first = self.network.optimizer.init(module).detach()
        self.agents = mapped(lambda x: x.repeat(1, config.copies, *[1] * x.ndim), self._first)

    @property
    def rng(self) -> np.random.Generator:
        return self.streams[0][0]

    def _module(self) -> nn.Module:
        if self.config.lifetime.agent == "network":
            return ActorCritic(self.spaces.obs, self.spaces.action, self.config.network)
        return SmallAgent(self.spaces.obs, self.spaces.action, self.config, self.has_critic)

    def _agent(self, params: Tensor, obs: Tensor, value: bool = True) -> tuple[Any, Tensor]:
        policy, values = self.network.at(params, obs, value and self.has_critic)
        return policy, torch.zeros_like(policy[0][:, 0]) if values is None else values

    def newborn(self, count: int) -> State:
        """Each has a network of its own, and an optimiser that has taken no step."""
        born = mapped(lambda x: x.repeat(count, *[1] * x.ndim), self._first)
        for row in born.params if self.config.lifetime.agent != "tabular" else ():
            with seeding.torch_stream(int(self.rng.integers(2**62)), "agent"):
                row.copy_(flatten(self._module()))
        return born

    def noise(self, member: int, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.random(shape, np.float32)

    def action_noise(self, shape: tuple[int, ...], more: int = 0) -> np.ndarray:
        """Uniform, with one number for ε, and then `more` for the environment."""
        return self.noise(0, self.rng, (1, *shape, self.width + 1 + more))

    def acting_state(self) -> tuple[Tensor, ...]:
        return self.agents.params, self.rates.epsilon

    @torch.no_grad()
    def actions(self, state: tuple[Tensor, ...], obs: Tensor, noise: Tensor) -> Tensor:
        """An action for each agent."""
        uniform = noise[:, None, : self.width]
        shaped = -(-uniform.clamp(min=1e-30).log()).log() if self.choices else normal(uniform)
        return torch.vmap(self.rule.act)(state[0], obs[:, None], shaped)[0][:, 0]

    def explore(self, obs: np.ndarray, noise: Any = None) -> np.ndarray:
        arguments = self.acting_state(), *map(self.tensor, (obs, self.action_noise(obs.shape[1:2])))
        return self.actions(*mapped(lambda x: x[0], arguments)).cpu().numpy()[None]

    def act(self, obs: np.ndarray, rng: np.random.Generator | None, member: int = 0) -> np.ndarray:
        """Those of an agent that has learned nothing, for a trial of the environment."""
        noise = self.tensor(np.zeros((len(obs), self.width)))
        return self.rule.act(self._first.params, self.tensor(obs), noise)[0].cpu().numpy()

    def minibatches(self) -> Tensor:
        """[1, steps, B]: the rows of each step on a rollout, which are the same for every life."""
        return self.tensor(self.order(self.settings, self.rollout_steps, self.streams[1][0])[None])

    def update(self, state: State, steps: Experience, rows: Tensor, rates: Rates) -> State:
        """θ′, differentiable in the rewards and in θ.

        The steps' gradients are taken at a second name for θ. So the targets are constants to a
        step, while the meta-gradient still passes through them.
        """
        targets = torch.vmap(partial(self._targets, rates.coef), (0, 1))(state.params, steps)
        state = state._replace(params=state.params[...])
        for chosen in rows:
            whole = len(chosen) == len(steps.done)  # and then their order does not matter
            batch = targets if whole else mapped(itemgetter((slice(None), chosen)), targets)
            losses = torch.vmap(partial(self._loss, rates.coef))(state.params, batch)
            state = self.network.optimizer.step(losses.sum(), state, rates.lr)
        return state

    def _targets(self, coef: Coefficients, params: Tensor, steps: Experience) -> Samples:
        """Of one life."""
        (policy, now), (_, later) = (self._agent(params, x) for x in (steps.obs, steps.next_obs))
        advantage = Values(now, later * ~steps.terminated, ~steps.done).advantage(
            steps.reward, coef
        )
        return Samples(steps.obs, steps.action, policy.log_prob(steps.action), now, advantage)

    def _loss(self, coef: Coefficients, params: Tensor, batch: Samples) -> Tensor:
        return self.rule.loss(params, batch, coef)[0]

    def judged(self, params: Tensor, obs: Tensor, action: Tensor, alive: Tensor) -> Any:
        """Of one life: log π(a | s), and the mean entropy. The dead have no say in either."""
        policy, _ = self._agent(params, obs, value=False)
        masked = (x.where(alive[:, None], 0) if isinstance(x, Tensor) else x for x in policy)
        policy = policy._make(masked)
        return policy.log_prob(action), policy.entropy()

    def learn(self, rollout: Rollout, reward: Reward) -> Metrics:
        raise NotImplementedError("the reward of lives has a memory, so `Lifetimes` steps them")

    def advance(self, rollout: Rollout) -> None:
        """Only the steps of the living count, and `Lifetimes` knows which those are."""


class QLearners(Lives):
    """ε-greedy, with one-step targets. The policy's logits are Q(s, a) for each action."""

    def __init__(self, members: Members, spaces: Spaces, rng: np.random.Generator) -> None:
        super().__init__(members, spaces, rng)
        if len(self.choices) != 1:
            raise UsageError("lifetime.learner=q_learning needs a Discrete action space.")

    def _q(self, params: Tensor, obs: Tensor) -> Tensor:
        return self._agent(params, obs, value=False)[0].logits

    @torch.no_grad()
    def actions(self, state: tuple[Tensor, ...], obs: Tensor, noise: Tensor) -> Tensor:
        values = torch.vmap(self._q)(state[0], obs[:, None])[:, 0]
        allowed = (values == values.amax(-1, keepdim=True)) | (noise[:, -1:] < state[1])
        action = torch.where(allowed, noise[:, :-1], -1).argmax(-1)  # ties are broken at random
        return action.view(-1, *self.rule.action_shape)

    def _targets(self, coef: Coefficients, params: Tensor, steps: Experience) -> Samples:
        """The target stands in the place of the value."""
        later = self._q(params, steps.next_obs).amax(-1) * ~steps.terminated
        target = steps.reward + coef.gamma * later
        return Samples(steps.obs, steps.action, target, target, target)

    def _loss(self, coef: Coefficients, params: Tensor, batch: Samples) -> Tensor:
        taken = pick(self._q(params, batch.obs), batch.action, self.choices)
        return (taken - batch.value).square().mean() / 2
