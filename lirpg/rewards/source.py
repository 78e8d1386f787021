"""The one interface of fixed and learned rewards."""

from typing import Any, NamedTuple

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.errors import notify
from lirpg.plain import RECORDS, pack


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

    raw_observations = False  # True skips the learner's normaliser

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space

    def forward(self, obs: Tensor, action: Tensor, next_obs: Tensor) -> Tensor:
        """The reward [B] of B transitions. It may see one many times, so it changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} needs forward(obs, action, next_obs)")

    def observe(self, steps: Steps) -> None:
        """Learn from new transitions. Each comes here once, before the learner trains on it."""


_MODULE_ATTRIBUTES = {*vars(nn.Module()), "_unsaved"}
RECORDS["Steps"] = Steps


def memory(source: RewardSource) -> dict[str, Any]:
    """What a source remembers outside its `state_dict`. It says once what it must leave out."""
    kept, unsaved = {}, vars(source).setdefault("_unsaved", set())
    for name, value in vars(source).items():
        if name in _MODULE_ATTRIBUTES or isinstance(value, Space) or callable(value):
            continue
        if isinstance(value, torch.optim.Optimizer):
            value = value.state_dict()
        try:
            pack(value, lossless=True)
            kept[name] = value
        except TypeError as error:
            if name not in unsaved:
                notify(f"checkpoints cannot hold {type(source).__name__}.{name}: {error}")
            unsaved.add(name)
    return kept


def load_weights(source: RewardSource, weights: dict[str, Any]) -> None:
    """As `load_state_dict`, but a buffer may have grown, as a memory of states does."""
    for name, buffer in list(source.named_buffers()):
        if name in weights and weights[name].shape != buffer.shape:
            owner, _, leaf = name.rpartition(".")
            setattr(source.get_submodule(owner), leaf, buffer.new_empty(weights[name].shape))
    source.load_state_dict(weights)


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
