"""The user's code inside an update, whose Python state a trace would freeze."""

import itertools
import random
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from lirpg.compilation import Example
from lirpg.config.references import resolve
from lirpg.engine.building import rehearse
from lirpg.engine.iteration import TrainState
from lirpg.errors import notify
from lirpg.learners.lives import Lives
from lirpg.runs.identity import references

_LIBRARIES = {"lirpg", "torch", "numpy", "gymnasium", *sys.stdlib_module_names}
_FUNCTIONS = "policy_loss", "outer_loss", "penalty"
# What torch keeps in a module, and swaps when it calls it with other weights.
_TORCHS = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs", "_unsaved"} - {"_buffers"}

State = dict[str, Any]


def _is_own(owner: Any) -> bool:
    """For a class or a function."""
    return str(owner.__module__).partition(".")[0] not in _LIBRARIES


def modules(trained: TrainState, member: int) -> dict[str, nn.Module]:
    """Those that an update calls."""
    found = {name: model.networks[member].module for name, model in trained.models.items()}
    return found | (
        {"agents": trained.learner.network.module} if isinstance(trained.learner, Lives) else {}
    )


def parts(trained: TrainState, member: int) -> list[Any]:
    """The user's modules and functions among them."""
    named = [(key, name) for key, name in references(trained.config) if key.endswith(_FUNCTIONS)]
    inside = (part for module in modules(trained, member).values() for part in module.modules())
    return [resolve(name, key) for key, name in named] + [m for m in inside if _is_own(type(m))]


def involved(trained: TrainState) -> bool:
    """Whether any is: code that the config names, or a task that was registered under a name."""
    task = getattr(trained.collector.envs, "task", None)
    return any(references(trained.config)) or _is_own(type(task))


def state(roots: list[Any]) -> State:
    """By name, the plain values in their attributes, classes, closures and global variables."""
    found, seen = State(), dict[int, Any]()
    todo = deque((getattr(root, "__name__", type(root).__name__), root) for root in roots)
    while todo:
        name, value = todo.popleft()
        if (plain := _plain(value)) is not None:
            found[name] = found.get(name), plain  # two modules may be of one class
        elif id(value) not in seen:
            seen[id(value)] = value
            todo.extend((f"{name}.{key}", item) for key, item in _held(value))
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor) and not isinstance(value, nn.Parameter):
        value = value.detach().cpu().to_dense().double().numpy()
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes())
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, random.Random):
        return value.getstate()
    simple = int | float | complex | str | bytes | np.generic | itertools.count | None
    return repr(value) if isinstance(value, simple) else None


def _held(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list | tuple | deque | set):
        yield from enumerate(value)
    elif isinstance(value, partial):
        yield from enumerate((value.func, value.args, value.keywords))
    elif isinstance(value, FunctionType) and _is_own(value):
        code, names = value.__code__, value.__globals__
        yield from ((name, names[name]) for name in code.co_names if name in names)
        for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                yield name, cell.cell_contents
    elif isinstance(value, type):
        for owner in filter(_is_own, value.__mro__):
            yield from ((k, v) for k, v in vars(owner).items() if not k.startswith("__"))
    elif _is_own(type(value)) or isinstance(value, SimpleNamespace):
        yield from ((k, v) for k, v in getattr(value, "__dict__", {}).items() if k not in _TORCHS)
        yield "__class__", type(value)


def changed(before: State, roots: list[Any]) -> str | None:
    """The name of a value that is no longer as it was."""
    now = state(roots)
    name = next((name for name in before | now if before.get(name) != now.get(name)), None)
    return name and name.replace("._buffers", "")


def rehearsed(spare: TrainState, resuming: bool = False) -> tuple[list[Example], str | None]:
    """As `rehearse`, and any reason why the user's code must never be traced."""
    roots, name = parts(spare, 0), None
    before = state(roots)

    def compare(*_: Any) -> None:
        nonlocal name
        name = name or changed(before, roots)

    with ExitStack() as hooks:  # a change may be undone by a later one
        for module in (root for root in roots if isinstance(root, nn.Module)):
            hooks.enter_context(module.register_forward_hook(compare))
        examples = rehearse(spare)
    compare()
    if name and resuming:
        notify(f"{name} changes in an update, so the resumed run may not be exact")
    return (
        examples,
        f"{name} changes in an update, and a trace would freeze it" if name else obstacle(spare),
    )


def obstacle(trained: TrainState) -> str | None:
    """A compiled update would go on using a term's buffers as they were when it was traced."""
    terms = trained.reward.components.values()
    return next(
        (f"{p.key} has both parameters and observe()" for p in terms if p.trained and p.observes),
        None,
    )
