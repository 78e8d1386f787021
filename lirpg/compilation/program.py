"""A function that can be traced, batched and compiled, and the recording of calls to trace."""

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx import GraphModule

from lirpg.compilation import batching, cache, rewrites, torch_private
from lirpg.compilation.cache import CannotCompile, Library
from lirpg.compilation.cuda_graphs import Replayed
from lirpg.errors import describe
from lirpg.members import Members
from lirpg.trees import leaves, mapped, rebuild, signature

# While this is set, it is called in place of every program, with the program and its arguments.
_recorder: ContextVar[Callable[..., Any] | None] = ContextVar("recorder", default=None)


class Program:
    """Each member's function of tensors, which are nested in tuples and dicts.

    A function is written for one member. The program takes and gives a leading axis of them all.
    It calls each one's function in turn, until `prepare` has given it a faster form. An `optional`
    one is too small a share of the time to repay that, and is never prepared.
    """

    def __init__(
        self, members: Members, functions: Sequence[Callable[..., Any]], optional: bool = False
    ) -> None:
        self.members, self.functions, self.optional = members, functions, optional
        self.name = functions[0].__name__.strip("_")
        self._runs: list[Library] = []  # one for each group of members
        self._views: list[np.ndarray] = []
        members.programs[self.name] = self

    def __call__(self, *args: Any) -> Any:
        if recorder := _recorder.get():
            return recorder(self, args)
        if self._runs:
            inputs = leaves(args)
            # A library checks nothing: it would read a wrong shape as garbage.
            if self._shapes(args, inputs) == self._signature:
                return rebuild(self.result, iter(self._by_group(args, inputs)))
        return self.eagerly(*args)

    def eagerly(self, *args: Any) -> Any:
        def own(member: int) -> Any:
            return self._call(self.functions[member], mapped(itemgetter(member), args))

        return self.members.stacked(own)

    def _call(self, function: Callable[..., Any], args: Any) -> Any:
        return function(*args)

    def rehearsed(self, args: Any) -> Any:
        """A result of the right kind, as cheaply as possible."""
        return self.eagerly(*args)

    def _of_one_step(self, args: Any) -> Any:
        return args

    def _shapes(self, args: Any, inputs: list[Tensor]) -> list[Any]:
        return signature(inputs)

    def _execute(self, run: Library, args: Any, inputs: list[Tensor]) -> list[Tensor]:
        return run([tensor.contiguous() for tensor in inputs])

    def _by_group(self, args: Any, inputs: list[Tensor]) -> list[Tensor]:
        count, active, width = self.members.count, self.members.active, self._width
        if len(active) < (places := width * len(self._runs)):
            # A failed member's row may hold a NaN, which a task could use as an index.
            known = set(active)
            rows = torch.tensor([i if i in known else active[0] for i in range(places)])
            inputs = [x[rows] for x in inputs]
        if len(self._runs) == 1:
            return self._execute(self._runs[0], args, inputs)
        groups = list(zip(*(x.split(width) for x in inputs), strict=True))
        made = {
            group: self._execute(self._runs[group], args, list(groups[group]))
            for group in {member // width for member in active}
        }
        results = [made.get(group, made[active[0] // width]) for group in range(len(groups))]
        return [torch.cat(parts)[:count] for parts in zip(*results, strict=True)]

    def on_arrays(self, params: Tensor, *arrays: np.ndarray) -> np.ndarray | None:
        """The one result for NumPy arguments, or None unless one library on the CPU takes them.

        This is for acting, where making and checking tensors costs more than the network.
        """
        if not self._views:
            return None
        for view, array in zip(self._views, arrays, strict=True):
            if view.shape != array.shape:
                return None
            view[...] = array
        return self._runs[0]([params, *self._staged])[0].numpy()

    def trace(self, example: tuple[Any, ...], member: int) -> tuple[GraphModule, list[Tensor]]:
        """The graph of this member's function, and inputs for it, with a leading axis of 1."""
        example = self._of_one_step(example)
        inputs = [tensor[:1].detach().contiguous().clone() for tensor in leaves(example)]

        def flat(*tensors: Tensor) -> list[Tensor]:
            self.result = self.functions[member](*rebuild(example, (x[0] for x in tensors)))
            return [result[None] for result in leaves(self.result)]

        streams = _python_streams()
        with self._or_eager("cannot be traced"):
            graph = torch_private.trace(flat, inputs)
        if _python_streams() != streams:
            raise CannotCompile(f"{self.name} draws random numbers outside torch")
        for node in graph.graph.nodes:
            tags = getattr(node.target, "tags", ())
            if torch.Tag.nondeterministic_seeded in tags and "attention" not in str(node.target):
                raise CannotCompile(f"{self.name} draws random numbers ({node.target})")
            if torch_private.reads_a_value(node):
                raise CannotCompile(f"{self.name} reads a tensor's value in Python")
        return rewrites.simplified(graph), inputs

    def prepare(self, traces: Sequence[tuple[GraphModule, list[Tensor]]], compiled: bool) -> None:
        """From one trace that serves all the members, or from one for each."""
        (graph, inputs), count = traces[0], self.members.count
        self._signature = [((count, *x.shape[1:]), x.dtype) for x in inputs]
        self._width = 1
        if len(traces) < count:
            self._width = batching.group_size(graph, count, inputs[0].is_cpu, compiled)
        runs = [self._built(*trace, compiled) for trace in traces]
        self._runs = runs * (-(-count // self._width) // len(runs))
        if compiled and len(self._runs) == 1 and inputs[0].is_cpu:
            self._staged = [x.expand(count, *x.shape[1:]).clone() for x in inputs[1:]]
            self._views = [tensor.numpy() for tensor in self._staged]

    def _built(self, single: GraphModule, inputs: list[Tensor], compiled: bool) -> Library:
        inputs = [x.expand(self._width, *x.shape[1:]).clone() for x in inputs]

        def graph() -> GraphModule:
            with self._or_eager("cannot be batched"):
                return batching.batched(single, inputs) if self._width > 1 else single

        if not compiled:
            return partial(_without_gradients, graph())
        with self._or_eager("failed to compile"):
            if inputs[0].is_cuda:
                return Replayed(graph(), inputs)
            return cache.library(cache.place(self.name, single, inputs), graph, inputs)

    @property
    def prepared(self) -> bool:
        return bool(self._runs)

    def release(self) -> None:
        """Go back to calling each member's function."""
        self._runs, self._views = [], []

    @contextmanager
    def _or_eager(self, problem: str) -> Iterator[None]:
        try:
            yield
        except CannotCompile:
            raise
        except Exception as error:
            raise CannotCompile(f"{self.name} {problem} ({describe(error)})") from error


class Scan(Program):
    """Loops `function(constants, carry, x) -> (carry, y)` over the rows of a member's x.

    It returns the last carry, and the y stacked, or with `mean` their mean. Only one step is
    traced, so a long loop takes no longer to compile than a short one.
    """

    def __init__(
        self, members: Members, functions: Sequence[Callable[..., Any]], mean: bool = False
    ) -> None:
        super().__init__(members, functions)
        self.mean = mean

    def _joined(self, rows: Sequence[Tensor], axis: int = 0) -> Tensor:
        if self.mean:
            return torch.stack(list(rows)).mean(0) if len(rows) > 1 else rows[0]
        return torch.stack(list(rows), axis)

    def _call(self, function: Callable[..., Any], args: Any) -> Any:
        (constants, carry, xs), ys = args, []
        for x in zip(*leaves(xs), strict=True):
            carry, y = function(constants, carry, rebuild(xs, iter(x)))
            ys.append(leaves(y))
        return carry, rebuild(y, map(self._joined, zip(*ys, strict=True)))

    def rehearsed(self, args: Any) -> Any:
        carry, y = self.eagerly(*args[:2], mapped(lambda x: x[:, :1], args[2]))
        steps = leaves(args[2])[0].shape[1]
        return carry, y if self.mean else mapped(lambda x: x.repeat_interleave(steps, 1), y)

    def _of_one_step(self, args: Any) -> Any:
        return *args[:2], mapped(lambda x: x[:, 0], args[2])

    def _shapes(self, args: Any, inputs: list[Tensor]) -> list[Any]:
        count = len(leaves(args[2]))
        return signature(inputs[:-count] + [x[:, 0] for x in inputs[-count:]])

    def _execute(self, run: Library, args: Any, inputs: list[Tensor]) -> list[Tensor]:
        (carried, xs), ys = (len(leaves([part])) for part in args[1:]), []
        fixed = [tensor.contiguous() for tensor in inputs[:-xs]]
        constants, carry = fixed[:-carried], fixed[-carried:]
        for x in zip(*(x.transpose(0, 1).contiguous() for x in inputs[-xs:]), strict=True):
            results = run([*constants, *carry, *x])
            # A result keeps the layout that the compiler chose, and an argument may not.
            carry = [tensor.contiguous() for tensor in results[:carried]]
            ys.append(results[carried:])
        return carry + [self._joined(y, 1) for y in zip(*ys, strict=True)]


Example = tuple[Program, tuple[Any, ...]]


@torch.no_grad()
def _without_gradients(graph: GraphModule, tensors: list[Tensor]) -> list[Tensor]:
    return graph(*tensors)


def _python_streams() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


@contextmanager
def recording() -> Iterator[list[Example]]:
    """A list of each program that is called inside, with its first arguments.

    Later calls of the same shapes get the first result again, so a whole update is quick, and
    its numbers mean nothing.
    """
    examples: list[Example] = []
    results: dict[Any, Any] = {}

    def record(program: Program, args: tuple[Any, ...]) -> Any:
        key = program, *signature(leaves(args))
        if key not in results:
            results[key] = program.rehearsed(args)
            if all(program is not known for known, _ in examples):
                examples.append((program, args))
        return results[key]

    token = _recorder.set(record)
    try:
        yield examples
    finally:
        _recorder.reset(token)
