"""A module as a function of one vector θ, so that θ′ can be a tensor with a history."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.attention import SDPBackend, sdpa_kernel

from lirpg.networks.recurrence import avoiding_cudnn


class State(NamedTuple):
    """All that an optimiser step reads and writes. A step returns a new one."""

    params: Tensor  # the module's trainable parameters, end to end; [P, ...] for P agents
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
    """At least float32, since a small step is lost in the rounding of a 16-bit weight."""
    pieces = [p.detach().reshape(-1) for p in trainable(module).values()]
    if not pieces:
        raise ValueError(f"{type(module).__name__} has no trainable parameters")
    return torch.cat([x.to(torch.promote_types(x.dtype, torch.float32)) for x in pieces])


class Layout:
    """Where each piece of θ goes in a module. Finding that costs as much as a small network."""

    def __init__(self, module: nn.Module) -> None:
        named = trainable(module)
        self.module, self.weights = module, list(named.values())
        self.sizes = [p.numel() for p in self.weights]
        self._forms = {name: (p.shape, p.dtype) for name, p in named.items()}
        # Each place is named once. torch's own tying does not restore a submodule with two names.
        names = {id(p): name for name, p in named.items()}
        self._places = {
            place: names[id(p)]
            for prefix, part in module.named_modules()
            for place, p in part.named_parameters(prefix, recurse=False, remove_duplicate=False)
            if p.requires_grad
        }

    def unflatten(self, params: Tensor) -> dict[str, Tensor]:
        pieces, own = zip(self._forms.items(), params.split(self.sizes), strict=True), params.dtype
        return {
            name: x.view(shape) if dtype == own else x.view(shape).to(dtype)
            for (name, (shape, dtype)), x in pieces
        }

    @torch.no_grad()
    def write(self, params: Tensor) -> None:
        for weight, piece in zip(self.weights, params.split(self.sizes), strict=True):
            weight.copy_(piece.view_as(weight))

    def call(self, pieces: dict[str, Tensor], args: Any, kwargs: Any) -> Any:
        places = {place: pieces[name] for place, name in self._places.items()}
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no second derivative
            return functional_call(self.module, places, args, kwargs, tie_weights=False)


def call(module: Callable[..., Any], params: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`module(*args, **kwargs)`, with `params` in place of its own weights.

    `module` may also be one of a module's methods, as in `call(agent.get_value, params, obs)`.
    """
    owner = module if isinstance(module, nn.Module) else _Method(module)
    with avoiding_cudnn(owner):
        layout = Layout(owner)
        return layout.call(layout.unflatten(params), args, kwargs)


class _Method(nn.Module):
    def __init__(self, method: Callable[..., Any]) -> None:
        super().__init__()
        self.owner, self.forward = getattr(method, "__self__", None), method
        if not isinstance(self.owner, nn.Module):
            raise TypeError(f"meta.call takes an nn.Module or one of its methods, not {method!r}")


def commit(module: nn.Module, state: State) -> State:
    """Write θ′ into `module`, and return the state with its graph cut, for the next step."""
    Layout(module).write(state.params)
    return tracked(state)
