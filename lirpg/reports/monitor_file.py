"""The episodes in one of Stable-Baselines3's monitor files, which a spreadsheet may have saved."""

import csv
import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lirpg.config.yaml_io import decoded
from lirpg.errors import UsageError

# The first line is JSON until a spreadsheet cuts it into cells and doubles its quotes.
_START = re.compile(r"t_start\W*?:\s*(-?[\d.]+(?:[eE][-+]?\d+)?)")
_TASK = re.compile(r"env_id\W*?:\s*\"+([^\"]+)")
_NAMES = re.compile(r"(?=(?:.*[,;\t])?\W*r\W*(?:[,;\t]|$))(?:.*[,;\t])?\W*l\W*(?:[,;\t]|$)", re.I)
_SPELLINGS = {r"\s": "", "−": "-", r"^\((.*)\)$": r"-\1", r"^(.+)-$": r"-\1"}
# With a decimal mark, and a mark between thousands.
_NUMBER = r"[-+]?(?:(?:\d+|[1-9]\d?\d?(?:[{1}]\d\d\d)+)(?:[{0}]\d*)?(?:e[-+]?\d+)?|inf|nan)"
_TRUTHS = {"true": "1", "false": "0", "none": "0", "nan": "0", "": "0"}


@dataclass
class Log:
    """What one file holds of one task."""

    file: Path
    source: str
    task: str | None
    start: float | None  # in seconds, by the wall clock
    # Beside the file's r, l, t and success: the `start` of each row's clock, the `part` of the
    # file, which a new first line begins, and how often the clock has `restarted` within it.
    episodes: pd.DataFrame


def read_logs(file: Path, notes: list[str]) -> list[Log]:
    """One log, unless those of several tasks were joined. What was assumed is added to `notes`."""
    lines = io.StringIO(decoded(file.read_bytes()), newline=None).readlines()
    if not "".join(lines).strip():
        raise UsageError("it is empty")
    firsts = [i for i, line in enumerate(lines) if "t_start" in line and _START.search(line)]
    # Above the first of them there may be a title, or the episodes of an earlier run.
    if not firsts or any(re.match(r"-?[\d.]+[,;\t]", line) for line in lines[: firsts[0]]):
        firsts.insert(0, 0)
    logs: dict[str | None, Log] = {}
    for first, stop in zip(firsts, [*firsts[1:], len(lines)], strict=True):
        timed, named = _START.search(lines[first]), _TASK.search(lines[first])
        start = float(timed[1]) if timed else None
        task = named[1] if named and named[1] != "None" else None
        table = _table(lines, first + bool(timed), stop)
        episodes = _in_order(_values(table, file, notes), file, notes).assign(start=start or 0.0)
        if log := logs.get(task):
            part = log.episodes["part"].to_numpy().max(initial=0) + 1
            log.episodes = pd.concat([log.episodes, episodes.assign(part=part)])
        else:
            source = f"{file}:{first + 1}" if logs else str(file)
            logs[task] = Log(file, source, task, start, episodes.assign(part=0))
    return list(logs.values())


def _table(lines: list[str], first: int, stop: int) -> pd.DataFrame:
    """The cells of each episode as text, by the number of its line."""
    rows = {i + 1: lines[i] for i in range(first, stop) if lines[i].strip()}
    rows = {number: line for number, line in rows.items() if not line.startswith("# ")}
    top = next((number for number, line in rows.items() if _NAMES.match(line)), None)
    # With `override_existing=False`, a new file gets no names at all.
    if top is None and rows and not re.match(r"-?[\d.]+,", rows[min(rows)]):
        raise UsageError(f"line {min(rows)} should name the columns r, l and t, and no line does")
    names = rows[top] if top else "r,l,t\n"
    rows = {number: line for number, line in rows.items() if number > (top or 0)}
    text = names + "".join(rows.values())
    try:
        # Given more cells than names, pandas would drop some, with only a warning.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(
                io.StringIO(text),
                sep=None,
                engine="python",
                dtype=str,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                index_col=False,
                usecols=None if top else range(3),
                on_bad_lines="error",
            ).fillna("")
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        problem = re.sub(r"(?<=line )\d+", lambda n: str([0, top, *rows][int(n[0])]), str(error))
        raise UsageError(f"its rows do not fit its columns: {problem.rstrip('.')}") from None
    table.index = pd.Index(list(rows)[: len(table)])
    table = table.rename(
        columns=lambda name: re.sub(r"^is.?(?=success$)", "", name.strip().lower())
    )
    table = table.loc[:, ~table.columns.duplicated()]
    table = table.reindex(columns=["r", "l", "t", "success"], fill_value="")
    # Empty rows, units and repeated names are no episodes.
    table = table[(table["r"] + table["l"] + table["t"]).str.contains(r"\d")]
    # A killed run may have been cut off within r or l, and then its last row alone lacks t.
    cut = not lines[stop - 1].endswith("\n") and table["t"].get(stop) == "" and table["t"].any()
    return table.iloc[:-1] if cut else table


