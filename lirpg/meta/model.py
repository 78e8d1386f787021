"""A network in training: its module, its optimiser and their present state."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lirpg.meta.functional import State, call_with, flatten, trainable, unflatten
from lirpg.meta.optimizers import Optimizer


class Model:
    def __init__(self, module: nn.Module, optimizer: Optimizer) -> None:
        # An update is a pure function, so there is no dropout and no running batch statistic.
        self.module, self.optimizer = module.eval(), optimizer
        self.state = optimizer.init(module).detach()
        self._written = self.state.params
        self._weights = list(trainable(module).values())
        self._sizes = [weight.numel() for weight in self._weights]
        self.on_call: Callable[[dict[str, Tensor]], None] | None = None  # for a check to watch

    def __call__(self, params: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The network at `params`."""
        if params is self.state.params and not torch.is_grad_enabled():
            return self.synced()(*args, **kwargs)  # a third of the cost, when acting eagerly
        pieces = unflatten(self.module, params)
        if self.on_call:
            self.on_call(pieces)
        return call_with(self.module, pieces, args, kwargs)

    def synced(self) -> nn.Module:
        """The module, holding the present weights."""
        if self._written is not self.state.params:
            with torch.no_grad():
                pieces = self.state.params.split(self._sizes)
                for weight, piece in zip(self._weights, pieces, strict=True):
                    weight.copy_(piece.view_as(weight))
            self._written = self.state.params
        return self.module

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.synced().state_dict(), "moments": self.state.moments}

    def load_weights(self, weights: dict[str, Any]) -> None:
        """The optimiser's moments stay as they are."""
        self.load_state_dict(self.state_dict() | {"weights": weights})

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.module.load_state_dict(saved["weights"])
        params = self._written = flatten(self.module)
        self.state = State(params, tuple(m.to(params, copy=True) for m in saved["moments"]))
