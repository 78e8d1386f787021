"""A function that can be traced and compiled, and the recording of the calls to compile for."""

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.fx import GraphModule

from lirpg.compilation import cache, rewrites, torch_private
from lirpg.compilation.cache import CannotCompile, NoCompiler
from lirpg.compilation.cuda_graphs import Replayed
from lirpg.compilation.trees import leaves, mapped, rebuild, signature
from lirpg.errors import UsageError, describe, notify

P = ParamSpec("P")
R = TypeVar("R")

# While this is set, it is called in place of every program, with the program and its arguments.
_interceptor: ContextVar[Callable[..., Any] | None] = ContextVar("interceptor", default=None)


def built(package: Path, graph: Callable[[], GraphModule], inputs: list[Tensor]) -> cache.Library:
    """The fastest form of a traced graph, for the device that its inputs are on."""
    return Replayed(graph(), inputs) if inputs[0].is_cuda else cache.library(package, graph, inputs)


class Program(Generic[P, R]):
    """A function whose arguments and results are tensors, nested in tuples and dicts.

    After `trace` and `compile`, calls with the example's shapes run the library.
    """

    def __init__(self, function: Callable[P, R], takes_arrays: bool = False) -> None:
        self.function, self.takes_arrays = function, takes_arrays
        self.name = function.__name__.strip("_")
        self._run: Any = None
        self._views: list[np.ndarray] = []

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if interceptor := _interceptor.get():
            return interceptor(self, args)
        if self._run is not None:
            inputs = leaves(args)
            # The library checks nothing: it would read a wrong shape as garbage.
            if self.shapes(args, inputs) == self._signature:
                return rebuild(self.result, iter(self.execute(self._run, args, inputs)))
        return self.eagerly(*args)

    def eagerly(self, *args: Any) -> R:
        return self.function(*args)  # type: ignore[call-arg]

    def rehearsed(self, args: Any) -> Any:
        """A result of the right kind, as cheaply as possible."""
        return self.eagerly(*args)

    def of_one_step(self, args: Any) -> Any:
        """What `function` gets, from the arguments of a call."""
        return args

    def shapes(self, args: Any, inputs: list[Tensor]) -> list[Any]:
        return signature(inputs)

    def execute(
        self, run: cache.Library, args: Any, inputs: list[Tensor], time_axis: int = 0
    ) -> list[Tensor]:
        """A call's results, given `function` in its flat form."""
        return run([tensor.contiguous() for tensor in inputs])

    def on_arrays(self, params: Tensor, *arrays: np.ndarray) -> np.ndarray | None:
        """The one result for NumPy arguments, or None unless a library on the CPU takes them.

        This is for acting, where making and checking tensors costs more than the network.
        """
        if self._run is None or not self._views:
            return None
        for view, array in zip(self._views, arrays, strict=True):
            if view.shape != array.shape:
                return None
            view[...] = array
        return self._run([params, *self._staged])[0].numpy()

    def trace(self, example: tuple[Any, ...]) -> None:
        example = self.of_one_step(example)
        inputs = [tensor.detach().contiguous().clone() for tensor in leaves(example)]
        with self.or_eager("cannot be traced"):
            self.traced = self._graph(example, inputs), inputs

    def compile(self) -> None:
        graph, inputs = self.traced
        del self.traced
        with self.or_eager("failed to compile"):
            self._run = built(cache.place(self.name, graph, inputs), lambda: graph, inputs)
        self._signature = signature(inputs)
        if self.takes_arrays and inputs[0].is_cpu:
            self._staged = inputs[1:]
            self._views = [tensor.numpy() for tensor in self._staged]

    def share(self, other: "Program[P, R]") -> None:
        """Use the library of the same function of another agent."""
        for name in ("_run", "_signature", "_staged", "_views", "result"):
            setattr(self, name, getattr(other, name, None))

    def release(self) -> None:
        self._run = None

    @contextmanager
    def or_eager(self, problem: str) -> Iterator[None]:
        try:
            yield
        except CannotCompile:
            raise
        except Exception as error:
            raise CannotCompile(f"{self.name} {problem} ({describe(error)})") from error

    def _graph(self, example: tuple[Any, ...], inputs: list[Tensor]) -> GraphModule:
        def flat(*tensors: Tensor) -> list[Tensor]:
            self.result = self.function(*rebuild(example, iter(tensors)))  # type: ignore[call-arg]
            return leaves(self.result)

        streams = _python_streams()
        graph = torch_private.trace(flat, inputs)
        if _python_streams() != streams:
            raise CannotCompile(f"{self.name} draws random numbers outside torch")
        for node in graph.graph.nodes:
            tags = getattr(node.target, "tags", ())
            if torch.Tag.nondeterministic_seeded in tags and "attention" not in str(node.target):
                raise CannotCompile(f"{self.name} draws random numbers ({node.target})")
            if torch_private.reads_a_value(node):
                raise CannotCompile(f"{self.name} reads a tensor's value in Python")
        return rewrites.simplified(graph)


