"""What a report needs to know of one run, and reading it from a run folder."""

import json
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from lirpg.config import flatten, read_yaml
from lirpg.errors import UsageError, describe
from lirpg.runs.folder import FORMAT_VERSION

CURVE_POINTS = 100
WINDOW = 100  # episodes, as in final_return, so that a curve ends at the score in the table


class Curve(BaseModel):
    steps: list[int] = []
    returns: list[float] = []

    @model_validator(mode="after")
    def _is_a_curve(self) -> Self:
        if len(self.steps) != len(self.returns) or self.steps != sorted(self.steps):
            raise ValueError("expected one return for each step, in order of step")
        return self

    @classmethod
    def of(cls, steps: np.ndarray, returns: np.ndarray) -> Self:
        """Thinned and rounded at once, so that a folder and its export give the same report."""
        finite = np.flatnonzero(np.isfinite(returns))
        kept = finite[thin(len(finite), CURVE_POINTS)]
        return cls(steps=steps[kept].tolist(), returns=[float(f"{r:.5g}") for r in returns[kept]])


class Record(BaseModel):
    """One run. The config is plain data, so that runs of other versions open too."""

    status: str
    steps: int = 0
    final_return: float | None = None
    eval_return: float | None = None
    wall_seconds: float | None = None
    git_commit: str | None = None
    compiled: bool | None = None
    versions: dict[str, Any] | None = None
    config: dict[str, Any]
    curve: Curve = Curve()
    eval_curve: Curve = Curve()
    source: str = Field(default="", exclude=True)  # a path on one machine, so never exported

    @field_validator("final_return", "eval_return", "wall_seconds")
    @classmethod
    def _finite_or_none(cls, value: float | None) -> float | None:
        return value if value is not None and math.isfinite(value) else None

    @field_validator("config")
    @classmethod
    def _is_a_run_config(cls, config: dict[str, Any]) -> dict[str, Any]:
        flat = flatten(config)
        if not isinstance(flat.get("env.id"), str) or not isinstance(flat.get("seed", 0), int):
            raise ValueError("expected a run's config, with an env.id and a whole seed")
        if not all(isinstance(flat.get(key, ""), str) for key in ("algo", "intrinsic.kind")):
            raise ValueError("expected algo and intrinsic.kind to be words")
        config = {key: value for key, value in config.items() if key != "run_dir"}
        return json.loads(json.dumps(config, default=str))

    @property
    def seed(self) -> int:
        return self.config.get("seed", 0)

    @property
    def fingerprint(self) -> str:
        """Equal for a run, a copy of its folder and its export."""
        facts = (self.config, self.status, self.steps, self.final_return, self.wall_seconds)
        return json.dumps(facts, sort_keys=True)


def make_record(data: dict[str, Any], source: str) -> Record:
    try:
        return Record.model_validate(data | {"source": source})
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise UsageError(f"{source} is damaged ({first['loc'][0]}: {problem}).") from None


def check_version(data: dict[str, Any], newest: int, source: str) -> None:
    version = data.get("format_version", 1)
    if not isinstance(version, int) or version > newest:
        raise UsageError(
            f"{source} has format version {version}, and this lirpg reads up to {newest}. "
            "Upgrade lirpg."
        )


def thin(length: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced indices, with the first and the last among them."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


def read_folder(folder: Path, parsed: dict[bytes, dict[str, Any]]) -> Record:
    """`parsed` remembers configs from one call to the next."""
    name = "config.yaml"
    try:
        config = _read_config(folder / name, parsed)
        name = "summary.json"
        summary = json.loads((folder / name).read_bytes())
        if not isinstance(summary, dict):
            raise ValueError("expected a JSON object")
        check_version(summary, FORMAT_VERSION, str(folder))
        record = make_record(summary | {"config": config}, str(folder))
        name = "episodes.csv"
        record.curve = learning_curve(*_read_episodes(folder / name), record.steps)
        name = "metrics.jsonl"
        steps, returns = read_metric(folder, "eval/return")
        # The closing evaluation of a run may be in its summary alone.
        if (
            record.status == "finished"
            and record.eval_return is not None
            and record.steps > steps.max(initial=0)
        ):
            steps, returns = np.append(steps, record.steps), np.append(returns, record.eval_return)
        record.eval_curve = Curve.of(steps, returns)
    except UsageError:
        raise
    except FileNotFoundError:
        raise UsageError(f"{folder} has no {name}. Did the run start?") from None
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UsageError(f"cannot read {folder / name} ({describe(error)}).") from error
    return record


def _read_config(path: Path, parsed: dict[bytes, dict[str, Any]]) -> dict[str, Any]:
    """YAML is the slowest part of reading a run, and the seeds of a setting differ in one line."""
    if not (match := re.fullmatch(rb"seed: ([0-9]+)\n(.*)", path.read_bytes(), re.DOTALL)):
        return read_yaml(path)
    if match[2] not in parsed:
        parsed[match[2]] = read_yaml(path)
    return parsed[match[2]] | {"seed": int(match[1])}


def learning_curve(ends: np.ndarray, returns: np.ndarray, steps: int) -> Curve:
    """At evenly spaced steps, the mean return of the last 100 episodes that had ended by then."""
    grid = np.unique(np.arange(1, CURVE_POINTS + 1) * steps // CURVE_POINTS)
    counts = np.searchsorted(ends, grid, side="right")
    means = [returns[max(0, n - WINDOW) : n].mean() for n in counts[counts > 0]]
    return Curve.of(grid[counts > 0], np.array(means))


def read_metric(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The steps at which a metric was logged, and its values."""
    rows = [(row["step"], row[name]) for row in _rows_with(folder / "metrics.jsonl", name)]
    steps, values = np.array(rows, dtype=float).reshape(-1, 2).T
    return steps.astype(int), values


def _rows_with(path: Path, name: str) -> Iterator[dict[str, Any]]:
    if path.exists():
        for line in _whole_lines(path):
            # Parsing only the lines that matter saves seconds over a thousand runs.
            if f'"{name}"' in line and (row := json.loads(line)).get(name) is not None:
                yield row


def _read_episodes(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with warnings.catch_warnings(action="ignore"):  # numpy warns of a file with no rows
        table = np.loadtxt(_whole_lines(path)[1:], delimiter=",", usecols=(0, 1), ndmin=2)
    ends, returns = table[np.argsort(table[:, 0], kind="stable")].T
    return ends, returns


def _whole_lines(path: Path) -> list[str]:
    """A killed run may have been cut off in the middle of its last line."""
    return path.read_text(encoding="utf-8-sig").split("\n")[:-1]
