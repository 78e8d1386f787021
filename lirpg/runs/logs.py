"""episodes.csv and metrics.jsonl. Each line goes to the system as soon as it is known."""

import json
import os
from collections import deque
from statistics import fmean
from typing import Any

from lirpg.errors import UsageError
from lirpg.runs.folder import RunFolder


class Logs:
    def __init__(self, folder: RunFolder, saved: dict[str, Any] | None) -> None:
        """Lines past the checkpoint are dropped, because the resumed run writes them again."""
        paths, sizes = (folder.episodes, folder.metrics), saved["sizes"] if saved else (0, 0)
        for path, size in zip(paths, sizes, strict=True):
            if size and not (path.exists() and path.stat().st_size >= size):
                raise UsageError(
                    f"{path} is shorter than when the checkpoint was saved. Restore it from a copy."
                )
        self._files = [path.open("ab", buffering=0) for path in paths]
        for file, size in zip(self._files, sizes, strict=True):
            file.truncate(size)
        self.returns: deque[float] = deque(saved["returns"] if saved else (), maxlen=100)
        self.lengths: deque[int] = deque(saved["lengths"] if saved else (), maxlen=100)
        self.count: int = saved["count"] if saved else 0
        if not saved:
            self._append(0, "step,return,length\n")

    def _append(self, which: int, text: str) -> None:
        data = text.encode()
        while data:  # a disk that is nearly full takes part of a write, and refuses the next
            data = data[self._files[which].write(data) :]

    def add_episodes(self, episodes: list[tuple[int, float, int]]) -> None:
        self._append(0, "".join(f"{step},{total!r},{length}\n" for step, total, length in episodes))
        self.returns.extend(total for _, total, _ in episodes)
        self.lengths.extend(length for _, _, length in episodes)
        self.count += len(episodes)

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
            "returns": list(self.returns),
            "lengths": list(self.lengths),
            "count": self.count,
        }

    def close(self) -> None:
        for file in self._files:
            file.close()
