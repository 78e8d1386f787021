"""What a learner is told about the steps that it took."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np


class Rollout(NamedTuple):
    """Arrays [P, T, N, ...] of transitions that really happened. The hidden reward is not here."""

    obs: np.ndarray  # encoded, and not normalised
    action: np.ndarray  # as the policy gave it
    next_obs: np.ndarray  # at an episode's end, its last observation
    reward: np.ndarray  # after the delay, and clipped if env.clip_reward is on
    window_end: np.ndarray  # whether a delay window closes here
    terminated: np.ndarray  # nothing follows, so do not bootstrap
    done: np.ndarray  # the episode, or a life, ends here
    scale: Any = 1.0  # [P], of the reward normaliser
    limit: float = np.inf
    info: Mapping[str, np.ndarray] = MappingProxyType({})  # what the reward's terms read
    values: np.ndarray | None = None  # [P, K, T, N]: of the terms, once they have observed it

    def of(self, member: int) -> "Rollout":
        """One member's, with arrays [T, N, ...], as a term sees it."""
        arrays: Any = (array[member] for array in self[:7])  # type: ignore[index]
        info = {key: values[member] for key, values in self.info.items()}
        return Rollout._make((*arrays, float(self.scale[member]), self.limit, info, None))


def flat(array: np.ndarray) -> np.ndarray:
    """[P, T, N, ...] as T·N rows for each member."""
    return array.reshape(len(array), -1, *array.shape[3:])
