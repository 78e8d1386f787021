"""Watching the gradients that reach a model's parameters, and naming those parameters."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
from torch import Tensor

from lirpg.checks.gradient_flow import Flow
from lirpg.config.rewards import EXTRINSIC, INTRINSIC
from lirpg.meta.model import Model


def label(term: str, name: str) -> str:
    owner = {INTRINSIC: "reward", EXTRINSIC: "redistribution"}.get(term, f"terms.{term}")
    return f"{owner}.{short(name)}"


def short(name: str) -> str:
    """Without the levels that only we know of."""
    return re.sub(r"\b(network\.head\.own|head\.own|net\.own|network|head|own|net)\.", "", name)


class Tap:
    """Records the gradients that reach a model's parameters while it trains."""

    def __init__(self, model: Model) -> None:
        self.arrived: set[str] = set()
        self.largest: dict[str, float] = {}
        self.model, self.before, (network,) = model, model.params(0), model.networks
        self.layout = network.layout
        network.on_call, network.optimizer.on_gradient = self._on_call, self._on_gradient

    def _on_call(self, pieces: dict[str, Tensor]) -> None:
        for name, piece in pieces.items():
            if piece.requires_grad:  # in the whole vector, a missing gradient looks like zeros
                piece.register_hook(partial(self._arrive, name))

    def _arrive(self, name: str, grad: Tensor | None) -> None:
        if grad is not None:
            self.arrived.add(name)

    def _on_gradient(self, grad: Tensor) -> None:
        for name, piece in self.layout.unflatten(grad.detach()).items():
            keep_largest(self.largest, name, piece)

    def flows(self, labels: dict[int, str], prefix: str = "") -> Iterator[Flow]:
        """`labels` has the names of some parameters, by their ids."""
        module = self.layout.module
        for key, change in self.layout.unflatten(self.model.params(0) - self.before).items():
            norm = self.largest.get(key, 0.0) if key in self.arrived else None
            name = labels.get(id(module.get_parameter(key)), short(prefix + key))
            yield Flow(name, norm, float(change.norm()))


def keep_largest(largest: dict[str, float], name: str, grad: Tensor) -> None:
    largest[name] = float(np.maximum(largest.get(name, 0.0), float(grad.norm())))
