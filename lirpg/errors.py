"""The errors that a user is meant to read, and the one way to tell them something in passing."""

import difflib
import importlib
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

from lirpg.streams import Forgiving

# How a keyboard, a terminal that closes and the common schedulers tell a process to stop.
STOP_SIGNALS = tuple(
    signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "XCPU")
)


class UsageError(ValueError):
    """Bad input, found before any work is done. The command line exits 2."""


class RunError(RuntimeError):
    """A run could not go on. Its last good checkpoint is kept. The command line exits 1."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run. The command line then ends by that signal.

    It is a KeyboardInterrupt so that `except Exception` in a loop over runs lets it through.
    """

    def __init__(self, message: str, signal_number: int = 2) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class Stopped(Exception):
    """A callback raises this to end a run early. It is saved as `stopped`, and can be resumed."""


_filter: ContextVar[tuple[set[str], tuple[str, ...]] | None] = ContextVar("filter", default=None)


@contextmanager
def said_once(*hidden: str) -> Iterator[None]:
    """For many runs at a time. No notice is repeated, and none that starts with `hidden` shows."""
    token = _filter.set((set(), hidden))
    try:
        yield
    finally:
        _filter.reset(token)


def notify(message: str) -> None:
    """Say one line on standard error, if it can still be written."""
    if filtering := _filter.get():
        said, hidden = filtering
        if message in said or message.startswith(hidden):
            return
        said.add(message)
    print(f"lirpg: {message}", file=Forgiving(sys.stderr), flush=True)


def describe(error: BaseException) -> str:
    """Someone else's exception, on one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0]}" if lines else type(error).__name__


def suggest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """' Did you mean X?' for the nearest known word, or nothing."""
    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return f" Did you mean {by_lower[nearest[0]]}?" if nearest else ""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs the '{extra}' extra ({describe(error)}). "
            f'In a clone of lirpg, run: pip install ".[{extra}]"'
        ) from error
