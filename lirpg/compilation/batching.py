"""One program for many agents.

A traced update is a flat graph, with its backward passes already written out. So `vmap` can batch
it whole, which it cannot do for code that calls autograd. Each agent is then clipped, normalised
and stepped alone, because the graph knows of only one.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lirpg.compilation import cache, rewrites, torch_private
from lirpg.compilation.program import Program
from lirpg.compilation.trees import leaves, rebuild, signature

Column = Sequence[Tensor]  # one tensor for each agent


class Stacks:
    """Most arguments were lately stacked, or are the rows of a result, and need no second copy."""

    def __init__(self) -> None:
        self._recent: dict[int, tuple[Column, Tensor]] = {}
        self._older: dict[int, tuple[Column, Tensor]] = {}

    def stacked(self, column: Column) -> Tensor:
        key = id(column[0])
        known = self._recent.get(key) or self._older.get(key)
        if known is None or any(a is not b for a, b in zip(known[0], column, strict=True)):
            known = column, torch.stack(list(column))
        self._recent[key] = known
        return known[1]

    def rows(self, result: Tensor) -> Column:
        column = result.unbind()
        self._recent[id(column[0])] = column, result
        return column

    def age(self) -> None:
        """Forget what has not been used since the last call."""
        self._older, self._recent = self._recent, {}


class Batched:
    """`program`, which has been traced, for `width` agents."""

    def __init__(self, program: Program[..., Any], width: int) -> None:
        graph, inputs = program.traced
        self.program, self.signature = program, signature(inputs)
        self.inputs = [x.expand(width, *x.shape).clone() for x in inputs]

        def batched(*tensors: Tensor) -> list[Tensor]:
            return [result.contiguous() for result in torch.vmap(graph)(*tensors)]

        with program.or_eager("cannot be batched"):
            traced = torch_private.trace(batched, self.inputs, None)
            self.graph = rewrites.simplified(traced)
        self.release()

    def release(self) -> None:
        self.run: cache.Library = lambda tensors: self.graph(*tensors)
        self.program.release()

    def compile(self) -> None:
        with self.program.or_eager("failed to compile"):
            self.run = cache.library(f"{self.program.name}-together", self.graph, self.inputs)

    def takes(self, arguments: tuple[Any, ...]) -> list[Tensor] | None:
        """The tensors of one agent's call, if they have the shapes that were traced."""
        tensors = leaves(arguments)
        return tensors if self.program.shapes(arguments, tensors) == self.signature else None

    def __call__(self, like: Any, calls: list[list[Tensor]], stacks: Stacks) -> list[Any]:
        """The result of each of `width` calls. `like` is the arguments of one of them."""
        stacked = [stacks.stacked(column) for column in zip(*calls, strict=True)]
        with torch.no_grad():
            results = self.program.execute(self.run, like, stacked, time_axis=1)
        rows = zip(*map(stacks.rows, results), strict=True)
        return [rebuild(self.program.result, iter(row)) for row in rows]
