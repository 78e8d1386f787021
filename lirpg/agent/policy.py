"""What `Agent.predict` does without noise, as one module that holds nothing but tensors."""

import copy
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Space, Tuple
from torch import Tensor, nn

from lirpg.agent.agent import Agent
from lirpg.envs.normalizers import CLIP
from lirpg.envs.spaces import Spaces, _counts, _is_byte_image
from lirpg.networks.actor_critic import ActorCritic
from lirpg.networks.stochastic import SquashedActor

Keys = tuple[Any, ...]  # the way to a part of a Dict or Tuple


def leaves(space: Space, keys: Keys = ()) -> dict[Keys, Space]:
    if not isinstance(space, Dict | Tuple):
        return {keys: space}
    parts = space.items() if isinstance(space, Dict) else enumerate(space)
    return {k: leaf for key, part in parts for k, leaf in leaves(part, (*keys, key)).items()}


class _Constants(nn.Module):
    def __init__(self, **arrays: Any) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(np.array(array)))

    def __getattr__(self, name: str) -> Any:  # for the type checker, to which it may be a module
        return super().__getattr__(name)


class _Features(_Constants):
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


class _Normalize(_Constants):
    def forward(self, obs: Tensor) -> Tensor:
        return ((obs - self.mean) * self.scale).clamp(-CLIP, CLIP)


class _Actions(_Constants):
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


class Policy(nn.Module):
    """A batch of the environment's observations, as tensors, to a batch of its actions."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        spaces, networks = agent._spaces, agent.networks
        parts = leaves(spaces.observation_space)
        self.keys, self.shape = list(parts), tuple(map(int, spaces.obs.shape))
        self.features = nn.ModuleList(map(_Features, parts.values()))
        self.normalize: nn.Module = nn.Identity()
        if numbers := agent._learner.normalizer.numbers:
            self.normalize = _Normalize(mean=numbers[0], scale=numbers[1])
        self.network = copy.deepcopy(networks["agent" if "agent" in networks else "actor"])
        if isinstance(self.network, ActorCritic):
            del self.network.critic
        self.actions = _Actions(spaces)
        self.cpu().eval().requires_grad_(False)

    def forward(self, obs: Any) -> Tensor:
        rows = []
        for keys, features in zip(self.keys, self.features, strict=True):
            part = obs
            for key in keys:
                part = part[key]
            rows.append(features(part))
        seen = self.normalize(torch.cat(rows, 1).unflatten(1, self.shape))
        return self.actions(self._choose(seen))

    def _choose(self, seen: Tensor) -> Tensor:
        if isinstance(self.network, ActorCritic):
            return self.network(seen, value=False)[0].sample(torch.zeros(()))
        if isinstance(self.network, SquashedActor):
            return self.network(seen)[0]
        return self.network(seen).clamp(-1, 1)
