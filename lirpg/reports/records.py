"""What a report needs to know of one run, and reading it from a run folder."""

import json
import math
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from lirpg.config import flatten, read_yaml
from lirpg.config.stored import defaults
from lirpg.errors import UsageError, reading
from lirpg.runs.folder import FORMAT_VERSION, RunFolder, check_version
from lirpg.runs.identity import refuse_damage
from lirpg.runs.series import Series, read_episodes, read_metrics

CURVE_POINTS = 100
WINDOW = 100  # episodes, as in final_return, so that a curve ends at the score in the table
METRIC_POINTS = 50
TERM_METRICS = r"terms/[^\"]+/(?:weight|share)"
KEPT_METRICS = rf"(?:eval/)?(?:success_rate|info/[^\"]+)|{TERM_METRICS}"
SB3 = "sb3"  # the `algo` of a run that was read from Stable-Baselines3's monitor files
_NOT_FACTS = ("format", "format_version", "settings", "config_hash")  # the config says as much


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

    @classmethod
    def of_metric(cls, series: Series) -> Self:
        """Smaller still, since a run has many. The last value is a score, so it stays exact."""
        steps, values = (part[np.isfinite(series[1])] for part in series)
        kept = thin(len(steps), METRIC_POINTS if len(np.unique(values)) > 1 else 2)
        rounded = [float(f"{value:.4g}") for value in values[kept[:-1]]]
        return cls(steps=steps[kept].tolist(), returns=rounded + values[-1:].tolist())


class Leg(BaseModel):
    """A stretch of a run, from its start or from a resume."""

    model_config = ConfigDict(extra="allow")

    step: int = 0
    total_steps: int | None = None
    versions: dict[str, Any] | None = None
    code: dict[str, str] | None = None


class Record(BaseModel):
    """One run. The config is plain data, so that runs of other versions open too."""

    model_config = ConfigDict(extra="allow")  # the rest of the summary

    status: str
    steps: int = 0
    final_return: float | None = None
    eval_return: float | None = None
    wall_seconds: float | None = None
    git_commit: str | None = None
    compiled: bool | None = None
    versions: dict[str, Any] | None = None
    code: dict[str, str] | None = None  # a hash of each of the user's modules
    lender: str | None = None  # a hash of the reward that `intrinsic.load_from` lent
    legs: list[Leg] = []
    episode_returns: list[float] | None = None  # within a life, if the run is over lifetimes
    config: dict[str, Any]
    curve: Curve = Curve()
    eval_curve: Curve = Curve()
    metrics: dict[str, Curve] = {}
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
        if not isinstance(flat.get("total_steps", 0), int | float):
            raise ValueError("expected total_steps to be a number")
        config = {key: value for key, value in config.items() if key != "run_dir"}
        return json.loads(json.dumps(config, default=str))

    @field_serializer("metrics")
    def _as_tables(self, metrics: dict[str, Curve]) -> list[dict[str, list]]:
        """Metrics that were logged at the same steps share one list of them."""
        tables: dict[tuple[int, ...], dict[str, list]] = {}
        for name, curve in metrics.items():
            tables.setdefault(tuple(curve.steps), {"step": curve.steps})[name] = curve.returns
        return list(tables.values())

    @field_validator("metrics", mode="before")
    @classmethod
    def _from_tables(cls, tables: Any) -> Any:
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            return tables
        columns = [(name, table) for table in tables for name in table if name != "step"]
        return {name: {"steps": t.get("step"), "returns": t[name]} for name, t in columns}

    @property
    def curves(self) -> dict[str, Curve]:
        """Every metric that the record holds, by the name under which it is logged."""
        return self.metrics | {"final_return": self.curve, "eval/return": self.eval_curve}

    def score(self, metric: str) -> float | None:
        """The value of a metric at the end of the run."""
        last = {name: curve.returns[-1] for name, curve in self.metrics.items() if curve.returns}
        return (last | {"final_return": self.final_return, "eval/return": self.eval_return}).get(
            metric
        )

    @cached_property
    def flat(self) -> dict[str, Any]:
        """The config as dotted keys, with today's default for each that was added since."""
        flat = flatten(self.config)
        if flat.get("algo") == SB3:  # whose settings are not known
            return {"intrinsic.kind": "none"} | flat
        return defaults(flat.get("intrinsic.kind", "none")) | flat

    @property
    def task(self) -> str:
        return self.flat["env.id"]

    @property
    def planned_steps(self) -> int:
        return self.config.get("total_steps", self.steps)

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
        facts = {key: data[key] for key in data if key not in _NOT_FACTS}
        return Record.model_validate(facts | {"source": source})
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise UsageError(f"{source} is damaged ({first['loc'][0]}: {problem}).") from None


def thin(length: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced indices, with the first and the last among them."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)


def read_folder(
    folder: Path, parsed: dict[bytes, dict[str, Any]], metrics: Sequence[str] = ()
) -> Record:
    """`parsed` remembers configs from one call to the next. `metrics` add to those always kept."""
    run = RunFolder(folder)
    with reading(folder):
        for file in (run.config, run.summary, run.episodes):
            if not file.exists():
                raise UsageError(f"{folder} has no {file.name}. Did the run start?")
    with reading(run.config):
        config = _read_config(run.config, parsed)
    with reading(run.summary):
        summary = {"format_version": FORMAT_VERSION, **json.loads(run.summary.read_bytes())}
        check_version(summary, folder)
        record = make_record(summary | {"config": config, "metrics": {}}, str(folder))
    with reading(run.episodes):
        record.curve = learning_curve(*read_episodes(folder), record.steps)
    with reading(run.metrics):
        wanted = "|".join(["eval/return", KEPT_METRICS, *map(re.escape, metrics)])
        logged = read_metrics(folder, wanted)
        steps, returns = logged.pop("eval/return", (np.zeros(0, int), np.zeros(0)))
        record.metrics = {metric: Curve.of_metric(series) for metric, series in logged.items()}
        # The closing evaluation of a run may be in its summary alone.
        closed = record.status == "finished" and record.steps > steps.max(initial=0)
        if closed and record.eval_return is not None:
            steps, returns = np.append(steps, record.steps), np.append(returns, record.eval_return)
        record.eval_curve = Curve.of(steps, returns)
    if record.legs:  # a summary with none records nothing to check the other files against
        refuse_damage(run)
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
