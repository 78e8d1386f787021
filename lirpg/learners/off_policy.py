"""What off-policy learners share: a replay, and critic steps in time with new transitions."""

import math
from abc import abstractmethod
from collections.abc import Callable
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from lirpg import seeding
from lirpg.compilation import Program
from lirpg.config import Config
from lirpg.envs.normalizers import is_ill_scaled
from lirpg.envs.replay import Replay, as_rollout
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError
from lirpg.learners.base import Learner, Metrics, Reward, average
from lirpg.learners.deterministic import Batch, Deterministic, Networks, Rates, Transitions
from lirpg.members import Members
from lirpg.meta import Adam
from lirpg.meta.model import Model, Network
from lirpg.rows import with_row


class Draw(NamedTuple):
    """The data of one cycle. Rewards are worked out from it now, so none in the replay is stale."""

    rollout: Rollout  # [P, n, S·B]: n consecutive steps, for each row of S critic steps
    real: np.ndarray  # false past an episode's end
    noise: np.ndarray | None


class OffPolicy(Learner):
    """The bounds of an action are ±1 here."""

    STATE: ClassVar[tuple[str, ...]] = *Learner.STATE, "targets", "owed", "replay"
    sampling, rollout_steps, delay = "replay", 1, 1
    rules: list[Deterministic]

    def __init__(self, members: Members, spaces: Spaces) -> None:
        _check_actions(members.config, spaces)
        super().__init__(members, spaces)
        self.actor = self.models["actor"] = self._model(self._actor, "agent", 0)
        self.critic = self.models["critic"] = self.new_critic("agent", 1)
        self.targets = {name: model.state.params for name, model in self.models.items()}
        self.rates: Any = Rates(
            members.setting(lambda own: own.learner.actor_lr),
            members.setting(lambda own: own.learner.critic_lr),
            members.setting(lambda own: own.learner.tau),
        )
        self.gamma = members.numbers(lambda own: own.gamma)
        self.rules = list(map(self._rule, self.actor.networks, self.critic.networks))
        self.policy = Program(members, [rule.act for rule in self.rules])
        self.step = Program(members, [rule.step for rule in self.rules])
        self.update_every, self.owed = math.ceil(self.settings.update_every), 0
        self.warmup = self.settings.warmup_steps * members.team  # each agent has its own
        self.price = Fraction(self.settings.update_every).limit_denominator(1000)
        self.replay = [Replay(own.learner.buffer_size, own.env.num_envs) for own in members.configs]

    @abstractmethod
    def _actor(self, config: Config) -> nn.Module: ...

    @abstractmethod
    def _critic(self, config: Config) -> nn.Module: ...

    @abstractmethod
    def _rule(self, actor: Network, critic: Network) -> Deterministic: ...

    def _update_noise(self, member: int, rng: np.random.Generator, rows: int) -> np.ndarray | None:
        """The random numbers that an update needs, since it may draw none itself."""
        return None

    def _model(self, build: Callable[[Config], nn.Module], *stream: Any) -> Model:
        def network(_: int, config: Config) -> Network:
            with seeding.torch_stream(config.seed, *stream):
                module = build(config).to(config.device)
            hold = config.meta.detach_second_moment
            return Network(module, Adam(1.0, eps=1e-8, detach_second_moment=hold))

        return Model(self.members.built(network))

    def new_critic(self, *stream: Any) -> Model:
        return self._model(self._critic, *stream)

    @property
    def state(self) -> Networks:
        targets = self.targets["actor"], self.targets["critic"]
        return Networks(self.actor.state, self.critic.state, *targets)

    @state.setter
    def state(self, nets: Networks) -> None:
        self.actor.state, self.critic.state, self.targets["actor"], self.targets["critic"] = nets

    def explore(self, obs: np.ndarray, noise: Any = None) -> np.ndarray:
        if self.members.steps < self.warmup and not self.config.init_from:
            shape = obs.shape[1], self.width
            return np.array([rng.uniform(-1, 1, shape) for rng in self.streams[0]])
        return super().explore(obs, noise)

    def remember(self, rollout: Rollout, cycles: int = 1) -> int:
        """Store a rollout, and return how many times `cycles` cycles are now due."""
        for member in self.members.active:
            self.replay[member].add(rollout.of(member))
        if self.members.steps < self.warmup:
            return 0
        earned = rollout.reward[0].size * self.price.denominator
        due, self.owed = divmod(self.owed + earned, cycles * self.delay * self.price.numerator)
        return due

    def advance(self, rollout: Rollout) -> None:
        before = self.members.steps
        super().advance(rollout)
        warm = before < max(self.warmup, 1) <= self.members.steps
        undecided = self.config.env.normalize_obs == "auto" and not self.config.init_from
        if warm and undecided and self.spaces.has_scale:
            self.members.each(self._choose_normalizer)

    def _choose_normalizer(self, member: int) -> None:
        """These learners are tuned on raw observations, but only on those of an ordinary size."""
        seen = self.replay[member].columns["obs"][: self.replay[member].added]
        if is_ill_scaled(seen, self.spaces.obs):
            self.normalizer.enable(member, seen.reshape(-1, *seen.shape[2:]))

    def hurry(self) -> None:
        self.members.steps = max(self.members.steps, self.warmup)

    def draw(self, newest: Rollout, cycles: int = 1) -> list[Draw]:
        size = self.delay * self.settings.batch_size

        def sample(member: int) -> Any:
            rng = self.streams[1][member]
            found = self.replay[member].sample(rng, cycles * size, self.settings.n_step)
            return *found, self._update_noise(member, rng, cycles * size)

        (columns, real, noise), draws = self.members.stacked(sample), []
        for first in range(0, cycles * size, size):
            part = slice(first, first + size)
            rollout = as_rollout({name: x[:, :, part] for name, x in columns.items()}, newest)
            draws.append(Draw(rollout, real[..., part], None if noise is None else noise[:, part]))
        return draws

    def _by_step(self, array: np.ndarray) -> Tensor:
        return self.tensor(array.reshape(len(array), self.delay, -1, *array.shape[2:]))

    def discounts(self, draw: Draw, gamma: np.ndarray) -> tuple[Tensor, Tensor]:
        """The weights of the n rewards, and that of the value after them."""
        members, steps, _ = draw.real.shape
        weights = draw.real * gamma[:, None, None] ** np.arange(steps)[:, None]
        last = ~draw.rollout.terminated[:, -1] * gamma[:, None] ** draw.real.sum(1, dtype=float)
        return self.tensor(weights.reshape(members, steps, self.delay, -1)), self._by_step(last)

    def batch(self, draw: Draw, reward: Tensor | None = None) -> Batch:
        rollout, (weights, discount) = draw.rollout, self.discounts(draw, self.gamma)
        obs, next_obs = map(self.normalizer, (rollout.obs[:, 0], rollout.next_obs[:, -1]))
        seen: Any = map(self._by_step, (obs, rollout.action[:, 0], next_obs))
        noise = None if draw.noise is None else self._by_step(draw.noise)
        return Batch(Transitions._make((*seen, None, discount, noise)), weights, self.rates, reward)

    def learn(self, rollout: Rollout, reward: Reward) -> Metrics:
        logs = []
        for _ in range(self.remember(rollout)):
            (draw,) = self.draw(rollout)
            self.state, metrics = self.step(self.state, self.batch(draw, reward(draw.rollout)))
            logs.append(metrics)
        return average(logs)

    def cut(self, member: int, envs: list[int]) -> None:
        self.replay[member].cut(envs)

    def inherit(self, parents: np.ndarray) -> None:
        super().inherit(parents)
        self.targets = {name: params[parents] for name, params in self.targets.items()}

    def start_from(self, member: int, saved: dict[str, Any]) -> None:
        super().start_from(member, saved)
        own = {name: model.params(member) for name, model in self.models.items()}
        self.targets = with_row(self.targets, member, own)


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
