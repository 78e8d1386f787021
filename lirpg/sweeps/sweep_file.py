"""Reading a wandb sweep file, and refusing by name what cannot be run without wandb."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lirpg.config import Config, flatten, load_config, parse_overrides, read_yaml, shipped_configs
from lirpg.config.overrides import check_key
from lirpg.config.yaml_io import YesNo
from lirpg.errors import UsageError, notify, suggest
from lirpg.sweeps.command import Command, parse_command
from lirpg.sweeps.distributions import MAX_RUNS, Distribution, parse_distribution, unquoted

# The metrics that can rank runs, and where summary.json keeps each.
METRICS = {"final_return": "final_return", "eval/return": "eval_return"}
_METHODS = ("grid", "random", "bayes")
_KEYS = (
    *("method", "parameters", "metric", "run_cap", "command", "program"),
    *("name", "description", "project", "entity"),
)


@dataclass(frozen=True)
class Sweep:
    method: str
    parameters: dict[str, Distribution]  # by dotted key
    definitions: dict[str, Any]  # the same, as the file gives them
    command: Command
    metric: str
    maximize: bool
    run_cap: int | None
    overrides: dict[str, Any]  # these win over the rest

    @property
    def varied(self) -> list[str]:
        return [k for k, p in self.parameters.items() if p.grid is None or len(p.grid) > 1]

    def config(self, values: Mapping[str, Any]) -> Config:
        # Through text, as `wandb agent` sends them, so that a point is the same run under both.
        sent = parse_overrides([f"--{key}={value}" for key, value in values.items()])
        merged: dict[str, Any] = {}
        for layer in (self.command.before, sent, self.command.after, self.overrides):
            merged |= flatten(layer)
        if "run_dir" in merged:
            raise UsageError("run_dir is not supported in a sweep. Runs go under --out.")
        return load_config(self.command.source, merged)


def load_sweep(name: str, overrides: Mapping[str, Any] | None = None) -> Sweep:
    """Read a file or a shipped sweep. Each override takes the place of a parameter of its name."""
    fixed = flatten(overrides or {})
    for key in fixed.keys() - {"preset"}:
        check_key(key)
    path = _locate(name)
    data = _as_wandb_reads(read_yaml(path))
    try:
        return _parse(data, fixed)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _locate(name: str) -> Path:
    path = Path(os.path.expanduser(name))
    if os.path.exists(path) and not os.path.isdir(path):
        return path
    shipped = {file.stem: file for file in sorted((shipped_configs() / "sweeps").glob("*.yaml"))}
    if name in shipped:
        return shipped[name]
    raise UsageError(f"no sweep file is named {name}. The shipped ones are {', '.join(shipped)}.")


def _as_wandb_reads(value: Any) -> Any:
    """wandb takes an unquoted yes, no, on or off for a boolean."""
    if isinstance(value, dict):
        return {key: _as_wandb_reads(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_wandb_reads(item) for item in value]
    return value.lower() in ("yes", "on") if isinstance(value, YesNo) else value


def _parse(data: Mapping[str, Any], overrides: dict[str, Any]) -> Sweep:
    if "method" not in data and "parameters" not in data:
        raise UsageError("this is not a sweep file, which needs method and parameters.")
    _refuse_others(data, _KEYS, "")
    method = str(data.get("method", "")).strip().lower()
    if method not in _METHODS:
        problem = f"method {method} is not supported" if method else "method is missing"
        raise UsageError(f"{problem}. Use grid, random or bayes.")
    definitions: dict[str, Any] = {}
    for key, definition in _leaves(data.get("parameters"), ""):
        if key in definitions:
            raise UsageError(f"duplicate parameter {key}: it is both nested and dotted. Keep one.")
        definitions[key] = definition
    definitions = {key: item for key, item in definitions.items() if key not in overrides}
    parameters = {key: _parameter(key, item, method) for key, item in definitions.items()}
    command = parse_command(data.get("command"), data.get("program"))
    if hidden := sorted(parameters.keys() & flatten(command.after).keys()):
        raise UsageError(f"command sets {hidden[0]} after ${{args}}, which hides the parameter.")
    account = {f"wandb.{key}": data[key] for key in ("project", "entity") if data.get(key)}
    metric, maximize = _metric(data.get("metric"), method)
    run_cap = _run_cap(unquoted(data.get("run_cap")), method)
    return Sweep(
        method, parameters, definitions, command, metric, maximize, run_cap, account | overrides
    )


def _refuse_others(data: Mapping[str, Any], known: tuple[str, ...], prefix: str) -> None:
    for key in data:
        if key not in known:
            hint = suggest(str(key), known) or f" Remove it. Supported: {', '.join(known)}."
            raise UsageError(f"{prefix}{key} is not supported.{hint}")


def _leaves(parameters: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(parameters, dict) or not parameters:
        raise UsageError(f"{prefix}parameters must hold lines such as 'seed: {{values: [0, 1]}}'.")
    for name, definition in parameters.items():
        if isinstance(definition, dict) and "parameters" in definition:
            _refuse_others(definition, ("parameters",), f"{prefix}{name}.")
            yield from _leaves(definition["parameters"], f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", definition


def _parameter(key: str, definition: Any, method: str) -> Distribution:
    try:
        if "=" in key:
            raise UsageError("a name cannot hold '='.")
        distribution = parse_distribution(definition)
        if method == "grid" and distribution.grid is None:
            raise UsageError(
                f"a grid cannot range over this {distribution.name}. "
                "List its values, or use method random or bayes."
            )
    except UsageError as error:
        raise UsageError(f"parameter {key}: {error}") from None
    return distribution


def _metric(metric: Any, method: str) -> tuple[str, bool]:
    example = "Write metric: {name: final_return, goal: maximize}"
    if metric is None and method != "bayes":
        return "final_return", True
    if not isinstance(metric, dict) or "name" not in metric:
        raise UsageError(f"metric needs a name. {example}")
    _refuse_others(metric, ("name", "goal"), "metric.")
    name = str(metric["name"])
    if name not in METRICS:
        problem = f"metric {name} is not supported, only {' and '.join(METRICS)}"
        if method == "bayes":
            raise UsageError(f"{problem}. {example}")
        notify(f"{problem}. A {method} search does not depend on it, so final_return is shown")
        return "final_return", True
    if "goal" not in metric and method == "bayes":
        raise UsageError(f"metric needs a goal, or wandb would minimise the return. {example}")
    goal = str(metric.get("goal", "maximize")).strip().lower()
    if goal not in ("maximize", "minimize"):
        raise UsageError(f"metric.goal must be maximize or minimize, not {goal}.")
    return name, goal == "maximize"


def _run_cap(cap: Any, method: str) -> int | None:
    if cap is None:
        if method != "grid":
            raise UsageError(f"a {method} search never ends by itself. Add a line like run_cap: 20")
        return None
    if type(cap) not in (int, float) or not 1 <= cap <= MAX_RUNS or cap % 1:
        raise UsageError(f"run_cap must be a whole number from 1 to {MAX_RUNS:,}, not {cap!r}.")
    return int(cap)
