"""Reading a wandb sweep file, and refusing at once all that is wrong with it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lirpg.config import Config, flatten, load_config, parse_overrides, read_yaml, shipped_configs
from lirpg.config.overrides import check_key
from lirpg.config.yaml_io import YesNo
from lirpg.errors import UsageError, printable, withheld
from lirpg.runs.identity import references
from lirpg.sweeps.command import Command, parse_command
from lirpg.sweeps.distributions import MAX_RUNS, Distribution, parse_distribution, unquoted
from lirpg.sweeps.faults import Faults
from lirpg.sweeps.hyperband import Hyperband
from lirpg.sweeps.objective import Objective, parse_hyperband, parse_objective

_METHODS = ("grid", "random", "bayes")
_KEYS = (
    *("method", "parameters", "metric", "early_terminate", "run_cap", "command", "program"),
    *("name", "description", "project", "entity", "controller", "apiVersion", "kind"),
)


@dataclass(frozen=True)
class Sweep:
    method: str
    parameters: dict[str, Distribution]  # by dotted key
    definitions: dict[str, Any]  # the same, as the file gives them
    command: Command
    objective: Objective
    hyperband: Hyperband | None
    run_cap: int | None
    overrides: dict[str, Any]  # these win over the rest

    @property
    def varied(self) -> list[str]:
        return [k for k, p in self.parameters.items() if p.grid is None or len(p.grid) > 1]

    def config(self, values: Mapping[str, Any]) -> Config:
        layers = self.command.before, _as_sent(values), self.command.after, self.overrides
        return _resolve(self.command.source, *layers)


def _as_sent(values: Mapping[str, Any]) -> dict[str, Any]:
    """Through text, as `wandb agent` sends them, so that a point is the same run under both."""
    return parse_overrides([f"--{key}={value}" for key, value in values.items()])


def _resolve(source: str | None, *layers: Mapping[str, Any]) -> Config:
    merged = {key: value for layer in layers for key, value in flatten(layer).items()}
    if "run_dir" in merged:
        raise UsageError("run_dir is not supported in a sweep. Runs go under --out.")
    return load_config(source, merged)


def load_sweep(
    name: str, overrides: Mapping[str, Any] | None = None, count: int | None = None
) -> Sweep:
    """Read a file or a shipped sweep. Each override takes the place of a parameter of its name."""
    path, faults = _locate(name), Faults()
    data = _as_wandb_reads(read_yaml(path))
    if "method" not in data and "parameters" not in data:
        raise UsageError(f"{path}: this is not a sweep file, which needs method and parameters.")
    if count and count > MAX_RUNS:
        raise UsageError(f"--count can be at most {MAX_RUNS:,}.")
    with withheld():  # each setting is tried alone, and may well do nothing without the others
        sweep = _parse(data, flatten(overrides or {}), count, faults)
    faults.refuse(f"{path}: ")
    return sweep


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


def _parse(
    data: Mapping[str, Any], overrides: dict[str, Any], count: int | None, faults: Faults
) -> Sweep:
    """A part that is at fault is left out, so that the other parts are still checked."""
    faults.unknown(data, _KEYS)
    method = str(data.get("method") or "").strip().lower()
    if method not in _METHODS:
        problem = f"method {method} is not supported" if method else "method is missing"
        faults.add(f"{problem}. Use grid, random or bayes.")
    command, run_cap = Command(), None
    with faults.at():
        run_cap = _run_cap(unquoted(data.get("run_cap")))
    with faults.at():
        command = parse_command(data.get("command"), data.get("program"), faults)
    account = {f"wandb.{key}": str(data[key]) for key in ("project", "entity") if data.get(key)}
    fixed = command.before | command.after | account | overrides
    with faults.at("command"):
        _check_alone(command.source, {})
    for key, value in fixed.items():
        with faults.at():
            _check_alone(None, {key: value})

    definitions: dict[str, Any] = {}
    for key, definition in _leaves(data.get("parameters"), "", faults):
        if key in definitions:
            faults.add(f"duplicate parameter {key}: it is both nested and dotted. Keep one.")
        definitions[key] = definition
    definitions = {key: item for key, item in definitions.items() if key not in overrides}
    parameters = {}
    for key, definition in definitions.items():
        with faults.at(f"parameter {key}"):
            parameters[key] = _parameter(key, definition, method, faults)
        if key in flatten(command.after):
            faults.add(f"command sets {key} after ${{args}}, which hides the parameter.")

    stopping = data.get("early_terminate")
    steers = method == "bayes" or bool(stopping)
    objective = parse_objective(data.get("metric"), steers, faults)
    hyperband = parse_hyperband(stopping, objective, faults) if stopping else None
    cap = min(filter(None, (run_cap, count)), default=None)
    sweep = Sweep(
        method, parameters, definitions, command, objective, hyperband, cap, account | overrides
    )
    return replace(sweep, objective=objective.checked(_names_code(sweep), faults))


def _names_code(sweep: Sweep) -> bool:
    """Whether a run may hold the user's own code, which can log metrics of any name."""
    choices = [{key: value} for key, p in sweep.parameters.items() for value in p.choices or ()]
    given: list[Any] = [sweep.command.before, sweep.command.after, sweep.overrides, *choices]
    for preset in [{}, *({"preset": one["preset"]} for one in given if "preset" in one)]:
        with suppress(UsageError):
            given.append(load_config(sweep.command.source, preset).model_dump())
    return any(references(given))


