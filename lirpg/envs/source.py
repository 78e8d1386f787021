"""The one protocol for a batch of environments, whatever steps them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from lirpg.compilation import Example
from lirpg.envs.accounts import DIVERGED
from lirpg.envs.info import SUCCESS_KEYS, refuse_non_finite
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError
from lirpg.members import Members

BAD_ACTION = f"the policy gave an action that is NaN or infinite. {DIVERGED}"


class Actor(Protocol):
    """What environments ask of a learner."""

    # If it has them, each member's acting as a pure function, from (state, obs, noise, memory)
    # to the actions and the next memory.
    choosers: Sequence[Callable[..., tuple[Tensor, Any]]]
    memory: Any  # None, or what has the policy's memory in `acting`, and can `forget` it

    def explore(self, obs: np.ndarray, noise: Any = None) -> np.ndarray: ...

    def acting_state(self) -> Any: ...

    def action_noise(self, shape: tuple[int, ...]) -> np.ndarray: ...


class Taken(NamedTuple):
    """Steps as the environments gave them, in arrays [P, T, N, ...]."""

    obs: np.ndarray
    action: np.ndarray
    next_obs: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    over: np.ndarray  # the episode ended
    done: np.ndarray  # that, or a life of the game
    info: dict[str, np.ndarray]  # each key of `readers` and, at least where `over`, of `env.log`
    success: np.ndarray | None  # 1 or 0 where a step said so, and otherwise −1
    dropped: bool = False  # whether every copy has since started a new episode


class Envs(ABC):
    """N copies for each member. `readers` has the `info` keys to keep, each with who asks."""

    pure = False  # whether they are known to draw nothing from the global random generators

    def __init__(self, members: Members, spaces: Spaces, readers: Mapping[str, str]) -> None:
        self.members, self.config, self.spaces = members, members.config, spaces
        self.readers, self.count = dict(readers), members.config.copies
        self.keys = dict.fromkeys(self.config.env.log, "env.log") | self.readers
        # For each member: the keys that have come, and the readers' that some step has lacked.
        self.seen: list[set[str]] = [set() for _ in members.configs]
        self.gaps: list[set[str]] = [set() for _ in members.configs]

    @abstractmethod
    def start(self, member: int) -> None: ...

    @abstractmethod
    def take(self, actor: Actor, steps: int) -> Taken: ...

    @abstractmethod
    def snapshot(self, member: int) -> Any: ...

    @abstractmethod
    def restore(self, member: int, saved: Any) -> list[int]:
        """Returns the copies that had to start a new episode."""

    def examples(self, actor: Actor) -> list[Example]:
        """The programs that it acts with, in place of the learner's own."""
        return []

    def close(self) -> None:  # noqa: B027 (some hold nothing)
        pass

    def _checked(self, taken: Taken) -> Taken:
        """For a source that gives all of its `info` as arrays, and has checked nothing itself."""
        members, info, name = self.members, taken.info, self.config.env.id
        if self.spaces.continuous:
            members.refuse(~np.isfinite(taken.action), lambda _: RunError(BAD_ACTION))
        problem = f"{name} gave an observation or a reward that is NaN or infinite."
        for values in (taken.next_obs, taken.reward):
            members.refuse(~np.isfinite(values), lambda _: RunError(problem))
        kept = {key: self._column(info, key, by, taken.over) for key, by in self.keys.items()}
        said = [abs(info[key]) > 0 for key in SUCCESS_KEYS if key in info]
        success = 1 * (said[0] | said[-1]) if said else None
        return taken._replace(reward=taken.reward.astype(float), info=kept, success=success)

    def _column(self, info: Mapping[str, Any], key: str, reader: str, like: Any) -> np.ndarray:
        values = info[key] if key in info else np.zeros(like.shape, np.float32)
        if not np.isfinite(values).all():
            self.members.each(lambda member: refuse_non_finite(values[member], key, reader))
        return values
