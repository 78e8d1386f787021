"""Finding the runs under some paths."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from lirpg.errors import UsageError
from lirpg.reports.compact import is_compact, read_compact
from lirpg.reports.records import Record, read_folder

_RUN_FILES = {"config.yaml", "summary.json", "episodes.csv"}


def find_runs(paths: Iterable[Path]) -> tuple[list[Record], list[str]]:
    """Each run once, and a warning for each damaged folder, which must not stop the others."""
    visited: set[Path] = set()
    places: list[Path] = []
    for path in paths:
        try:
            if not path.exists():
                raise UsageError(f"{path} does not exist. Name a folder of runs, or an export.")
            # Walked twice so that a path inside an earlier one does not count as empty.
            if path.is_dir() and next(_walk(path, set()), None) is None:
                raise UsageError(f"{path} holds no runs. Name a folder of runs, or an export.")
            places += _walk(path, visited) if path.is_dir() else [path]
        except OSError as error:
            raise UsageError(f"cannot read {error.filename}: {error.strerror}.") from error

    records: list[Record] = []
    damaged: list[str] = []
    configs: dict[bytes, dict] = {}
    for place in places:
        if not place.is_dir():
            records += read_compact(place)
            continue
        try:
            records.append(read_folder(place, configs))
        except UsageError as error:
            damaged.append(str(error))
    if not records:
        raise UsageError(f"no run could be read: {damaged[0] if damaged else 'the file is empty.'}")
    unique: dict[str, Record] = {}
    for record in records:
        unique.setdefault(record.fingerprint, record)
    return list(unique.values()), [f"Left out: {problem}" for problem in damaged]


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Run folders and compact files. Links are followed, each folder once."""
    if (real := folder.resolve()) in visited:
        return
    visited.add(real)
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    names = {entry.name for entry in entries}
    # A run that lost a file is reported and not passed over. So is a sweep's that never began.
    if len(_RUN_FILES & names) >= 2 or names == {"output.log"}:
        yield folder
        return
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry, visited)
        elif is_compact(entry):
            yield entry