def _values(table: pd.DataFrame, file: Path, notes: list[str]) -> pd.DataFrame:
    cells = table[["r", "l", "t"] if table["t"].any() else ["r", "l"]]
    try:
        episodes = cells.astype(float)
    except ValueError:
        episodes = _as_displayed(cells)
    lengths = episodes[["l"]]
    _refuse(cells[["l"]], (lengths % 1 != 0) | (lengths < 0) | (lengths > 1e12), "a count of steps")
    if table["success"].any():
        # An environment may give a number, or an array or tensor of one value.
        words = table["success"].str.lower().str.replace(r"tensor|[][()\s]", "", regex=True)
        success = pd.to_numeric(words.replace(_TRUTHS), errors="coerce")
        if len(unknown := table["success"][success.isna()]):
            notes.append(
                f"{file}: the success on line {unknown.index[0]} is {unknown.iloc[0]!r}, not True "
                f"or False. Such episodes ({len(unknown):,}) do not count in success_rate."
            )
        episodes["success"] = (success != 0).astype(float).where(success.notna())
    return episodes


def _as_displayed(cells: pd.DataFrame) -> pd.DataFrame:
    """Numbers as a spreadsheet shows them. One decimal mark has to fit all of them."""
    text = cells.apply(lambda column: column.str.normalize("NFKC").str.lower())
    text = text.replace(_SPELLINGS, regex=True)
    fits = {
        marks: text.apply(lambda column, m=marks: column.str.fullmatch(_NUMBER.format(*m)))
        for marks in ((".", ","), (",", "."))
    }
    point, thousands = best = max(fits, key=lambda marks: fits[marks].to_numpy().sum())
    _refuse(cells, ~fits[best], "a number")
    if fits[best[::-1]].to_numpy().all():
        marked = text.apply(lambda column: column.str.contains("[.,]"))
        _refuse(cells, marked, "a number with no mark between thousands, which reads in one way")
    plain = str.maketrans(point, ".", thousands)
    return text.apply(lambda column: column.str.translate(plain)).astype(float)


def _refuse(cells: pd.DataFrame, wrong: pd.DataFrame, expected: str) -> None:
    for row, column in zip(*wrong.to_numpy(bool).nonzero(), strict=True):
        raise UsageError(
            f"line {cells.index[row]} has {cells.iat[row, column]!r} for {cells.columns[column]}, "
            f"where it needs {expected}; correct the line, or remove it"
        )


def _in_order(episodes: pd.DataFrame, file: Path, notes: list[str]) -> pd.DataFrame:
    """A run that goes on appends to its file with a new clock, so the order of rows counts."""
    if "t" not in episodes:
        return episodes.assign(t=episodes["l"].cumsum(), restarted=0)
    if (episodes["t"].diff() < 0).sum() > max(1, len(episodes) / 4):  # sorted by another column
        notes.append(f"{file} is not in order of time, and was sorted by its column t.")
        episodes = episodes.sort_values("t", kind="stable")
    # A small step back is only a clock being set.
    restarted = (episodes["t"] < episodes["t"].shift() / 2).cumsum()
    if restarted.any():
        notes.append(
            f"The clock of {file} starts again on line {restarted.gt(0).idxmax()}. "
            "It was taken to be one run that was resumed."
        )
    return episodes.assign(t=episodes["t"].groupby(restarted).cummax(), restarted=restarted)
