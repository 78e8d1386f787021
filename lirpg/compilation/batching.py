"""One program for many agents.

A traced update is a flat graph, with its backward passes already written out. So `vmap` can batch
it whole, which it cannot do for code that calls autograd. Each agent is then clipped, normalised
and stepped alone, because the graph knows of only one.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx import GraphModule

from lirpg.compilation import cache, rewrites, torch_private
from lirpg.compilation.program import Program, built
from lirpg.compilation.trees import leaves, rebuild, signature

Column = Sequence[Tensor]  # one tensor for each agent
# Beyond these sizes a value no longer stays in a CPU's cache, and its memory goes back to the
# system after every call. Eager code has more overhead to share, so it gains from larger groups.
_COMPILED_BYTES, _EAGER_BYTES = 300_000, 2_500_000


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


def _group(graph: GraphModule, count: int, room: float) -> int:
    """The size of the fewest equal groups, of `count` agents, in which no value is above `room`."""
    made = [
        node.meta.get("val")
        for node in graph.graph.nodes
        if node.op == "call_function" and not getattr(node.target, "is_view", True)
    ]
    largest = max((value.nbytes for value in made if isinstance(value, Tensor)), default=1)
    return math.ceil(count / math.ceil(count / max(1, min(count, room // max(largest, 1)))))


class Batched:
    """`program`, which has been traced, for `count` agents. It serves them group by group."""

    def __init__(self, program: Program[..., Any], count: int, to_compile: bool) -> None:
        self.single, self._example = program.traced
        self.program, self.count, self.signature = program, count, signature(self._example)
        self._arrange(to_compile)
        if not (to_compile and self.package.exists()):
            self.graph()  # so that what cannot be batched is known now

    def _arrange(self, to_compile: bool) -> None:
        program, count, inputs = self.program, self.count, self._example
        room = (_COMPILED_BYTES if to_compile else _EAGER_BYTES) if inputs[0].is_cpu else 1e18
        self.width = _group(self.single, count, room)
        self.inputs = [x.expand(self.width, *x.shape).clone() for x in inputs]
        self.package = cache.place(f"{program.name}-together", self.single, self.inputs)
        self._graph: GraphModule | None = None
        self.run: cache.Library = lambda tensors: self.graph()(*tensors)

    def graph(self) -> GraphModule:
        def batched(*tensors: Tensor) -> list[Tensor]:
            return [result.contiguous() for result in torch.vmap(self.single)(*tensors)]

        if self._graph is None:
            with self.program.or_eager("cannot be batched"):
                self._graph = rewrites.simplified(torch_private.trace(batched, self.inputs))
        return self._graph

    def release(self) -> None:
        """The groups set the rounding, so they must be those that an eager resume will have."""
        self._arrange(to_compile=False)
        self.program.release()

    def compile(self) -> None:
        with self.program.or_eager("failed to compile"):
            self.run = built(self.package, self.graph, self.inputs)

    def takes(self, arguments: tuple[Any, ...]) -> list[Tensor] | None:
        """The tensors of one agent's call, if they have the shapes that were traced."""
        tensors = leaves(arguments)
        return tensors if self.program.shapes(arguments, tensors) == self.signature else None

    def __call__(self, like: Any, calls: list[list[Tensor]], stacks: Stacks) -> list[Any]:
        """The result of each call. `like` is the arguments of one of them."""
        stacked = [stacks.stacked(column) for column in zip(*calls, strict=True)]
        with torch.no_grad():
            results = self._by_group(like, stacked)
        rows = zip(*map(stacks.rows, results), strict=True)
        return [rebuild(self.program.result, iter(row)) for row in rows]

    def _by_group(self, like: Any, stacked: list[Tensor]) -> list[Tensor]:
        count, spare = len(stacked[0]), -len(stacked[0]) % self.width
        if spare:
            stacked = [torch.cat([x, x[:spare]]) for x in stacked]
        groups = zip(
            *(x.split_with_sizes([self.width] * (len(x) // self.width)) for x in stacked),
            strict=True,
        )
        made = [self.program.execute(self.run, like, list(each), time_axis=1) for each in groups]
        if len(made) == 1:
            return made[0]
        return [torch.cat(parts)[:count] for parts in zip(*made, strict=True)]


class Joined:
    """A program of NumPy arrays, in which each place along the last axis is independent."""

    def __init__(self, program: Program[..., Any]) -> None:
        self.program = program

    def takes(self, arguments: tuple[Any, ...]) -> list[Any]:
        return list(arguments)

    def __call__(self, like: Any, calls: list[list[Any]], stacks: Stacks) -> list[Any]:
        joined = (np.concatenate(column, -1) for column in zip(*calls, strict=True))
        apart = (x.reshape(*x.shape[:-1], len(calls), -1) for x in self.program.eagerly(*joined))
        return list(zip(*(x.swapaxes(0, -2) for x in apart), strict=True))
