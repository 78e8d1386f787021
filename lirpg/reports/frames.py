"""Runs and their logs as pandas tables."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lirpg.errors import UNREADABLE, UsageError, describe, notify
from lirpg.reports.discovery import find_runs
from lirpg.reports.grouping import group_runs
from lirpg.reports.naming import name_groups
from lirpg.reports.records import Record
from lirpg.runs.series import whole_lines


def load_runs(*paths: str | os.PathLike[str]) -> pd.DataFrame:
    """One row for each run under the paths: its path, method, dotted config keys and summary."""
    named, elsewhere = _named_runs(paths), {"config", "curve", "eval_curve", "metrics"}
    table = pd.DataFrame({"path": run.source, "method": method} | run.flat for run, method in named)
    facts = pd.json_normalize([run.model_dump(exclude=elsewhere) for run, _ in named])
    return table.join(facts.drop(columns=table.columns, errors="ignore"))


def load_metrics(*paths: str | os.PathLike[str]) -> pd.DataFrame:
    """One row for each run and log point. `path` joins it to the table of `load_runs`."""
    rows = []
    for run, method in _named_runs(paths):
        labels = {"path": run.source, "method": method, "env.id": run.task, "seed": run.seed}
        try:
            rows += [point | labels for point in _log_points(run)]
        except UNREADABLE as error:
            notify(f"warning: Left out: cannot read the logs of {run.source} ({describe(error)}).")
    columns = ["path", "method", "env.id", "seed", "step", *(name for row in rows for name in row)]
    return pd.DataFrame(rows, columns=list(dict.fromkeys(columns)))


def _named_runs(paths: Sequence[str | os.PathLike[str]]) -> list[tuple[Record, str]]:
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError('expected one path or more, as in load_runs("runs", *other_paths).')
    records, warnings = find_runs(Path(path).expanduser() for path in paths)
    groups, more = group_runs(records, [run.task for run in records], [None] * len(records))
    name_groups(groups)
    for warning in warnings + more:
        notify(f"warning: {warning}")
    methods = {run.source: group.method for group in groups for run in group.runs}
    return [(run, methods[run.source]) for run in records]


def _log_points(run: Record) -> list[dict[str, Any]]:
    """A folder's whole log, or the points that an export has kept."""
    if (log := Path(run.source, "metrics.jsonl")).is_file():
        return [dict(json.loads(line)) for line in whole_lines(log) if line.strip()]
    points: dict[int, dict[str, Any]] = {}
    for name, curve in run.curves.items():
        for step, value in zip(curve.steps, curve.returns, strict=True):
            points.setdefault(step, {"step": step})[name] = value
    return [points[step] for step in sorted(points)]
