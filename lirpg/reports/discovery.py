"""Finding the runs under some paths."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lirpg.errors import UsageError
from lirpg.reports.compact import is_compact, salvage
from lirpg.reports.records import Record, read_folder

_RUN_FILES = {"config.yaml", "summary.json", "episodes.csv"}


def find_runs(paths: Iterable[Path], metrics: Sequence[str] = ()) -> tuple[list[Record], list[str]]:
    """Each run once, and a warning for each one that cannot be read, which stops no other.

    `metrics` are read from run folders as well as those that every record keeps.
    """
    records: list[Record] = []
    problems: list[str] = []
    monitors: list[Path] = []
    configs: dict[bytes, dict] = {}
    for place in _places(paths):
        try:
            if isinstance(place, OSError):
                problems.append(f"cannot read {place.filename}: {place.strerror}.")
            elif place.is_dir():
                records.append(read_folder(place, configs, metrics))
            elif place.suffix.lower() == ".csv":
                monitors.append(place)
            else:
                records += salvage(place, problems)
        except UsageError as error:
            problems.append(str(error))
    others, notes = list[Record](), list[str]()
    if monitors:  # a report with no monitor file need not wait for pandas
        from lirpg.reports.monitor import read_monitors

        others, notes = read_monitors(monitors, {record.task for record in records})
    warnings = [f"Left out: {problem}" for problem in problems] + notes
    if not records + others:
        reason = next((w for w in warnings if w.startswith("Left out: ")), "the file is empty.")
        raise UsageError(f"no run could be read: {reason.removeprefix('Left out: ')}")
    unique: dict[str, Record] = {}
    for record in records + others:
        first = unique.setdefault(record.fingerprint, record)
        first.metrics = record.metrics | first.metrics  # an export may lack some of its folder's
    return list(unique.values()), warnings


def _places(paths: Iterable[Path]) -> Iterator[Path | OSError]:
    visited: set[Path] = set()
    for path in paths:
        try:
            if not path.exists():
                raise UsageError(f"{path} does not exist. Name a folder of runs, or an export.")
            # Walked twice so that a path inside an earlier one does not count as empty.
            if path.is_dir() and next(_walk(path, set()), None) is None:
                raise UsageError(f"{path} holds no runs. Name a folder of runs, or an export.")
            yield from _walk(path, visited, named=True)
        except OSError as error:
            yield error


def _walk(path: Path, visited: set[Path], named: bool = False) -> Iterator[Path | OSError]:
    """Run folders, files of runs, and what kept us from looking. Links are followed once."""
    try:
        if not path.exists() or (real := path.resolve()) in visited:
            return
        if not path.is_dir():
            is_monitor = path.name.lower().endswith("monitor.csv") and path.is_file()
            if named or is_monitor or is_compact(path):
                visited.add(real)
                yield path
            return
        visited.add(real)
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        yield error
        return
    names = {entry.name for entry in entries}
    # A run that lost a file is reported and not passed over. So is a sweep's that never began.
    if len(_RUN_FILES & names) >= 2 or names == {"output.log"}:
        yield path
        entries = [entry for entry in entries if entry.is_dir()]  # which may be other runs
    for entry in entries:
        yield from _walk(entry, visited)
