"""Writing a command's files into a folder, without harming what else is there."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from lirpg.errors import UsageError
from lirpg.reports.page import signature

INDEX = "index.html"


class OutputFolder:
    """Checked when it is made, so that a bad --out is refused before the work is done."""

    def __init__(self, path: Path, command: str, names: Collection[str]) -> None:
        self.path, self.names = path, [INDEX, *names]
        try:
            nearest = next(p for p in [path, *path.absolute().parents] if p.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise UsageError(f"--out: {nearest} is not a folder that can be written to.")
            in_the_way = [name for name in self.names if (path / name).exists()]
            ours = INDEX in in_the_way and signature(command).encode() in self._start_of_index()
        except OSError as error:
            raise UsageError(f"--out: cannot use {path}: {error.strerror}.") from error
        if in_the_way and not ours:
            raise UsageError(
                f"{path / in_the_way[0]} exists, and `lirpg {command}` did not write it. "
                "Choose another --out, or move that file."
            )

    def write(self, files: Mapping[str, str | bytes]) -> Path:
        """Replace the earlier output. A figure that no longer applies must not stay behind."""
        assert files.keys() <= set(self.names)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            for name in self.names:  # the page first, because it marks the rest as ours
                if (content := files.get(name)) is None:
                    (self.path / name).unlink(missing_ok=True)
                else:
                    data = content.encode() if isinstance(content, str) else content
                    (self.path / name).write_bytes(data)
        except OSError as error:
            raise UsageError(f"cannot write in {self.path}: {error.strerror}.") from error
        return self.path / INDEX

    def _start_of_index(self) -> bytes:
        with (self.path / INDEX).open("rb") as file:
            return file.read(1000)
