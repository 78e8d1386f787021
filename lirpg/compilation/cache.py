"""Compiled libraries on disk, each named by all that its machine code depends on."""

import hashlib
import os
import platform
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock
import torch
from torch import Tensor
from torch.fx import GraphModule

from lirpg.compilation import kernels, torch_private
from lirpg.errors import notify
from lirpg.trees import signature

Library = Callable[[list[Tensor]], list[Tensor]]
# These have their say in a library after its key is made.
_SHAPING = "batching.py", "kernels.py", "rewrites.py", "small_product.cpp"


class CannotCompile(Exception):
    """Its message is the reason."""


class NoCompiler(CannotCompile):
    pass


def folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LIRPG_CACHE_DIR") or shared / "lirpg")


def place(name: str, graph: GraphModule, inputs: list[Tensor]) -> Path:
    return folder() / f"{name}-{digest(graph, inputs)}.pt2"


def library(package: Path, graph: Callable[[], GraphModule], inputs: list[Tensor]) -> Library:
    """The graph is asked for only if the package has to be built."""
    package.parent.mkdir(parents=True, exist_ok=True)
    # The workers of a sweep wait here while the first one compiles.
    with filelock.FileLock(package.with_suffix(".lock")):
        # torch checks nothing that it unpacks, and damaged machine code would kill the process.
        seal = package.with_suffix(".sha256")
        with suppress(OSError, RuntimeError):
            if seal.read_bytes() == _checksum(package):
                return torch_private.load(package)
        _build(graph(), inputs, package)
        seal.write_bytes(_checksum(package))
        return torch_private.load(package)


def _checksum(package: Path) -> bytes:
    return f"{hashlib.sha256(package.read_bytes()).hexdigest()}  {package.name}\n".encode()


def _build(graph: GraphModule, inputs: list[Tensor], package: Path) -> None:
    compiler = os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")
    if not shutil.which(compiler):
        raise NoCompiler(f"there is no C++ compiler ({compiler}). Install one, or set CXX")
    notify(f"compiling {package.name.rpartition('-')[0]}; later runs will find it in the cache")
    module = kernels.Faster(graph) if inputs[0].is_cpu and kernels.suit(graph) else graph
    with tempfile.TemporaryDirectory(dir=package.parent) as scratch:
        torch_private.build(module, inputs, Path(scratch, "model.pt2"), kernels.SOURCES)
        os.replace(Path(scratch, "model.pt2"), package)


def _hardware(device: torch.device) -> str:
    """The library uses every instruction that it may, and a cluster can mix CPUs and GPUs."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else ""
    allowed = torch.backends.cpu.get_cpu_capability()
    return f"{platform.machine()} {platform.libc_ver()} {flags} {allowed} {device} {gpu}"


def digest(graph: GraphModule, inputs: list[Tensor]) -> str:
    facts = graph.code, signature(inputs), torch.get_num_threads(), torch_private.OPTIONS
    found = hashlib.sha256(repr((facts, torch.__version__, _hardware(inputs[0].device))).encode())
    for name in _SHAPING:
        found.update(Path(__file__).with_name(name).read_bytes())
    for node in graph.graph.find_nodes(op="get_attr"):
        constant = getattr(graph, node.target).detach().cpu()
        found.update(repr(signature([constant])).encode())
        found.update(constant.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes())
    return found.hexdigest()[:32]