class Scan(Program[..., Any]):
    """Loops `function(constants, carry, x) -> (carry, y)` over the rows of x.

    It returns the last carry, and the y stacked, or with `mean` their mean. Only one step is
    traced, so a long loop takes no longer to compile than a short one.
    """

    def __init__(self, function: Callable[..., Any], mean: bool = False) -> None:
        super().__init__(function)
        self.mean = mean

    def _joined(self, rows: Sequence[Tensor], time_axis: int = 0) -> Tensor:
        if self.mean:
            return torch.stack(list(rows)).mean(0) if len(rows) > 1 else rows[0]
        return torch.stack(list(rows), time_axis)

    def eagerly(self, *args: Any) -> Any:
        (constants, carry, xs), ys = args, []
        for x in zip(*leaves(xs), strict=True):
            carry, y = self.function(constants, carry, rebuild(xs, iter(x)))
            ys.append(leaves(y))
        return carry, rebuild(y, map(self._joined, zip(*ys, strict=True)))

    def rehearsed(self, args: Any) -> Any:
        return self.eagerly(*args[:2], mapped(lambda x: x[:1], args[2]))

    def of_one_step(self, args: Any) -> Any:
        return *args[:2], mapped(lambda x: x[0], args[2])

    def shapes(self, args: Any, inputs: list[Tensor]) -> list[Any]:
        count = len(leaves(args[2]))
        return signature(inputs[:-count]) + [(x.shape[1:], x.dtype) for x in inputs[-count:]]

    def execute(
        self, run: cache.Library, args: Any, inputs: list[Tensor], time_axis: int = 0
    ) -> list[Tensor]:
        (carried, xs), ys = (len(leaves(part)) for part in args[1:]), []
        fixed = [tensor.contiguous() for tensor in inputs[:-xs]]
        constants, carry = fixed[:-carried], fixed[-carried:]
        for x in zip(*(x.movedim(time_axis, 0).contiguous() for x in inputs[-xs:]), strict=True):
            results = run([*constants, *carry, *x])
            # A result keeps the layout that the compiler chose, and an argument may not.
            carry = [tensor.contiguous() for tensor in results[:carried]]
            ys.append(results[carried:])
        return carry + [self._joined(y, time_axis) for y in zip(*ys, strict=True)]


Example = tuple[Program[..., Any], tuple[Any, ...]]


def _python_streams() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


@contextmanager
def intercepted(interceptor: Callable[..., Any] | None) -> Iterator[None]:
    token = _interceptor.set(interceptor)
    try:
        yield
    finally:
        _interceptor.reset(token)


@contextmanager
def recording() -> Iterator[list[Example]]:
    """A list of each program that is called inside, with its first arguments.

    Later calls of the same shapes get the first result again, so a whole update is quick, and
    its numbers mean nothing.
    """
    examples: list[Example] = []
    results: dict[Any, Any] = {}

    def record(program: Program[..., Any], args: tuple[Any, ...]) -> Any:
        key = program, *signature(leaves(args))
        if key not in results:
            with intercepted(None):  # a program inside another is a part of that one's graph
                results[key] = program.rehearsed(args)
            if all(program is not known for known, _ in examples):
                examples.append((program, args))
        return results[key]

    with intercepted(record):
        yield examples


def compile_all(examples: list[Example], insist: bool) -> bool:
    """All or none, so that one flag in the summary says which arithmetic a run used."""
    try:
        for program, arguments in examples:
            program.trace(arguments)
        for program, _ in examples:
            program.compile()
    except CannotCompile as reason:
        if insist and isinstance(reason, NoCompiler):
            raise UsageError(f"compile=true, but {reason}. Or set compile=false.") from None
        for program, _ in examples:
            program.release()
        notify(f"running eagerly, which is slower: {reason}")
        return False
    return True
