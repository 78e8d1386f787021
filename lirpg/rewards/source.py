"""The one interface of fixed and learned rewards."""

from typing import Any, NamedTuple

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.errors import notify
from lirpg.plain import pack


class Steps(NamedTuple):
    """New transitions, as tensors [T, N, ...]: time by environment."""

    obs: Tensor
    action: Tensor
    next_obs: Tensor
    paid: Tensor  # the extrinsic reward after the delay, not normalised
    pays: Tensor  # whether a delay window closes here
    done: Tensor
    scale: float  # what the learner multiplies `paid` by


class RewardSource(nn.Module):
    """Subclass this, write `forward`, and name it as `intrinsic.source`.

    Checkpoints hold its weights and buffers, and each attribute that is an optimiser, a NumPy
    array or generator, or plain Python data.
    """

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space

    def forward(self, obs: Tensor, action: Tensor, next_obs: Tensor) -> Tensor:
        """The reward [B] of B transitions. It may see one many times, so it changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} needs forward(obs, action, next_obs)")

    def observe(self, steps: Steps) -> None:
        """Learn from new transitions. Each comes here once, before the learner trains on it."""


_MODULE_ATTRIBUTES = set(vars(nn.Module()))


def memory(source: RewardSource, complain: bool = False) -> dict[str, Any]:
    """What a source remembers outside its `state_dict`."""
    kept = {}
    for name, value in vars(source).items():
        if name in _MODULE_ATTRIBUTES or isinstance(value, Space) or callable(value):
            continue
        if isinstance(value, torch.optim.Optimizer):
            value = value.state_dict()
        try:
            pack(value)
        except TypeError as error:
            if complain:
                notify(f"checkpoints will not hold {type(source).__name__}.{name}: {error}")
        else:
            kept[name] = value
    return kept


def recall(source: RewardSource, kept: dict[str, Any]) -> None:
    for name, value in kept.items():
        present = getattr(source, name, None)
        if isinstance(present, torch.optim.Optimizer):
            present.load_state_dict(value)
        elif isinstance(present, dict) and isinstance(value, dict):
            present.clear()  # in place, so that a Counter or a defaultdict stays one
            dict.update(present, value)
        elif isinstance(present, Tensor) and isinstance(value, Tensor):
            setattr(source, name, value.to(present.device, copy=True))
        else:
            setattr(source, name, value)
