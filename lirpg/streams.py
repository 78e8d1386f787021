"""Standard streams whose failure costs only the text: a closed pipe, a lost terminal."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO


class Forgiving:
    """A stream that drops what it cannot write. Python gives None for one that began closed."""

    def __init__(self, stream: TextIO | None) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def _attempt(self, action: Callable[[TextIO], Any]) -> Any:
        if self.stream is None:
            return None
        try:
            return action(self.stream)
        except (BlockingIOError, ValueError):  # full for now, or closed by the caller
            return None
        except OSError:
            discard(self.stream)

    def write(self, text: str) -> int:
        self._attempt(lambda stream: stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(lambda stream: stream.flush())

    def isatty(self) -> bool:
        return bool(self._attempt(lambda stream: stream.isatty()))


def discard(stream: TextIO) -> None:
    """Send a broken stream nowhere, or else Python's last flush would fail the whole process."""
    with suppress(OSError, AttributeError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def occupy() -> None:
    """Fill any closed standard descriptor, so that no log of ours gets what C code prints."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


@contextmanager
def forgiving() -> Iterator[None]:
    """Inside this, no `print` can fail, be it ours, a callback's or an environment's."""
    occupy()
    out: Any = Forgiving(sys.stdout)
    err: Any = Forgiving(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        try:
            yield
        finally:
            out.flush()
