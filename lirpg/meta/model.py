"""A network in training: its module, its optimiser and their present state."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lirpg.meta.functional import State, commit, flatten, unflatten
from lirpg.meta.optimizers import Optimizer


class Model:
    def __init__(self, module: nn.Module, optimizer: Optimizer) -> None:
        # An update is a pure function, so there is no dropout and no running batch statistic.
        self.module, self.optimizer = module.eval(), optimizer
        self.state = optimizer.init(module).detach()
        self._written = self.state.params

    def __call__(self, params: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The network at `params`."""
        if params is self.state.params and not torch.is_grad_enabled():
            return self.synced()(*args, **kwargs)  # a third of the cost, when acting eagerly
        return functional_call(self.module, self.named(params), args, kwargs)

    def named(self, params: Tensor) -> dict[str, Tensor]:
        return unflatten(self.module, params)

    def synced(self) -> nn.Module:
        """The module, holding the present weights."""
        if self._written is not self.state.params:
            commit(self.module, self.state)
            self._written = self.state.params
        return self.module

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.synced().state_dict(), "moments": self.state.moments}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.module.load_state_dict(saved["weights"])
        params = self._written = flatten(self.module)
        self.state = State(params, tuple(m.to(params, copy=True) for m in saved["moments"]))
