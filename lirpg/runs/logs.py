"""episodes.csv and metrics.jsonl. Each line goes to the system as soon as it is known."""

import itertools
import json
import os
import zlib
from collections import deque
from collections.abc import Collection
from statistics import fmean
from typing import Any

from lirpg.errors import UsageError, notify
from lirpg.runs.folder import RunFolder, refusals

_HEADER = "step,return,length\n"


def check(folder: RunFolder, saved: dict[str, Any]) -> list[int]:
    """Refuse logs that do not begin with what the checkpoint saw. Returns their checksums."""
    sums = []
    for path, size in zip((folder.episodes, folder.metrics), saved["sizes"], strict=True):
        with refusals(path):
            data = path.read_bytes()[:size] if path.exists() else b""
        sums.append(zlib.crc32(data))
        if len(data) < size or sums != (saved["sums"] or sums)[: len(sums)]:
            problem = "is shorter than" if len(data) < size else "is not as it was"
            raise UsageError(
                f"{path} {problem} when the checkpoint was saved. Restore it from a copy."
            )
    return sums


def means(outcomes: Collection[dict[str, float]], prefix: str = "") -> dict[str, float]:
    """Of what some episodes' `info` gave. A key that one of them lacks counts as 0 there."""
    names = dict.fromkeys(name for outcome in outcomes for name in outcome)
    return {prefix + name: fmean([one.get(name, 0.0) for one in outcomes]) for name in names}


def _keep_aside(folder: RunFolder) -> None:
    """A run with no checkpoint starts again, and its logs may be all that is left of it."""
    empty = {folder.episodes: len(_HEADER), folder.metrics: 0}
    paths = [path for path, size in empty.items() if path.exists() and path.stat().st_size > size]
    for number in itertools.count(1):
        names = [path.with_suffix(f".old-{number}{path.suffix}") for path in paths]
        if not any(name.exists() for name in names):
            break
    for path, name in zip(paths, names, strict=True):
        path.rename(name)
    if names:
        notify(f"the earlier logs are kept as {' and '.join(name.name for name in names)}")


class Logs:
    def __init__(self, folder: RunFolder, saved: dict[str, Any] | None) -> None:
        """Lines past the checkpoint are dropped, because the resumed run writes them again."""
        paths, sizes = (folder.episodes, folder.metrics), saved["sizes"] if saved else (0, 0)
        self._sums = check(folder, saved) if saved else [0, 0]
        if not saved:
            _keep_aside(folder)
        self._files = [path.open("ab", buffering=0) for path in paths]
        for file, size in zip(self._files, sizes, strict=True):
            file.truncate(size)
        self.returns: deque[float] = deque(saved["returns"] if saved else (), maxlen=100)
        self.lengths: deque[int] = deque(saved["lengths"] if saved else (), maxlen=100)
        self.count: int = saved["count"] if saved else 0
        self.outcomes: deque[dict[str, float]] = deque(saved["outcomes"] if saved else (), 100)
        if not saved:
            self._append(0, _HEADER)

    def _append(self, which: int, text: str) -> None:
        data = text.encode()
        self._sums[which] = zlib.crc32(data, self._sums[which])
        while data:  # a disk that is nearly full takes part of a write, and refuses the next
            data = data[self._files[which].write(data) :]

    def add_episodes(self, episodes: list[tuple[int, float, int]]) -> None:
        self._append(0, "".join(f"{step},{total!r},{length}\n" for step, total, length in episodes))
        self.count += len(episodes)

    def score(self, episodes: list[tuple[float, int, dict[str, float]]]) -> None:
        """They count only once they have passed the collector's `Queue`."""
        for total, length, outcome in episodes[-100:]:
            self.returns.append(total)
            self.lengths.append(length)
            self.outcomes.append(outcome)

    def add_metrics(self, metrics: dict[str, float]) -> None:
        self._append(1, json.dumps(metrics) + "\n")

    @property
    def final_return(self) -> float | None:
        return fmean(self.returns) if self.returns else None

    def state_dict(self) -> dict[str, Any]:
        for file in self._files:  # a checkpoint must never be ahead of its logs
            os.fsync(file.fileno())
        return {
            "sizes": [os.fstat(file.fileno()).st_size for file in self._files],
            "sums": list(self._sums),
            "returns": list(self.returns),
            "lengths": list(self.lengths),
            "count": self.count,
            "outcomes": list(self.outcomes),
        }

    def close(self) -> None:
        for file in self._files:
            file.close()