def _check_keys(setting: Mapping[str, Any]) -> None:
    for key in flatten(setting):
        if key != "preset":
            check_key(key)


def _check_alone(source: str | None, setting: Mapping[str, Any]) -> None:
    """Refuse a key, a value or a preset that is wrong whatever the other settings are."""
    _check_keys(setting)
    try:
        _resolve(source, setting)
    except UsageError as error:
        if isinstance(cause := error.__context__, ValidationError):
            # A rule between keys is given a whole section, where a rule for one key gets its value.
            if any(not isinstance(item["input"], Mapping) for item in cause.errors()):
                raise
        elif source or setting.keys() & {"preset", "run_dir"}:
            raise


def _leaves(parameters: Any, prefix: str, faults: Faults) -> Iterator[tuple[str, Any]]:
    if not isinstance(parameters, dict) or not parameters:
        faults.add(f"{prefix}parameters must hold lines such as 'seed: {{values: [0, 1]}}'.")
        return
    for name, definition in parameters.items():
        if isinstance(definition, dict) and "parameters" in definition:
            faults.unknown(definition, ("parameters",), f"{prefix}{name}.")
            yield from _leaves(definition["parameters"], f"{prefix}{name}.", faults)
        else:
            yield f"{prefix}{name}", definition


def _parameter(key: str, definition: Any, method: str, faults: Faults) -> Distribution:
    if "=" in key:
        raise UsageError("a name cannot hold '='.")
    try:
        distribution = parse_distribution(definition)
    except UsageError:
        with faults.at():
            _check_keys({key: None})
        raise
    for value in distribution.probes(in_grid=method == "grid"):
        before = len(faults)
        with faults.at(f"at {key}={printable(value)}"):
            _check_alone(None, _as_sent({key: value}))
        if len(faults) > before and not distribution.choices:
            break  # one value speaks for a range
    if method == "grid" and distribution.grid is None:
        raise UsageError(
            f"a grid cannot range over this {distribution.name}. "
            "List its values, or use method random or bayes."
        )
    return distribution


def _run_cap(cap: Any) -> int | None:
    if cap is not None and (type(cap) not in (int, float) or not 1 <= cap <= MAX_RUNS or cap % 1):
        raise UsageError(f"run_cap must be a whole number from 1 to {MAX_RUNS:,}, not {cap!r}.")
    return cap and int(cap)
