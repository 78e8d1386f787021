"""A network in training: each member's module and optimiser, and their present state."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lirpg.meta.functional import Layout, State, flatten
from lirpg.meta.optimizers import Optimizer
from lirpg.rows import Rows, row, with_row
from lirpg.trees import joined


class Network:
    """One member's module as a function of its parameters, with the optimiser that steps them."""

    def __init__(self, module: nn.Module, optimizer: Optimizer) -> None:
        # An update is a pure function, so there is no dropout and no running batch statistic.
        self.module, self.optimizer = module.eval(), optimizer
        self.layout = Layout(module)
        self.written: Any = None  # what the module's own weights were last copied from
        self.on_call: Callable[[dict[str, Tensor]], None] | None = None  # for a check to watch

    def __call__(self, params: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The network at `params`."""
        if type(params) is Tensor and not torch.is_grad_enabled():  # so it is not being traced
            if self.written is not params:
                self.write(params)
            return self.module(*args, **kwargs)  # a third of the cost, when acting eagerly
        return self.at(params, *args, **kwargs)

    def at(self, params: Tensor, *args: Any, **kwargs: Any) -> Any:
        """The same, with nothing written to the module."""
        pieces = self.layout.unflatten(params)
        if self.on_call:
            self.on_call(pieces)
        return self.layout.call(pieces, args, kwargs)

    def write(self, params: Tensor) -> None:
        self.layout.write(params)
        self.written = params


class Model(Rows):
    def __init__(self, networks: Sequence[Network]) -> None:
        self.networks = networks
        states = [network.optimizer.init(network.module).detach() for network in networks]
        self.state: State = joined(states, torch.stack)
        self._rows: tuple[Any, Sequence[Tensor]] = None, ()

    def params(self, member: int) -> Tensor:
        """The same tensor until the next step, so that a module is written once for many calls."""
        if self._rows[0] is not self.state.params:
            self._rows = self.state.params, self.state.params.unbind()
        return self._rows[1][member]

    def synced(self, member: int) -> nn.Module:
        """The member's module, holding its present weights."""
        network, params = self.networks[member], self.params(member)
        if network.written is not params:
            network.write(params)
        return network.module

    def state_dict(self, member: int) -> dict[str, Any]:
        moments = row(self.state.moments, member)
        own = {"weights": self.synced(member).state_dict(), "moments": moments}
        return own | super().state_dict(member)

    def load_weights(self, member: int, weights: dict[str, Any]) -> None:
        """The optimiser's moments stay as they are."""
        (module := self.networks[member].module).load_state_dict(weights)
        params = with_row(self.state.params, member, flatten(module))
        self.state = self.state._replace(params=params)

    def load_state_dict(self, member: int, saved: dict[str, Any]) -> None:
        self.load_weights(member, saved["weights"])
        moments = with_row(self.state.moments, member, saved["moments"])
        self.state = self.state._replace(moments=moments)
        super().load_state_dict(member, saved)
