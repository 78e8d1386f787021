"""What off-policy learners share: a replay, and critic steps in time with new transitions."""

import math
from abc import abstractmethod
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from lirpg import seeding
from lirpg.compilation import Program
from lirpg.config import Config
from lirpg.envs.normalizers import is_ill_scaled
from lirpg.envs.replay import Replay
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError
from lirpg.learners.base import Learner, Metrics, Reward, average
from lirpg.learners.deterministic import Batch, Deterministic, Networks, Rates, Transitions
from lirpg.meta import Adam
from lirpg.meta.model import Model
from lirpg.networks.layers import width


class Draw(NamedTuple):
    """The data of one cycle. Rewards are worked out from it now, so none in the replay is stale."""

    rollout: Rollout  # [n, S·B]: n consecutive steps, for each row of S critic steps
    real: np.ndarray  # false past an episode's end
    noise: np.ndarray | None


class OffPolicy(Learner):
    """The bounds of an action are ±1 here."""

    sampling, rollout_steps = "replay", 1

    def __init__(self, config: Config, spaces: Spaces) -> None:
        _check_actions(config, spaces)
        super().__init__(config, spaces)
        settings, self.width = self.settings, width(spaces.action)
        self.actor = self.models["actor"] = self._model(self._actor, settings.actor_lr, "agent", 0)
        self.critic = self.models["critic"] = self.new_critic("agent", 1)
        self.targets = {name: model.state.params for name, model in self.models.items()}
        rates = settings.actor_lr, settings.critic_lr, settings.tau
        self.rates: Any = Rates._make(map(self.tensor, rates))
        self.rule, self.update_every = self._rule(), math.ceil(settings.update_every)
        self.price = Fraction(settings.update_every).limit_denominator(1000)
        self.step = Program(self.rule.step)
        self.replay, self.owed = Replay(settings.buffer_size, config.env.num_envs), 0

    @abstractmethod
    def _actor(self) -> nn.Module: ...

    @abstractmethod
    def _critic(self) -> nn.Module: ...

    @abstractmethod
    def _rule(self) -> Deterministic: ...

    def _noise(self, rows: int) -> np.ndarray | None:
        """The random numbers that an update needs, since it may draw none itself."""
        return None

    def _model(self, build: Callable[[], nn.Module], lr: float, *stream: Any) -> Model:
        with seeding.torch_stream(self.config.seed, *stream):
            module = build().to(self.config.device)
        hold = self.config.meta.detach_second_moment
        return Model(module, Adam(lr, eps=1e-8, detach_second_moment=hold))

    def new_critic(self, *stream: Any) -> Model:
        return self._model(self._critic, self.settings.critic_lr, *stream)

    @property
    def state(self) -> Networks:
        targets = self.targets["actor"], self.targets["critic"]
        return Networks(self.actor.state, self.critic.state, *targets)

    @state.setter
    def state(self, nets: Networks) -> None:
        self.actor.state, self.critic.state, self.targets["actor"], self.targets["critic"] = nets

    def explore(self, obs: np.ndarray) -> np.ndarray:
        if self.steps < self.settings.warmup_steps and not self.config.init_from:
            return self.action_rng.uniform(-1, 1, (len(obs), self.width))
        return self._explore(obs)

    def _explore(self, obs: np.ndarray) -> np.ndarray:
        return self.act(obs, self.action_rng)

    def remember(self, rollout: Rollout, cycles: int = 1) -> int:
        """Store a rollout, and return how many times `cycles` cycles are now due."""
        self.replay.add(rollout)
        if self.steps < self.settings.warmup_steps:
            return 0
        earned = rollout.reward.size * self.price.denominator
        due, self.owed = divmod(self.owed + earned, cycles * self.rule.delay * self.price.numerator)
        return due

    def advance(self, rollout: Rollout) -> None:
        before = self.steps
        super().advance(rollout)
        if before < max(self.settings.warmup_steps, 1) <= self.steps and not self.config.init_from:
            self._choose_normalizer()

    def _choose_normalizer(self) -> None:
        """These learners are tuned on raw observations, but only on those of an ordinary size."""
        if self.config.env.normalize_obs == "auto" and self.spaces.has_scale:
            seen = self.replay.columns["obs"][: self.replay.added]
            if is_ill_scaled(seen, self.spaces.obs):
                self.normalizer.enable(seen)

    def hurry(self) -> None:
        self.steps = max(self.steps, self.settings.warmup_steps)

    def draw(self, newest: Rollout, cycles: int = 1) -> list[Draw]:
        size = self.rule.delay * self.settings.batch_size
        steps, real = self.replay.sample(self.batch_rng, cycles * size, self.settings.n_step)
        noise, draws = self._noise(cycles * size), []
        for first in range(0, cycles * size, size):
            part = slice(first, first + size)
            arrays: Any = (array[:, part] for array in steps[:7])  # type: ignore[call-overload]
            info = {key: values[:, part] for key, values in steps.info.items()}
            rollout = Rollout._make((*arrays, newest.scale, newest.limit, info))
            draws.append(Draw(rollout, real[:, part], None if noise is None else noise[part]))
        return draws

    def _by_step(self, array: np.ndarray) -> Tensor:
        return self.tensor(array.reshape(self.rule.delay, -1, *array.shape[1:]))

    def discounts(self, draw: Draw, gamma: float) -> tuple[Tensor, Tensor]:
        """The weights of the n rewards, and that of the value after them."""
        weights = draw.real * gamma ** np.arange(len(draw.real))[:, None]
        last = ~draw.rollout.terminated[-1] * gamma ** draw.real.sum(0, dtype=float)
        return self.tensor(weights.reshape(len(weights), self.rule.delay, -1)), self._by_step(last)

    def batch(self, draw: Draw, steps: Any = None) -> Batch:
        rollout, (weights, discount) = draw.rollout, self.discounts(draw, self.config.gamma)
        obs, next_obs = self.normalizer(rollout.obs[0]), self.normalizer(rollout.next_obs[-1])
        seen: Any = map(self._by_step, (obs, rollout.action[0], next_obs))
        noise = None if draw.noise is None else self._by_step(draw.noise)
        return Batch(steps, Transitions._make((*seen, None, discount, noise)), weights, self.rates)

    def learn(self, rollout: Rollout, reward: Reward) -> Metrics:
        logs = []
        for _ in range(self.remember(rollout)):
            (draw,) = self.draw(rollout)
            self.state, metrics = self.step(self.state, self.batch(draw), reward(draw.rollout))
            logs.append(metrics)
        return average(logs)

    def cut(self, envs: list[int]) -> None:
        self.replay.cut(envs)

    def start_from(self, saved: dict[str, Any]) -> None:
        super().start_from(saved)
        self.targets = {name: model.state.params for name, model in self.models.items()}

    def state_dict(self) -> dict[str, Any]:
        own = {"targets": self.targets, "owed": self.owed, "replay": self.replay.state_dict()}
        return super().state_dict() | own

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.targets = {k: v.to(self.config.device, copy=True) for k, v in saved["targets"].items()}
        self.owed = saved["owed"]
        self.replay.load_state_dict(saved["replay"])


def _check_actions(config: Config, spaces: Spaces) -> None:
    has = f"{config.env.id} has {spaces.action_space}"
    if not spaces.continuous:
        raise UsageError(
            f"algo={config.algo} follows ∂Q/∂a, so it needs continuous (Box) actions, and {has}. "
            "Use algo=ppo or algo=a2c."
        )
    if not spaces.bounded.all():
        raise UsageError(
            f"algo={config.algo} scales its actions and noise to finite bounds, and {has}, which "
            "is unbounded. Give the action space bounds, or use algo=ppo."
        )
