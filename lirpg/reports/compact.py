"""The compact form of runs: JSON Lines, one run a line, small enough to commit."""

import json
from collections.abc import Iterable
from pathlib import Path

from filelock import SoftFileLock, Timeout

from lirpg.errors import UsageError, reading, writing
from lirpg.reports.records import Record, make_record
from lirpg.runs.folder import check_version, replace_text

FORMAT = "lirpg-run"
VERSION = 1
SUFFIX = ".jsonl"


def is_compact(path: Path) -> bool:
    if path.suffix != SUFFIX or not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(65_536)


def read_compact(path: Path) -> list[Record]:
    return [_parse(line, source) for source, line in _lines(path)]


def salvage(path: Path, problems: list[str]) -> list[Record]:
    """The runs on the lines that can be read. The other lines are named in `problems`."""
    records, damaged = [], []
    for source, line in _lines(path):
        try:
            records.append(_parse(line, source))
        except UsageError as error:
            damaged.append(str(error))
    problems += damaged if records else damaged[:1]  # a wrong file needs saying only once
    return records


def export(records: Iterable[Record], path: Path) -> int:
    """Add runs to a compact file, and return how many it then holds.

    What the file holds stays as it is, except an unfinished run that has since got further,
    and a run of which more metrics are now known.
    """
    check_export_path(path)
    # Two exports at once would each drop the other's runs. A soft lock leaves no file to commit.
    lock = path.with_name(f".{path.name}.lock")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with SoftFileLock(lock, timeout=30):
                lines = _merged(_lines(path) if path.exists() else [], records)
                replace_text(path, "".join(f"{line}\n" for line in lines))
        except Timeout as error:
            raise UsageError(f"another export is writing {path}. If not, delete {lock}.") from error
    return len(lines)


def check_export_path(path: Path) -> None:
    if path.suffix != SUFFIX:
        raise UsageError(f"--export takes a file name that ends in {SUFFIX}, not {path}.")


def _merged(lines: list[tuple[str, str]], new: Iterable[Record]) -> list[str]:
    old = [(_parse(line, source), line) for source, line in lines]
    entries = {record.fingerprint: (record, line) for record, line in old}
    for record in new:
        held, line = entries.get(record.fingerprint, (record, ""))
        if not line or record.metrics.keys() - held.metrics.keys():
            held = held.model_copy(update={"metrics": record.metrics | held.metrics})
            data = {"format": FORMAT, "format_version": VERSION} | held.model_dump()
            entries[record.fingerprint] = held, json.dumps(data, separators=(",", ":"))
    records = [record for record, _ in entries.values()]
    return [line for record, line in entries.values() if not _overtaken(record, records)]


def _overtaken(record: Record, others: list[Record]) -> bool:
    return record.status != "finished" and any(
        other.config == record.config and (other.status == "finished" or other.steps > record.steps)
        for other in others
    )


def _lines(path: Path) -> list[tuple[str, str]]:
    with reading(f"{path} as exported runs"):
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    return [(f"{path}:{n}", text) for n, text in enumerate(lines, 1) if text.strip()]


def _parse(line: str, source: str) -> Record:
    try:
        data = json.loads(line)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise UsageError(
            f"{source} is not a run as `lirpg report --export` writes them. "
            "Name another file, or remove that line if it is damaged."
        )
    check_version(data, source, VERSION)
    return make_record(data, source)
