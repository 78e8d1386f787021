"""Collecting what is wrong with a sweep, so that one attempt tells all of it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from lirpg.errors import UsageError, suggest

MAX_LISTED = 20


class Faults:
    def __init__(self) -> None:
        self._found: dict[str, str] = {}  # each problem, and where it first arose

    def __len__(self) -> int:
        return len(self._found)

    def add(self, problem: str, place: str = "") -> None:
        self._found.setdefault(problem, f"{place}: " if place else "")

    @contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        """Note the block's UsageError, and go on after the block."""
        try:
            yield
        except UsageError as error:
            self.add(str(error), place)

    def unknown(self, keys: Iterable[object], known: Sequence[str], prefix: str = "") -> None:
        for key in keys:
            if key not in known:
                hint = suggest(str(key), known) or f" Remove it. Supported: {', '.join(known)}."
                self.add(f"{prefix}{key} is not supported.{hint}")

    def refuse(self, prefix: str = "") -> None:
        lines = [place + problem for problem, place in self._found.items()]
        if len(lines) > 1:
            rest = [f"and {len(lines) - MAX_LISTED} more"] * (len(lines) > MAX_LISTED)
            lines = [f"{len(lines)} faults:", *lines[:MAX_LISTED], *rest]
        if lines:
            raise UsageError(prefix + "\n  - ".join(lines))
