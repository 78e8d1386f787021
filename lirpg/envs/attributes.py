"""The attributes of a user's environment, as data that can be compared and put back."""

import copy
import pickle
import random
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from enum import Enum
from functools import cache
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch

from lirpg.plain import generator_at, legacy_generator_at

LIMIT = 100_000  # bytes of one attribute, which is copied before every reset
_DEPTH = 3
_ATOMS = frozenset({type(None), bool, int, float, str})
_EXACT = frozenset({deque, np.random.RandomState, random.Random})
_DATA = (dict, list, tuple, set, Enum, np.ndarray, np.generic, torch.Tensor, *_EXACT)
_DATA += (np.random.Generator,)
# Their episodes depend on nothing but the seed and the actions.
_SETTLED = re.compile(r"(gymnasium|ale_py|minatar|minigrid\.envs|lirpg)\.(?!.*(Normalize|TaskEnv))")
_REBUILDERS = re.compile(r"numpy|builtins|collections|random|lirpg")
# In another process, such a number names something else.
_is_handle = cache(re.compile(r"(.*_)?(pid|port|fd)s?").fullmatch)


def is_settled(layer: gym.Env) -> bool:
    return bool(_SETTLED.match(f"{type(layer).__module__}.{type(layer).__name__}"))


@cache
def _is_own(kind: Any, home: str) -> bool:
    """Whether it is of the environment's package or the user's project, and so no library's."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or sys.prefix
    installed = file.startswith((sys.prefix, sys.base_prefix)) or "-packages" in file
    near = kind is SimpleNamespace or kind.__module__.partition(".")[0] in (home, "__main__")
    return (near or not installed) and not issubclass(
        kind, gym.Space | gym.envs.registration.EnvSpec
    )


def places(owner: Any, home: str, skipped: set[int], path: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted path and the value of each piece of data, through the user's own objects."""
    for name, value in vars(owner).items():
        if type(value) in _ATOMS or isinstance(value, _DATA):
            if not _is_handle(name):
                yield path + name, value
        elif (
            id(value) not in skipped
            and path.count(".") < _DEPTH
            and _is_own(value.__class__, home)
            and hasattr(value, "__dict__")
        ):
            yield from places(value, home, skipped, f"{path}{name}.")


class Frozen(NamedTuple):
    checksum: int
    data: bytes | None  # a pickle that never leaves this process; None unless small and plain


class _Freezer(pickle.Pickler):
    """It is its own file, so that a large array is summed without being copied."""

    def __init__(self) -> None:
        self.checksum, self.size, self.plain = 0, 0, True
        self.parts: list[bytes] = []
        super().__init__(self, protocol=5)
        self.fast = True  # equal values then give equal bytes, however they are shared

    def write(self, data: Any) -> None:
        view = pickle.PickleBuffer(data).raw()
        self.checksum, self.size = zlib.crc32(view, self.checksum), self.size + view.nbytes
        if self.size <= LIMIT:
            self.parts.append(bytes(view))

    def reducer_override(self, value: Any) -> Any:
        """Called for all but Python's own numbers and containers."""
        kind: Any = type(value)
        if kind is np.random.Generator:
            return generator_at, (value.bit_generator.state,)
        if kind is torch.Tensor and not (value.requires_grad or value.is_cuda):
            return _tensor, (value.numpy(),)
        if kind is np.random.RandomState:
            return legacy_generator_at, (value.get_state(legacy=False),)
        if kind is np.ndarray or kind in _EXACT or isinstance(value, np.generic | np.dtype):
            return NotImplemented
        if isinstance(value, type | FunctionType | BuiltinFunctionType) and _REBUILDERS.match(
            value.__module__ or ""
        ):
            return NotImplemented
        self.plain = False
        shown = dict(value) if isinstance(value, dict) else None
        if _is_own(kind, "") and not isinstance(value, gym.Env):
            shown = {k: v for k, v in getattr(value, "__dict__", {}).items() if "__" not in k}
        return tuple, ([kind.__name__, shown, tuple(value) if isinstance(value, tuple) else ()],)


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array)


def freeze(value: Any) -> Frozen:
    if type(value) in _ATOMS:
        data = pickle.dumps(value, 5)
        return Frozen(zlib.crc32(data), data if len(data) <= LIMIT else None)
    freezer = _Freezer()
    try:
        freezer.dump(dict(value) if isinstance(value, dict) else value)
    except Exception:  # a structure with a cycle, or one that will not be read
        return Frozen(0, None)
    kept = freezer.plain and freezer.size <= LIMIT
    if type(value) is set:  # the order of one that holds text differs from process to process
        freezer.checksum = zlib.crc32(repr(sorted(map(repr, value))).encode())
    return Frozen(freezer.checksum, b"".join(freezer.parts) if kept else None)


def assign(owner: Any, path: str, value: Any) -> None:
    """An object of a special kind stays one."""
    *way, name = path.split(".")
    for step in way:
        owner = getattr(owner, step, None)
    present = getattr(owner, name, None)
    if isinstance(present, dict) and isinstance(value, dict):
        if type(present) is not dict:  # a Counter or a defaultdict stays one
            value, items = copy.copy(present), value
            value.clear()
            for key, item in items.items():
                value[key] = item
    elif isinstance(present, np.ndarray) and isinstance(value, np.ndarray):
        whole = present.base if isinstance(present.base, np.ndarray) else present
        if whole.base is not None and present.flags.writeable and present.shape == value.shape:
            present[...], value = value, present  # a window on a simulator's memory
    elif isinstance(present, np.random.Generator) and isinstance(value, np.random.Generator):
        present.bit_generator.state, value = value.bit_generator.state, present
    if hasattr(owner, "__dict__"):
        vars(owner)[name] = value
