"""Writing a command's files into a folder, without harming what else is there.

The page ends with the hash of every file that was written with it. Only a file that still has
that hash is ever replaced or removed.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from lirpg.errors import UsageError, writing
from lirpg.reports.page import signature

INDEX = "index.html"
_ENTRY = re.compile(rb"<!-- sha256 ([0-9a-f]{64}) (\w+\.\w+) -->\n")
# Pages of version 0.1.0 list no files, but each of their sections came with these.
_BY_HEADING = {
    "Learning curves": "curves.png curves.pdf runs.csv",
    "Final scores": "scores.png scores.pdf results.csv results.md results.tex",
    "Probability of improvement": "improvement.png improvement.pdf improvement.md improvement.tex",
    "Across tasks": "aggregate.png aggregate.pdf aggregate.md aggregate.tex",
    "Along an episode": "episode.png episode.pdf episode.csv",
    "What it depends on": "sensitivity.png sensitivity.pdf sensitivity.csv",
    "Over training": "drift.png drift.pdf drift.csv",
    "Over the states": "heatmap.png heatmap.pdf",
}


class OutputFolder:
    """Checked when it is made, so that a bad --out is refused before the work is done."""

    def __init__(self, path: Path, command: str, names: Iterable[str] = ()) -> None:
        self.path, self.command = path, command
        with writing(path, "Choose another --out."):
            nearest = next(p for p in [path, *path.absolute().parents] if p.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise UsageError(f"--out: {nearest} is not a folder that can be written to.")
            self._refuse_to_replace(dict.fromkeys([INDEX, *names], b""), self._ours())

    def write(self, files: Mapping[str, str | bytes]) -> Path:
        """Replace the earlier output, once all of the new one is on the disk."""
        new = {name: c.encode() if isinstance(c, str) else c for name, c in files.items()}
        listing = "".join(f"<!-- sha256 {_hash(data)} {name} -->\n" for name, data in new.items())
        new[INDEX] = new.pop(INDEX) + listing.encode()  # last, since it vouches for the rest
        with writing(self.path):
            ours = self._ours()
            self._refuse_to_replace(new, ours)
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=self.path) as draft:
                for name, data in new.items():
                    Path(draft, name).write_bytes(data)
                for name in new:
                    Path(draft, name).replace(self.path / name)
            for name in ours - new.keys():  # a figure that no longer applies must not stay behind
                (self.path / name).unlink()
        return self.path / INDEX

    def _refuse_to_replace(self, new: Mapping[str, bytes], ours: set[str]) -> None:
        for name, data in new.items():
            if name not in ours and os.path.lexists(self.path / name) and self._read(name) != data:
                raise UsageError(
                    f"{self.path / name} exists, and is not as `lirpg {self.command}` wrote it. "
                    "Choose another --out, or move that file."
                )

    def _ours(self) -> set[str]:
        page = self._read(INDEX) or b""
        if signature(self.command).encode() not in page[:1000]:
            return set()
        if not (listed := {name.decode(): hash.decode() for hash, name in _ENTRY.findall(page)}):
            names = [n for h, n in _BY_HEADING.items() if f"<h2>{h}</h2>".encode() in page]
            return {INDEX, *(n for n in " ".join(names).split() if (self.path / n).is_file())}
        contents = {name: self._read(name) for name in listed} | {INDEX: _ENTRY.sub(b"", page)}
        return {name for name, data in contents.items() if data and _hash(data) == listed.get(name)}

    def _read(self, name: str) -> bytes | None:
        return (self.path / name).read_bytes() if (self.path / name).is_file() else None


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
