"""A module as a function of one vector θ, so that θ′ can be a tensor with a history."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call


class State(NamedTuple):
    """All that an optimiser step reads and writes. A step returns a new one."""

    params: Tensor  # the module's trainable parameters, end to end
    moments: tuple[Tensor, ...]

    def detach(self) -> "State":
        return State(self.params.detach(), tuple(moment.detach() for moment in self.moments))


def tracked(state: State) -> State:
    """The same numbers at the start of a new graph."""
    params, moments = state.detach()
    return State(params.requires_grad_(), moments)


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: p for name, p in module.named_parameters() if p.requires_grad}


def flatten(module: nn.Module) -> Tensor:
    pieces = [p.detach().reshape(-1) for p in trainable(module).values()]
    if not pieces:
        raise ValueError(f"{type(module).__name__} has no trainable parameters")
    return torch.cat(pieces)


def unflatten(module: nn.Module, params: Tensor) -> dict[str, Tensor]:
    named = trainable(module)
    pieces = params.split([p.numel() for p in named.values()])
    return {name: x.view(p.shape) for (name, p), x in zip(named.items(), pieces, strict=True)}


def call(module: nn.Module, params: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`module(*args, **kwargs)`, with `params` in place of its own weights."""
    return functional_call(module, unflatten(module, params), args, kwargs)


def commit(module: nn.Module, state: State) -> State:
    """Write θ′ into `module`, and return the state with its graph cut, for the next step."""
    with torch.no_grad():
        pieces = unflatten(module, state.params).values()
        for weight, piece in zip(trainable(module).values(), pieces, strict=True):
            weight.copy_(piece)
    return tracked(state)
