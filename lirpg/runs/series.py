"""Reading the logs in a run folder."""

import json
import re
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

Series = tuple[np.ndarray, np.ndarray]  # steps, and the value at each


def read_metrics(folder: Path, pattern: str = ".*") -> dict[str, Series]:
    """Each logged number whose whole name matches a regular expression."""
    path, points = folder / "metrics.jsonl", defaultdict(list)
    wanted, mentioned = re.compile(pattern), re.compile(f'"(?:{pattern})"|\\\\')
    # Parsing only the lines that matter saves seconds over a thousand runs.
    for line in filter(mentioned.search, whole_lines(path) if path.exists() else []):
        row = dict(json.loads(line))
        for name in filter(wanted.fullmatch, row):
            if name != "step" and isinstance(row[name], int | float):
                points[name].append((row["step"], row[name]))
    tables = {name: np.array(rows, dtype=float).T for name, rows in points.items()}
    return {name: (steps.astype(int), values) for name, (steps, values) in tables.items()}


def read_episodes(folder: Path) -> Series:
    """The step at which each episode ended, and its return."""
    lines = whole_lines(folder / "episodes.csv")[1:]
    with warnings.catch_warnings(action="ignore"):  # numpy warns of a file with no rows
        table = np.loadtxt(lines, delimiter=",", usecols=(0, 1), ndmin=2)
    ends, returns = table[np.argsort(table[:, 0], kind="stable")].T
    return ends, returns


def whole_lines(path: Path) -> list[str]:
    """A killed run may have been cut off in the middle of its last line."""
    return path.read_text(encoding="utf-8-sig").split("\n")[:-1]
