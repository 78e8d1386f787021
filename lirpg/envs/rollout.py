"""What a learner is told about the steps that it took."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class Rollout(NamedTuple):
    """Arrays [T, N, ...] of transitions that really happened. The hidden reward is not here."""

    obs: np.ndarray  # encoded, and not normalised
    action: np.ndarray  # as the policy gave it
    next_obs: np.ndarray  # at an episode's end, its last observation
    reward: np.ndarray  # after the delay, and clipped if env.clip_reward is on
    window_end: np.ndarray  # whether a delay window closes here
    terminated: np.ndarray  # nothing follows, so do not bootstrap
    done: np.ndarray  # the episode, or a life, ends here
    scale: float = 1.0  # of the reward normaliser
    limit: float = np.inf
    info: Mapping[str, np.ndarray] = MappingProxyType({})  # what the reward's terms read

    def normalized(self, reward: np.ndarray) -> np.ndarray:
        """Extrinsic rewards, on the scale that the learner trains on."""
        return np.minimum(np.maximum(reward * self.scale, -self.limit), self.limit)


def flat(array: np.ndarray) -> np.ndarray:
    """[T, N, ...] as T·N rows."""
    return array.reshape(-1, *array.shape[2:])


def tensor(array: Any, device: str) -> Tensor:
    """Floats take torch's default type, which is how `lirpg check` runs in float64."""
    array = np.asarray(array)
    if array.dtype.kind == "f":
        wide = torch.get_default_dtype() is torch.float64
        array = array.astype(np.float64 if wide else np.float32, copy=False)
    return torch.from_numpy(array) if device == "cpu" else torch.from_numpy(array).to(device)
