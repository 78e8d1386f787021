"""What the loop and a saved agent ask of any learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from lirpg.compilation import Program
from lirpg.envs.normalizers import Normalizer
from lirpg.envs.rollout import Rollout, flat
from lirpg.envs.spaces import Spaces
from lirpg.learners.memory import Memory
from lirpg.members import Members
from lirpg.meta.model import Model
from lirpg.networks.layers import width
from lirpg.networks.memory import with_memory
from lirpg.rows import Rows
from lirpg.trees import mapped

Metrics = dict[str, Tensor]
Reward = Callable[[Rollout], Tensor]  # to [P, T, N]


def average(metrics: list[Metrics]) -> Metrics:
    """The mean of each metric, over the steps that have it."""
    if metrics and all(step is metrics[0] for step in metrics):
        return metrics[0]
    names = dict.fromkeys(name for step in metrics for name in step)
    return {n: torch.stack([step[n] for step in metrics if n in step]).mean(0) for n in names}


class Learner(Rows, ABC):
    """It holds every member's state, and draws their batches.

    The maths is in `rules`, one for each member, as pure functions that know of no other.
    """

    STATE: ClassVar[tuple[str, ...]] = "normalizer", "streams"
    # Where consecutive steps get their data: "minibatches" of one rollout, new "rollouts", or
    # a "replay".
    sampling: ClassVar[str]
    update_every = 1  # new transitions that earn a gradient step, at the least
    rollout_steps: int
    rules: list[Any]
    actor: Model
    policy: Program  # of each rule's `act`
    choosers: Sequence[Callable[..., tuple[Tensor, Any]]] = ()
    memory: Memory | None = None  # of a recurrent learner

    def __init__(self, members: Members, spaces: Spaces) -> None:
        self.members, self.config, self.spaces = members, members.config, spaces
        self.settings, self.tensor = self.config.learner, members.tensor
        self.width = width(spaces.action)
        normalize = self.config.env.normalize_obs
        if normalize == "auto":
            normalize = spaces.has_scale and not (
                self.config.off_policy or self.config.lifetime.episodes
            )
        self.normalizer = Normalizer(
            members.count, spaces.obs.shape, normalize and not spaces.bytes
        )
        self.streams = members.streams("actions"), members.streams("batches")
        self.models: dict[str, Model] = {}

    @property
    def lr_factor(self) -> np.ndarray:
        """[P]."""
        steps = self.members.steps
        return self.members.numbers(lambda own: own.learner.lr_factor(steps / own.total_steps))

    @abstractmethod
    def noise(self, member: int, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """What a rule's `act` takes, for actions of this shape. Zeros give the likeliest one."""

    def action_noise(self, shape: tuple[int, ...]) -> np.ndarray:
        streams = enumerate(self.streams[0])
        return np.array([self.noise(member, rng, (*shape, self.width)) for member, rng in streams])

    def acting_state(self) -> tuple[Tensor, ...]:
        return self.actor.state.params, *map(self.tensor, self.normalizer.numbers)

    def explore(self, obs: np.ndarray, noise: Any = None) -> np.ndarray:
        """Actions to train on, for encoded observations [P, N, ...]. Noise may be drawn ahead."""
        seen = self.normalizer(obs)
        noise = self.action_noise(obs.shape[1:2]) if noise is None else noise
        if not self.memory:
            return self._actions(seen, noise)
        given = with_memory(self.tensor(seen), self.memory.acting), self.tensor(noise)
        action, self.memory.acting = self.policy(self.actor.state.params, *given)
        return action.cpu().numpy()

    def _actions(self, seen: np.ndarray, noise: np.ndarray) -> np.ndarray:
        params = self.actor.state.params
        if (action := self.policy.on_arrays(params, seen, noise)) is not None:
            return action
        if self.members.count == 1:
            return self._own_actions(0, seen[0], noise[0])[0][None]
        return self.policy(params, self.tensor(seen), self.tensor(noise))[0].cpu().numpy()

    def _own_actions(
        self, member: int, seen: np.ndarray, noise: np.ndarray, memory: Any = None
    ) -> list[np.ndarray]:
        given = with_memory(self.tensor(seen), mapped(self.tensor, memory)), self.tensor(noise)
        return [x.cpu().numpy() for x in self.rules[member].act(self.actor.params(member), *given)]

    def act(self, obs: np.ndarray, rng: np.random.Generator | None, member: int = 0) -> np.ndarray:
        """One member's actions, apart from training, as at the start of an episode."""
        return self.act_on(obs, None, rng, member)[0]

    def act_on(
        self, obs: np.ndarray, memory: Any, rng: np.random.Generator | None, member: int
    ) -> tuple[np.ndarray, Any]:
        """The actions, with no noise if there is no `rng`, and any memory after them."""
        shape, seen = (len(obs), self.width), self.normalizer(obs, slice(member, member + 1))
        noise = np.zeros(shape) if rng is None else self.noise(member, rng, shape)
        if self.memory:
            empty = np.zeros((len(obs), self.memory.acting.shape[-1]))
            action, memory = self._own_actions(
                member, seen, noise, empty if memory is None else memory
            )
            return action, memory
        if self.members.count == 1:
            return self._actions(seen[None], noise[None])[0], None
        return self._own_actions(member, seen, noise)[0], None

    @abstractmethod
    def learn(self, rollout: Rollout, reward: Reward) -> Metrics:
        """Take the steps that a new rollout earns."""

    def advance(self, rollout: Rollout) -> None:
        """After learning, which must see each observation just as the policy did when it acted."""
        self.normalizer.observe(flat(rollout.obs))
        self.members.steps += rollout.reward[0].size * self.members.team

    def hurry(self) -> None:
        """Make the next rollout earn a step."""

    def cut(self, member: int, envs: list[int]) -> None:
        """These environments have dropped their episodes without finishing them."""

    def inherit(self, parents: np.ndarray) -> None:
        """Member i takes the networks, moments and normaliser of member `parents[i]`."""
        self.normalizer.inherit(parents)
        for model in self.models.values():
            model.state = mapped(lambda x: x[parents], model.state)

    def start_from(self, member: int, saved: dict[str, Any]) -> None:
        """Take another run's networks and normaliser, and none of its progress."""
        self.normalizer.load_state_dict(member, saved["normalizer"])
        for name, model in self.models.items():
            model.load_weights(member, saved["models"][name]["weights"])
