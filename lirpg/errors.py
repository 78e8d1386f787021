"""The errors that a user is meant to read, and the one way to tell them something in passing."""

import difflib
import importlib
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

from lirpg.streams import Forgiving


def signals_named(*names: str) -> tuple[signal.Signals, ...]:
    """Those that this platform has. Windows has few."""
    return tuple(getattr(signal, f"SIG{name}") for name in names if hasattr(signal, f"SIG{name}"))


# How a keyboard, a terminal that closes and the common schedulers tell a process to stop.
STOP_SIGNALS = signals_named("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "XCPU")
# What reading a file may raise, if it is missing or holds something unexpected.
UNREADABLE = (OSError, ValueError, TypeError, LookupError, ArithmeticError, RecursionError)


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


def _print(message: str) -> None:
    print(f"lirpg: {message}", file=Forgiving(sys.stderr), flush=True)


_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=_print)


def notify(message: str) -> None:
    """Say one line on standard error, if it can still be written."""
    _listener.get()(message)


@contextmanager
def _heard_by(listener: Callable[[str], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def said_once(*hidden: str) -> Iterator[None]:
    """For many runs at a time. No notice is repeated, and none that starts with `hidden` shows."""
    say, said = _listener.get(), set[str]()

    def first_time(message: str) -> None:
        if message not in said and not message.startswith(hidden):
            said.add(message)
            say(message)

    with _heard_by(first_time):
        yield


@contextmanager
def withheld() -> Iterator[list[str]]:
    """A list that gets the notices, none of which shows."""
    notices: list[str] = []
    with _heard_by(notices.append):
        yield notices


def printable(value: object) -> str:
    """On one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def describe(error: BaseException) -> str:
    """Someone else's exception, on one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0]}" if lines else type(error).__name__


@contextmanager
def reading(path: object, fix: str = "") -> Iterator[None]:
    """Turn whatever is wrong with a file into one line."""
    try:
        yield
    except UsageError:
        raise
    except UNREADABLE as error:
        raise UsageError(f"cannot read {path} ({describe(error)}). {fix}".strip()) from error


@contextmanager
def writing(path: object, fix: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write to {path} ({error.strerror}). {fix}".strip()) from error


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
