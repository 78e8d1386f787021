"""One metric of one run, as the run logs it."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from lirpg.runs.folder import RunFolder


def finite(value: Any) -> float | None:
    return value if isinstance(value, int | float) and math.isfinite(value) else None


class History:
    """Each call reads only what is new, since a running sweep asks again and again."""

    def __init__(self, run: Path, metric: str) -> None:
        self._path, self._metric = RunFolder(run).metrics, metric
        self._offset = 0
        self._values: dict[int, float] = {}  # by step, because a resumed run logs some again
        self.names: set[str] = set()  # of all the metrics seen

    def add(self, row: dict[str, Any]) -> None:
        self.names.update(row)
        if (value := finite(row.get(self._metric))) is not None:
            self._values[row["step"]] = value

    def values(self, enough: float = math.inf) -> list[float]:
        if len(self._values) < enough:
            with suppress(OSError), self._path.open("rb") as file:
                file.seek(max(self._offset - 1, 0))
                if file.read(1) != b"\n":  # a resume has cut the file back to its checkpoint
                    self._offset = file.seek(0)
                for line in file:
                    if len(self._values) >= enough or not line.endswith(b"\n"):
                        break
                    self._offset += len(line)
                    with suppress(ValueError, LookupError, TypeError, AttributeError):
                        self.add(json.loads(line))
        return list(self._values.values())
