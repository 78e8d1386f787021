"""Saving and restoring a user's module, whose attributes we cannot know beforehand."""

from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.errors import notify
from lirpg.plain import pack

_MODULE_ATTRIBUTES = {*vars(nn.Module()), "_unsaved"}


def read(source: nn.Module) -> dict[str, Any]:
    """What a module remembers outside its `state_dict`. It says once what it must leave out."""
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


def load_weights(source: nn.Module, weights: dict[str, Any]) -> None:
    """As `load_state_dict`, but a buffer may have grown, as a memory of states does."""
    for name, buffer in list(source.named_buffers()):
        if name in weights and weights[name].shape != buffer.shape:
            owner, _, leaf = name.rpartition(".")
            setattr(source.get_submodule(owner), leaf, buffer.new_empty(weights[name].shape))
    source.load_state_dict(weights)


def write(source: nn.Module, kept: dict[str, Any]) -> None:
    device = next((x.device for x in (*source.parameters(), *source.buffers())), None)
    for name, value in kept.items():
        present = getattr(source, name, None)
        if isinstance(present, torch.optim.Optimizer):
            present.load_state_dict(value)
        elif isinstance(present, dict) and isinstance(value, dict):
            present.clear()  # in place, so that a Counter or a defaultdict stays one
            dict.update(present, _moved(value, device))
        else:
            setattr(source, name, _moved(value, getattr(present, "device", device)))


def _moved(value: Any, device: torch.device | None) -> Any:
    """A checkpoint is read onto the CPU, and a tensor may lie deep in a list."""
    if isinstance(value, Tensor):
        return value.to(device, copy=True)
    if type(value) is dict:
        return {key: _moved(item, device) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_moved(item, device) for item in value)
    return value
