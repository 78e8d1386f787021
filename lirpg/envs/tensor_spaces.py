"""What `Spaces` does to observations and actions, as modules, which work on any device."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Space, Tuple
from torch import Tensor, nn

from lirpg.envs.spaces import Spaces, _counts, _is_byte_image

Keys = tuple[Any, ...]  # the way to a part of a Dict or Tuple


def leaves(space: Space, keys: Keys = ()) -> dict[Keys, Space]:
    if not isinstance(space, Dict | Tuple):
        return {keys: space}
    parts = space.items() if isinstance(space, Dict) else enumerate(space)
    return {k: leaf for key, part in parts for k, leaf in leaves(part, (*keys, key)).items()}


def part_at(obs: Any, keys: Keys) -> Any:
    for key in keys:
        obs = obs[key]
    return obs


class Constants(nn.Module):
    def __init__(self, **arrays: Any) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(np.array(array)))

    def __getattr__(self, name: str) -> Any:  # for the type checker, to which it may be a module
        return super().__getattr__(name)


class Features(Constants):
    """One part of an observation, as a row of numbers or of one-hot codes."""

    def __init__(self, space: Space) -> None:
        codes = {}
        if isinstance(space, Discrete | MultiDiscrete):
            counts = _counts(space)
            codes["column"] = np.arange(len(counts)).repeat(counts)
            options = np.concatenate([np.arange(count) for count in counts])
            codes["option"] = options + np.ravel(space.start).astype(np.int64).repeat(counts)
        super().__init__(**codes)
        self.coded, self.bytes = bool(codes), _is_byte_image(space)

    def forward(self, part: Tensor) -> Tensor:
        rows = part.unsqueeze(1).flatten(1)
        if self.coded:
            return (rows.long().index_select(1, self.column) == self.option).float()
        return rows.float() / 255 if self.bytes else rows.float()


class Actions(Constants):
    """As `Spaces.decode_actions`."""

    def __init__(self, spaces: Spaces) -> None:
        space: Any = spaces.action_space
        if isinstance(space, Box):
            scaling = {"centre": spaces._centre, "half_width": spaces._half}
            super().__init__(low=spaces._low, high=spaces._high, **scaling)
        else:
            super().__init__(start=np.ravel(getattr(space, "start", 0)).astype(np.int64))
        self.continuous, self.shape = spaces.continuous, tuple(map(int, space.shape))
        self.dtype = torch.from_numpy(np.zeros(1, space.dtype)).dtype

    def forward(self, action: Tensor) -> Tensor:
        if self.continuous:
            action = self.centre + self.half_width * action.double()
            action = action.maximum(self.low).minimum(self.high)
            action = action if self.dtype.is_floating_point else action.round()
        else:
            action = action + self.start
        return action.to(self.dtype).reshape(action.shape[0], *self.shape)
