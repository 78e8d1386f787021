"""What A2C and PPO share: acting, and the way from a rollout to the samples to train on."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lirpg import meta, seeding
from lirpg.compilation import Program, Scan
from lirpg.config import Config
from lirpg.config.references import resolve
from lirpg.envs.normalizers import CLIP
from lirpg.envs.rollout import Rollout, flat
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, describe
from lirpg.learners.base import Learner, Metrics, Reward
from lirpg.learners.policy_gradient import Coefficients, PolicyGradient, Samples, Trajectory
from lirpg.meta.functional import trainable
from lirpg.meta.model import Model
from lirpg.meta.optimizers import Optimizer
from lirpg.networks.actor_critic import ActorCritic
from lirpg.networks.layers import width

# Over more steps than this, working out the advantages is too small a share of the time to compile.
_SHORT_ROLLOUT = 128


def _optimizer(config: Config, module: nn.Module) -> Optimizer:
    settings, hold = config.learner, config.meta.detach_second_moment
    lr, norm, key = settings.lr, settings.max_grad_norm, f"{config.section}.optimizer"
    if settings.optimizer == "adam":
        return meta.Adam(lr, max_grad_norm=norm, detach_second_moment=hold)
    if rule := {"sgd": meta.SGD, "rmsprop": meta.RMSprop}.get(settings.optimizer):
        return rule(lr, max_grad_norm=norm)
    build = resolve(settings.optimizer, key)
    try:
        return meta.from_torch(build(list(trainable(module).values()), lr=lr), max_grad_norm=norm)
    except Exception as error:
        raise UsageError(
            f"{key}: {settings.optimizer}(parameters, lr=...) cannot be used ({describe(error)})."
        ) from error


class OnPolicy(Learner):
    def __init__(
        self, config: Config, spaces: Spaces, clip: float | None = None, clip_value: bool = False
    ) -> None:
        super().__init__(config, spaces)
        settings = self.settings
        self.rollout_steps, self.width = settings.rollout_steps, width(spaces.action)
        self.rows = settings.rollout_steps * config.env.num_envs
        with seeding.torch_stream(config.seed, "agent"):
            module = ActorCritic(spaces.obs, spaces.action, config.network).to(config.device)
        self.agent = self.models["agent"] = Model(module, _optimizer(config, module))
        self.coef = Coefficients(
            entropy=self.tensor(settings.entropy_coef),
            value=self.tensor(settings.value_coef),
            clip=None if clip is None else self.tensor(clip),
        )
        loss = settings.policy_loss, f"{config.section}.policy_loss"
        self.rule = PolicyGradient(self.agent, settings.normalize_advantage, clip_value, loss)
        self.policy, self.step = (
            Program(self._policy, takes_arrays=True),
            Scan(self._step, mean=True),
        )
        self.advantages = self.per_rollout(self.rule.advantages)

    def per_rollout(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return Program(function) if self.rollout_steps < _SHORT_ROLLOUT else function

    def _policy(self, params: Tensor, obs: Tensor, noise: Tensor) -> tuple[Tensor]:
        with torch.no_grad():
            action = self.agent(params, obs, value=False)[0].sample(noise)
        return (action.view(-1, *(self.spaces.action.shape or ())),)

    def act(self, obs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        noise = self._noise(rng, (len(obs), self.width))
        return self._ask(self.policy, self.agent.state.params, self.normalizer(obs), noise)

    def _noise(self, rng: np.random.Generator | None, shape: tuple[int, ...]) -> np.ndarray:
        if rng is None:
            return np.zeros(shape)
        return rng.standard_normal(shape) if self.spaces.continuous else rng.gumbel(size=shape)

    # These three are acting as a pure function, for a task that is written on tensors.
    def acting_state(self) -> tuple[Tensor, ...]:
        return self.agent.state.params, *map(self.tensor, self.normalizer.numbers)

    def action_noise(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._noise(self.action_rng, (*shape, self.width))

    def sample_action(self, state: tuple[Tensor, ...], obs: Tensor, noise: Tensor) -> Tensor:
        params, *numbers = state
        seen = ((obs - numbers[0]) * numbers[1]).clamp(-CLIP, CLIP) if numbers else obs
        return self._policy(params, seen, noise)[0]

    @property
    def lr(self) -> Tensor:
        return self.tensor(self.agent.optimizer.lr * self.lr_factor)

    def trajectory(
        self, rollout: Rollout, reward: Tensor, normalize: Callable[..., np.ndarray] | None = None
    ) -> Trajectory:
        """By default, as this learner's own critic sees it."""
        stops = rollout.done & ~rollout.terminated
        stops[-1] = True
        rows = stops.ravel().nonzero()[0]
        if self.rollout_steps < _SHORT_ROLLOUT and not self.spaces.bytes:
            # Repeating one changes nothing, and keeps the shapes that were compiled.
            spare = max(0, 2 * stops.shape[1] - len(rows))
            rows = np.concatenate([rows, rows[-1:].repeat(spare)])
        obs = np.concatenate([flat(rollout.obs), flat(rollout.next_obs)[rows]])
        seen = self.tensor((normalize or self.normalizer)(obs))
        return Trajectory(seen, self.tensor(rows), reward, *self.discounts(rollout))

    def discounts(
        self, rollout: Rollout, gamma: float | None = None, gae_lambda: float | None = None
    ) -> tuple[Tensor, Tensor]:
        gamma = self.config.gamma if gamma is None else gamma
        gae_lambda = self.settings.gae_lambda if gae_lambda is None else gae_lambda
        decay = gamma * gae_lambda * ~rollout.done
        decay[-1] = 0
        return self.tensor(gamma * ~rollout.terminated), self.tensor(decay)

    def samples(self, rollout: Rollout, reward: Tensor) -> Samples:
        action = self.tensor(flat(rollout.action))
        return self.advantages(self.agent.state.params, self.trajectory(rollout, reward), action)

    @abstractmethod
    def minibatches(self) -> np.ndarray:
        """[steps, B]: the rows of each step on a rollout."""

    def _step(self, fixed: Any, state: meta.State, rows: tuple[Tensor]) -> Any:
        samples, lr, coef = fixed
        return self.rule.step(state, samples, rows[0], lr, coef)

    def train(self, samples: Samples, minibatches: np.ndarray) -> Metrics:
        fixed, rows = (samples, self.lr, self.coef), (self.tensor(minibatches),)
        self.agent.state, metrics = self.step(fixed, self.agent.state, rows)
        return metrics

    def learn(self, rollout: Rollout, reward: Reward) -> Metrics:
        return self.train(self.samples(rollout, reward(rollout)), self.minibatches())
