"""The agents that live: one small learner, stepped for all of them at once. θ is [P, D]."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lirpg import meta, seeding
from lirpg.config import Config
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError
from lirpg.learners.base import Learner, Metrics, Reward
from lirpg.meta import State
from lirpg.meta.functional import flatten
from lirpg.meta.optimizers import Optimizer
from lirpg.networks.distributions import Categorical, Gaussian, pick
from lirpg.networks.history import convolutions
from lirpg.networks.layers import choices, is_image, mlp, to_float, width
from lirpg.returns import gae
from lirpg.rewards.term import Steps
from lirpg.tasks.base import normal


class Rates(NamedTuple):
    """An agent's numbers, as tensors, so that a sweep over them compiles once."""

    lr: Tensor
    gamma: Tensor
    gae_lambda: Tensor
    entropy: Tensor
    value: Tensor
    epsilon: Tensor


class Agents(Learner):
    """Actor-critics. A network puts out the policy's numbers, and then V(s) if there is one."""

    sampling = "lifetimes"

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        settings, life = self.settings, config.lifetime
        self.normalizer = type(self.normalizer)((), enabled=False)
        self.rollout_steps, self.kind = settings.rollout_steps, life.agent
        self.choices, self.width = choices(spaces.action), width(spaces.action)
        self.has_critic = settings.value_coef > 0 and life.learner == "actor_critic"
        self.size = self.width * (1 if self.choices else 2) + self.has_critic
        if self.kind == "cnn" and not is_image(spaces.obs):
            raise UsageError(
                f"lifetime.agent=cnn needs an image, and the observation's shape is "
                f"{spaces.obs.shape}. Set lifetime.agent=mlp, or give our grids "
                "env.kwargs.observation=planes."
            )
        norm, hold = settings.max_grad_norm, config.meta.detach_second_moment
        self.optimizer: Optimizer = {
            "sgd": meta.SGD(settings.lr, max_grad_norm=norm),
            "rmsprop": meta.RMSprop(settings.lr, max_grad_norm=norm),
            "adam": meta.Adam(settings.lr, max_grad_norm=norm, detach_second_moment=hold),
        }[settings.optimizer]
        with seeding.torch_stream(config.seed, "agent"):
            self.module = self._network().to(config.device)
        numbers = settings.lr, config.gamma, settings.gae_lambda, settings.entropy_coef
        self.rates = Rates._make(map(self.tensor, (*numbers, settings.value_coef, life.epsilon)))

    def _network(self) -> nn.Module:
        inputs, network = math.prod(self.spaces.obs.shape), self.config.network
        if self.kind == "tabular":  # on one-hot observations, a linear map is a table
            table = nn.Linear(inputs, self.size, bias=False)
            nn.init.zeros_(table.weight)
            return table
        front: nn.Module = nn.Flatten()
        if self.kind == "cnn":
            front, inputs = convolutions(self.spaces.obs)
        head = mlp([inputs, *network.hidden, self.size], network.activation, last_gain=0.01)
        return nn.Sequential(front, head)

    def newborn(self, count: int, rng: np.random.Generator) -> State:
        """Each has a network of its own, and an optimiser that has taken no step."""
        first = self.optimizer.init(self.module).detach()
        params, *moments = (x.expand(count, *x.shape).clone() for x in (first[0], *first[1]))
        for row in params if self.kind != "tabular" else ():
            with seeding.torch_stream(int(rng.integers(2**62)), "agent"):
                row.copy_(flatten(self._network()))
        return State(params, tuple(moments))

    def outputs(self, params: Tensor, obs: Tensor) -> Tensor:
        """[T, P, size], for observations [T, P, ...]."""
        obs = to_float(obs)
        if self.kind == "tabular":  # as below, in a third of the time
            tables = params.unflatten(1, (self.size, -1))
            return (obs.reshape(*obs.shape[:2], 1, -1) * tables).sum(-1)
        return torch.vmap(lambda *own: meta.call(self.module, *own), (0, 1), 1)(params, obs)

    def policy(self, outputs: Tensor) -> Categorical | Gaussian:
        """Over the T · P rows."""
        rows = outputs.flatten(0, 1)
        if self.choices:
            return Categorical(rows[:, : self.width], self.choices)
        spread = rows[:, self.width : 2 * self.width] + math.log(self.config.network.initial_std)
        return Gaussian(rows[:, : self.width], spread)

    def choose(self, params: Tensor, obs: Tensor, noise: Tensor, rates: Rates) -> Tensor:
        """An action for each agent, from uniform noise [P, width + 1]."""
        uniform = noise[:, : self.width]
        shaped = -(-uniform.clamp(min=1e-30).log()).log() if self.choices else normal(uniform)
        action = self.policy(self.outputs(params, obs[None])).sample(shaped)
        return action.view(-1, *(self.spaces.action.shape or ()))

    def update(
        self, state: State, steps: Steps, reward: Tensor, rates: Rates
    ) -> tuple[State, Tensor]:
        """θ′, differentiable in `reward` and θ, and the outputs under θ.

        The step's gradient is taken at a second name for θ. So the targets are constants to the
        step, while the meta-gradient still passes through them.
        """
        own = state._replace(params=state.params[...])
        outputs = self.outputs(own.params, steps.obs)
        ends = steps.terminated if self.config.env.bootstrap_time_limit else steps.done
        loss = self._loss(outputs, state.params, steps, reward, rates.gamma * ~ends, rates)
        # The sum of the agents' mean losses gives each the step that it would take alone.
        return self.optimizer.step(len(own.params) * loss, own, rates.lr), outputs

    def _loss(
        self,
        outputs: Tensor,
        params: Tensor,
        steps: Steps,
        reward: Tensor,
        discount: Tensor,
        rates: Rates,
    ) -> Tensor:
        value = next_value = torch.zeros_like(reward)
        if self.has_critic:
            value, next_value = (self.outputs(params, x)[..., -1] for x in steps[:3:2])
        decay = rates.gamma * rates.gae_lambda * ~steps.done
        advantage, policy = gae(reward, value, next_value, discount, decay), self.policy(outputs)
        log_prob = policy.log_prob(steps.action.flatten(0, 1))
        loss = -(log_prob * advantage.flatten()).mean() - rates.entropy * policy.entropy()
        if self.has_critic:
            loss = loss + rates.value * (outputs[..., -1] - value - advantage).square().mean() / 2
        return loss

    def act(self, obs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        raise UsageError(
            "a run over lifetimes keeps a reward, and no agent outlives its life. To train one on "
            "that reward, set intrinsic.load_from, or use lirpg.RewardWrapper."
        )

    def learn(self, rollout: Rollout, reward: Reward) -> Metrics:
        raise NotImplementedError("agents learn as they live: see Method.live")


class QLearners(Agents):
    """ε-greedy, with one-step targets. A network puts out Q(s, a) for each action."""

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        if len(self.choices) != 1:
            raise UsageError("lifetime.learner=q_learning needs a Discrete action space.")

    def choose(self, params: Tensor, obs: Tensor, noise: Tensor, rates: Rates) -> Tensor:
        values = self.outputs(params, obs[None])[0]
        allowed = (values == values.amax(-1, keepdim=True)) | (noise[:, -1:] < rates.epsilon)
        action = torch.where(allowed, noise[:, :-1], -1).argmax(-1)  # ties are broken at random
        return action.view(-1, *(self.spaces.action.shape or ()))

    def _loss(self, outputs: Tensor, params: Tensor, steps: Steps, *rest: Any) -> Tensor:  # type: ignore[override]
        reward, discount, _ = rest
        target = reward + discount * self.outputs(params, steps.next_obs).amax(-1)
        taken = pick(outputs.flatten(0, 1), steps.action.flatten(0, 1), self.choices)
        return (taken - target.flatten()).square().mean() / 2
