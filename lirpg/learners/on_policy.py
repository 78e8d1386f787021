"""What A2C and PPO share: acting, and the way from a rollout to the samples to train on."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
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
from lirpg.learners.policy_gradient import Batch, Coefficients, Played, PolicyGradient, Samples
from lirpg.members import Members
from lirpg.meta.functional import trainable
from lirpg.meta.model import Model, Network
from lirpg.meta.optimizers import Optimizer
from lirpg.networks.actor_critic import ActorCritic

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

    def _network(self, _: int, config: Config) -> Network:
        with seeding.torch_stream(config.seed, "agent"):
            module = ActorCritic(self.spaces.obs, self.spaces.action, config.network)
        return Network(module.to(config.device), optimizer_for(config, module))

    def per_rollout(self, functions: Sequence[Callable[..., Any]]) -> Program:
        return Program(self.members, functions, optional=self.rollout_steps >= _SHORT_ROLLOUT)

    def noise(self, member: int, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(shape) if self.spaces.continuous else rng.gumbel(size=shape)

    @property
    def lr(self) -> Tensor:
        return self.tensor(self.rate * self.lr_factor)

    def beyond(self, rollout: Rollout, values: Callable[[np.ndarray], Any]) -> list[Tensor]:
        """For `Played`, from each critic that `values` puts raw observations to.

        Few rows need it, and their number varies. So they go in blocks of one size, which can be
        compiled, and in which a member's places do not depend on the others.
        """
        stops, envs = rollout.done.copy(), rollout.done.shape[2]
        stops[:, -1] = True
        needed = flat(stops & ~rollout.terminated)
        rows, members = needed.shape[1], np.arange(len(needed))[:, None]
        block = min(rows, envs if self.spaces.bytes else max(2 * envs, rows // 16))
        count = max(1, -(-needed.sum(1).max() // block))
        order = np.argsort(~needed, 1, stable=True).take(range(count * block), 1, mode="wrap")
        blocks = np.split(flat(rollout.next_obs)[members, order], count, 1)
        places, mask = self.tensor(order[:, :rows]), self.tensor(needed)
        found = (torch.cat(parts, 1) for parts in zip(*map(values, blocks), strict=True))
        spread = (x.new_zeros(needed.shape).scatter_(1, places, x[:, :rows]) for x in found)
        return [x.where(mask, 0).view(stops.shape) for x in spread]

    def played(self, rollout: Rollout, beyond: Tensor) -> Played:
        seen = self.normalizer(flat(rollout.obs)), flat(rollout.action), ~rollout.done
        return Played._make((*map(self.tensor, seen), beyond))

    def samples(self, rollout: Rollout, reward: Tensor) -> Samples:
        params = self.actor.state.params

        def value(obs: np.ndarray) -> tuple[Tensor]:
            return self.value(params, self.tensor(self.normalizer(obs)))

        played = self.played(rollout, *self.beyond(rollout, value))
        return Samples(*played[:2], *self.advantages(params, played, reward, self.coef))

    @staticmethod
    @abstractmethod
    def order(settings: Any, rows: int, rng: np.random.Generator) -> np.ndarray:
        """[steps, B]: the rows of each of a member's steps on a rollout."""

    def minibatches(self) -> np.ndarray:
        return np.array([self.order(self.settings, self.rows, rng) for rng in self.streams[1]])

    def train(self, samples: Samples, minibatches: np.ndarray, coef: Coefficients) -> Metrics:
        whole, rows = Batch(samples, self.lr, coef), (self.tensor(minibatches),)
        self.actor.state, metrics = self.step(whole, self.actor.state, rows)
        return metrics

    def learn(self, rollout: Rollout, reward: Reward) -> Metrics:
        return self.train(self.samples(rollout, reward(rollout)), self.minibatches(), self.coef)
