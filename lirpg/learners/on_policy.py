"""What A2C and PPO share: acting, and the way from a rollout to the samples to train on."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lirpg import meta, seeding
from lirpg.compilation import Program, Scan
from lirpg.config import Config
from lirpg.config.references import resolve
from lirpg.envs.rollout import Rollout, flat
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, describe
from lirpg.learners.base import Learner, Metrics, Reward
from lirpg.learners.memory import Memory
from lirpg.learners.policy_gradient import Batch, Coefficients, Played, PolicyGradient, Samples
from lirpg.members import Members
from lirpg.meta.functional import trainable
from lirpg.meta.model import Model, Network
from lirpg.meta.optimizers import Optimizer
from lirpg.networks.actor_critic import ActorCritic
from lirpg.networks.memory import RecurrentActorCritic, with_memory
from lirpg.trees import mapped

# Over more steps than this, working out the advantages is too small a share of the time to compile.
_SHORT_ROLLOUT = 128


def optimizer_for(config: Config, module: nn.Module) -> Optimizer:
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


def coefficients(members: Members) -> Coefficients:
    clipped = hasattr(members.config.learner, "clip")
    return Coefficients(
        gamma=members.setting(lambda own: own.gamma),
        gae_lambda=members.setting(lambda own: own.learner.gae_lambda),
        entropy_coef=members.setting(lambda own: own.learner.entropy_coef),
        value_coef=members.setting(lambda own: own.learner.value_coef),
        clip=members.setting(lambda own: own.learner.clip) if clipped else None,
    )


class OnPolicy(Learner):
    rules: list[PolicyGradient]

    def __init__(self, members: Members, spaces: Spaces) -> None:
        super().__init__(members, spaces)
        self.rollout_steps = self.settings.rollout_steps
        self.rows = self.rollout_steps * self.config.env.num_envs
        networks = members.built(self._network)
        self.actor = self.models["agent"] = Model(networks)
        self.rules = [PolicyGradient(own, own.optimizer, self.config, spaces) for own in networks]
        self.coef, self.rate = coefficients(members), members.numbers(lambda own: own.learner.lr)
        self.choosers = [rule.choose for rule in self.rules]
        self.policy = Program(members, [rule.act for rule in self.rules])
        self.step = Scan(members, [rule.step for rule in self.rules], mean=True)
        self.value = self.per_rollout([rule.value for rule in self.rules])
        self.advantages = self.per_rollout([rule.advantages for rule in self.rules])
        # The rows of each run of consecutive steps. Without memory, a run is one step.
        by_copy = np.arange(self.rows).reshape(
            -1, length := self.config.sequence_length, self.config.copies
        )
        self.sequences = by_copy.swapaxes(1, 2).reshape(-1, length)
        if self.config.network.memory:
            self.memory, self.STATE = Memory(members, networks), (*self.STATE, "memory")  # type: ignore[misc]

    def _network(self, _: int, config: Config) -> Network:
        shape = self.spaces.obs, self.spaces.action, config.network
        with seeding.torch_stream(config.seed, "agent"):
            module = (
                RecurrentActorCritic(*shape, config.sequence_length)
                if config.network.memory
                else ActorCritic(*shape)
            )
        return Network(module.to(config.device), optimizer_for(config, module))

    def per_rollout(self, functions: Sequence[Callable[..., Any]]) -> Program:
        return Program(self.members, functions, optional=self.rollout_steps >= _SHORT_ROLLOUT)

    def noise(self, member: int, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(shape) if self.spaces.continuous else rng.gumbel(size=shape)

    @property
    def lr(self) -> Tensor:
        return self.tensor(self.rate * self.lr_factor)

    def played(self, rollout: Rollout, values: Callable[..., Any]) -> list[Played]:
        """As each critic sees it. `values(raw observations, memory)` gives each one's values."""
        obs, before, after = self.tensor(self.normalizer(flat(rollout.obs))), None, None
        if self.memory:
            before, after = self.memory.along(self.actor.state.params, obs, rollout.done)
        seen = with_memory(obs, before), *map(self.tensor, (flat(rollout.action), ~rollout.done))
        return [Played._make((*seen, each)) for each in self._beyond(rollout, after, values)]

    def _beyond(self, rollout: Rollout, memory: Any, values: Callable[..., Any]) -> list[Tensor]:
        """Few rows need V(s′) worked out, and their number varies.

        So they go in blocks of one size, which can be compiled, and in which a member's places do
        not depend on the others.
        """
        stops, envs = rollout.done.copy(), rollout.done.shape[2]
        stops[:, -1] = True
        needed = flat(stops & ~rollout.terminated)
        rows, members = needed.shape[1], np.arange(len(needed))[:, None]
        block = min(rows, envs if self.spaces.bytes else max(2 * envs, rows // 16))
        count = max(1, -(-needed.sum(1).max() // block))
        order = np.argsort(~needed, 1, stable=True).take(range(count * block), 1, mode="wrap")
        following = flat(rollout.next_obs), memory
        blocks = (
            mapped(itemgetter((members, part)), following) for part in np.split(order, count, 1)
        )
        places, mask = self.tensor(order[:, :rows]), self.tensor(needed)
        found = (torch.cat(parts, 1) for parts in zip(*starmap(values, blocks), strict=True))
        spread = (x.new_zeros(needed.shape).scatter_(1, places, x[:, :rows]) for x in found)
        return [x.where(mask, 0).view(stops.shape) for x in spread]

    def samples(self, rollout: Rollout, reward: Tensor) -> Samples:
        params = self.actor.state.params

        def value(obs: np.ndarray, memory: Tensor | None) -> tuple[Tensor]:
            return self.value(params, with_memory(self.tensor(self.normalizer(obs)), memory))

        (played,) = self.played(rollout, value)
        return played.samples(*self.advantages(params, played, reward, self.coef))

    @staticmethod
    @abstractmethod
    def order(settings: Any, count: int, rng: np.random.Generator, length: int = 1) -> np.ndarray:
        """[steps, B / length]: which of `count` sequences each step on a rollout trains on."""

    def minibatches(self) -> np.ndarray:
        """[P, steps, B]: the rows of each step."""
        count, length = self.sequences.shape
        chosen = np.array(
            [self.order(self.settings, count, rng, length) for rng in self.streams[1]]
        )
        return self.sequences[chosen].reshape(*chosen.shape[:2], -1) if length > 1 else chosen

    def train(self, samples: Samples, minibatches: np.ndarray, coef: Coefficients) -> Metrics:
        whole, rows = Batch(samples, self.lr, coef), (self.tensor(minibatches),)
        self.actor.state, metrics = self.step(whole, self.actor.state, rows)
        return metrics

    def learn(self, rollout: Rollout, reward: Reward) -> Metrics:
        return self.train(self.samples(rollout, reward(rollout)), self.minibatches(), self.coef)

    def advance(self, rollout: Rollout) -> None:
        super().advance(rollout)
        if self.memory:
            self.memory.advance()

    def cut(self, member: int, envs: list[int]) -> None:
        if self.memory:
            self.memory.cut(member, envs)
