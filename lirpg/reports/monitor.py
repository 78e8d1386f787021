"""Stable-Baselines3's monitor files, as runs of a method of their own."""

import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from lirpg.errors import UsageError, describe
from lirpg.reports.logs import whole_lines
from lirpg.reports.records import SB3, UNREADABLE, WINDOW, Record, learning_curve, make_record

SUFFIX = "monitor.csv"
_SEED = re.compile(r"(?:(?<![a-z])(?:seed|run|s)[-_= ]?|(?<![a-z0-9.=]))([0-9]+)$", re.IGNORECASE)


def read_monitors(files: Iterable[Path], tasks: Collection[str]) -> tuple[list[Record], list[str]]:
    """Runs and warnings. `tasks` are those of the other runs, for files that name none."""
    runs = defaultdict(list)
    for file in files:
        # A vector environment numbers its copies: 0.monitor.csv, 1.monitor.csv and so on.
        name = file.name.removesuffix(SUFFIX).rstrip("._-")
        runs[file.parent / ("" if name.isdigit() else name)].append(file)
    records, methods, warnings = [], [], []
    for place, copies in runs.items():
        try:
            record = _read(copies)
            named = record.config["env"]["id"] != "None"
            task = record.config["env"]["id"] if named else _guess_task(place, tasks)
        except UNREADABLE as error:
            why = str(error) if isinstance(error, UsageError) else describe(error)
            warnings.append(f"Left out: cannot read {', '.join(map(str, copies))} ({why}).")
            continue
        if not named:
            warnings.append(f"{record.source} names no task, and was taken to be on {task}.")
        seed, method = _seed_and_method(place, task)
        record.config |= {"seed": seed, "env": {"id": task}}
        methods.append(method)
        records.append(record)
    # What all the paths share says nothing, and would tie an export to one machine.
    shared = len(Path(os.path.commonpath([str(path.parent) for path in methods] or ["/"])).parts)
    for record, path in zip(records, methods, strict=True):
        record.config["monitor"] = "/".join(path.parts[shared:])
    return records, warnings


def _read(copies: list[Path]) -> Record:
    import pandas as pd  # a report with no monitor file need not wait for it

    tables = []
    for file in copies:
        first, *lines = whole_lines(file)
        header = dict(json.loads(first.removeprefix("#")))
        table = pd.read_csv(io.StringIO("\n".join(lines)), dtype={"r": float, "l": int, "t": float})
        tables.append(table.assign(t=table["t"] + header["t_start"]))
    episodes = pd.concat(tables).sort_values("t", kind="stable")
    ends, returns = episodes["l"].cumsum().to_numpy(), episodes["r"].to_numpy()
    steps = int(ends.max(initial=0))
    config = {"algo": SB3, "env": {"id": str(header.get("env_id"))}}
    facts = {"status": "finished", "steps": steps, "config": config}
    record = make_record(facts | {"final_return": _last_mean(returns)}, str(copies[0]))
    record.curve = learning_curve(ends, returns, steps)
    if "is_success" in episodes:
        successes = episodes["is_success"].to_numpy(float)
        record.metrics["success_rate"] = learning_curve(ends, successes, steps)
    return record


def _last_mean(returns: np.ndarray) -> float | None:
    return float(returns[-WINDOW:].mean()) if len(returns) else None


def _guess_task(place: Path, tasks: Collection[str]) -> str:
    candidates = [task for task in tasks if task in str(place)] or [*tasks] or ["an unnamed task"]
    if len(candidates) > 1:
        raise UsageError("it names no task; put the task's id in the name of its folder")
    return candidates[0]


def _seed_and_method(place: Path, task: str) -> tuple[int, Path]:
    """The last number in a path is the seed. The rest, without the task, tells methods apart."""
    path = Path(os.path.abspath(place)).as_posix().replace(task, "")
    parts, seed = path.replace(task.replace("/", "-"), "").split("/"), 0
    for index in (-1, -2):  # the run's own name, or that of the folder above it
        if found := _SEED.search(parts[index]):
            seed, parts[index] = int(found[1]), parts[index][: found.start()]
            break
    return seed, Path("/", *(part.strip("._- ") for part in parts))
