"""Pure functions of tensors, run as written or as machine code.

`torch.compile` cannot differentiate twice. So `make_fx` records a function, both backward passes
included, as one flat graph, and AOTInductor turns that into a library, which is kept on disk.
"""

import hashlib
import logging
import os
import pickle
import platform
import random
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import filelock
import numpy as np
import torch
from torch import Tensor

from lirpg import rewrites
from lirpg.errors import describe, notify

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS: dict[str, Any] = {"cpp.use_decompose_tanh": True}


class CannotCompile(Exception):
    """Its message is the reason."""


class NoCompiler(CannotCompile):
    pass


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
        if self._run is not None:
            inputs = leaves(args)
            # The library checks nothing: it would read a wrong shape as garbage.
            if _signature(inputs) == self._signature:
                outputs = self._run([tensor.contiguous() for tensor in inputs])
                return _rebuild(self._result, iter(outputs))
        return self.function(*args, **kwargs)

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
        inputs = [tensor.detach().contiguous().clone() for tensor in leaves(example)]
        self._traced = self._graph(example, inputs), inputs

    def compile(self) -> None:
        graph, inputs = self._traced
        del self._traced
        package = cache_folder() / f"{self.name}-{_digest(graph, inputs)}.pt2"
        try:
            package.parent.mkdir(parents=True, exist_ok=True)
            # The workers of a sweep wait here while the first one compiles.
            with filelock.FileLock(package.with_suffix(".lock")):
                self._run = _load(package) or _load(_build(graph, inputs, package), strict=True)
        except CannotCompile:
            raise
        except Exception as error:
            raise CannotCompile(f"compiling {self.name} failed ({describe(error)})") from error
        self._signature = _signature(inputs)
        if self.takes_arrays and inputs[0].is_cpu:
            self._staged = inputs[1:]
            self._views = [tensor.numpy() for tensor in self._staged]

    def release(self) -> None:
        self._run = None

    def _graph(self, example: tuple[Any, ...], inputs: list[Tensor]) -> torch.fx.GraphModule:
        from torch.fx.experimental.proxy_tensor import make_fx

        def flat(*tensors: Tensor) -> list[Tensor]:
            self._result = self.function(*_rebuild(example, iter(tensors)))  # type: ignore[call-arg]
            return leaves(self._result)

        streams = _python_streams()
        try:
            # On fake tensors, code that reads a value fails. On real ones it would freeze it in.
            with _quiet():
                table = rewrites.DECOMPOSITIONS if inputs[0].is_cpu else None
                graph = make_fx(flat, table, "fake", _allow_non_fake_inputs=True)(*inputs)
        except Exception as error:
            raise CannotCompile(f"{self.name} cannot be traced ({describe(error)})") from error
        if _python_streams() != streams:
            raise CannotCompile(f"{self.name} draws random numbers outside torch")
        for node in graph.graph.nodes:
            tags = getattr(node.target, "tags", ())
            if torch.Tag.nondeterministic_seeded in tags and "attention" not in str(node.target):
                raise CannotCompile(f"{self.name} draws random numbers ({node.target})")
            if node.target is torch.ops.aten._local_scalar_dense.default:
                raise CannotCompile(f"{self.name} reads a tensor's value in Python")
        return rewrites.simplified(graph)


def _python_streams() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def leaves(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    for item in tree.values() if type(tree) is dict else tree:
        if isinstance(item, Tensor):
            found.append(item)
        elif item is not None:
            found += leaves(item)
    return found


def _rebuild(like: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(like, Tensor):
        return next(tensors)
    if like is None:
        return None
    if type(like) is dict:
        return {key: _rebuild(item, tensors) for key, item in like.items()}
    items = [_rebuild(item, tensors) for item in like]
    return like._make(items) if hasattr(like, "_make") else tuple(items)


def _signature(inputs: list[Tensor]) -> list[Any]:
    return [(tensor.shape, tensor.dtype) for tensor in inputs]


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LIRPG_CACHE_DIR") or shared / "lirpg")


def _processor() -> str:
    """The library uses every instruction that this CPU has, and a cluster may mix CPUs."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return f"{platform.machine()} {platform.libc_ver()} {flags}"


def _digest(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> str:
    facts = graph.code, _signature(inputs), inputs[0].device, torch.get_num_threads(), _OPTIONS
    digest = hashlib.sha256(repr((facts, torch.__version__, _processor())).encode())
    for node in graph.graph.find_nodes(op="get_attr"):
        constant = getattr(graph, node.target).detach().cpu()
        digest.update(repr(_signature([constant])).encode())
        digest.update(constant.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()[:32]


def _load(package: Path, strict: bool = False) -> Any:
    if not package.exists():
        return None
    try:
        loader = torch._C._aoti.AOTIModelPackageLoader(str(package), "model", True, 1, -1)
    except RuntimeError:
        if strict:
            raise
        return None  # a damaged file is built again
    return loader.boxed_run


def _build(graph: torch.fx.GraphModule, inputs: list[Tensor], package: Path) -> Path:
    compiler = os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")
    if not shutil.which(compiler):
        raise NoCompiler(f"there is no C++ compiler ({compiler}). Install one, or set CXX")
    notify(f"compiling {package.name.partition('-')[0]}; later runs will find it in the cache")
    from torch._inductor import aoti_compile_and_package

    with tempfile.TemporaryDirectory(dir=package.parent) as scratch, _quiet(), torch.no_grad():
        exported = torch.export.export(graph, tuple(inputs), strict=False)
        path = os.path.join(scratch, "model.pt2")
        aoti_compile_and_package(exported, package_path=path, inductor_configs=dict(_OPTIONS))
        os.replace(path, package)
    return package


@contextmanager
def _quiet() -> Iterator[None]:
    """torch logs a traceback for each failure, and we give the reason in one line."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
