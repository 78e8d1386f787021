"""Signals to stop, held back until the run is at a point where it can be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lirpg.errors import STOP_SIGNALS, signals_named

# `timeout` and `uv run` pass on a Ctrl-C that we also get directly. That is not a second one.
_ECHO_SECONDS = 0.1
_FROM_KEYBOARD = signals_named("INT", "QUIT")


def _is_ours(number: int) -> bool:
    """`nohup` ignores SIGHUP, and a launcher may have its own use for SIGUSR1 or SIGUSR2."""
    if number in signals_named("USR1", "USR2"):
        return signal.getsignal(number) == signal.SIG_DFL
    return number in (signal.SIGINT, signal.SIGTERM) or signal.getsignal(number) != signal.SIG_IGN


@contextmanager
def deferred() -> Iterator[list[int]]:
    """A list that the signals are added to. A second Ctrl-C stops at once."""
    received: list[int] = []
    first = 0.0

    def handle(number: int, _: Any) -> None:
        nonlocal first
        if not received:
            first = time.monotonic()
        elif number in _FROM_KEYBOARD and time.monotonic() > first + _ECHO_SECONDS:
            raise KeyboardInterrupt
        received.append(number)

    in_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, handle) for n in STOP_SIGNALS if in_main and _is_ours(n)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
