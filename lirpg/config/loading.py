"""From a preset or a file, its parents and overrides, to one checked config."""

import os
import reprlib
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lirpg.config.layers import merge
from lirpg.config.notices import overridden_in_vain, unused
from lirpg.config.overrides import KEYS, check_depth, check_key, flatten, nest
from lirpg.config.references import name_of
from lirpg.config.schema import Config
from lirpg.config.yaml_io import read_yaml
from lirpg.errors import UsageError, notify, suggest

MAX_PARENTS = 32


def shipped_configs() -> Path:
    """`configs/`: inside the package in a wheel, and beside it in a clone."""
    package = Path(__file__).resolve().parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def presets() -> dict[str, Path]:
    root = shipped_configs()
    named = {p.relative_to(root).with_suffix("").as_posix(): p for p in root.rglob("*.yaml")}
    return {name: named[name] for name in sorted(named) if not name.startswith("sweeps/")}


def load_config(
    source: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> Config:
    """Resolve a preset's name or a YAML file, then apply `overrides` (nested or dotted keys).

    An override named `preset` takes the place of a preset `source`, or of a file's parent.
    """
    given = dict(overrides or {})
    preset = given.pop("preset", None)
    if preset is not None and (source is None or str(source).lower() in presets()):
        source, preset = preset, None
    layers = [] if source is None else _read_layers(os.fspath(source), preset)
    merged = merge([*layers, _checked_keys(given)])
    config = validate(nest(merged))
    for notice in chain(unused(merged, config), overridden_in_vain(given, config)):
        notify(notice)
    return config


def _locate(name: str, folder: Path) -> Path:
    known = presets()
    if name.lower() in known:
        return known[name.lower()]
    path = folder / os.path.expanduser(name)
    if os.path.isfile(path):
        return path.resolve()
    hint = suggest(name, known) or " `lirpg presets` lists the presets."
    raise UsageError(f"no preset or file is named {name}.{hint}")


def _read_layers(name: str, preset: Any) -> list[dict[str, Any]]:
    """The settings of a file and of its parents, oldest first."""
    chain = [_locate(name, Path())]
    layers: list[dict[str, Any]] = []
    while True:
        path = chain[-1]
        data = read_yaml(path)
        parent, folder = data.pop("extends", None), path.parent
        if preset is not None and len(chain) == 1:
            parent, folder = preset, Path()
        try:
            layers.insert(0, _checked_keys(data))
            if parent is None:
                return layers
            if not isinstance(parent, str):
                raise UsageError("extends takes the name of one preset or file.")
            chain.append(_locate(parent, folder))
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
        if chain[-1] in chain[:-1]:
            loop = " -> ".join(link.name for link in chain)
            raise UsageError(f"extends goes in a loop: {loop}. Remove one link.")
        if len(chain) > MAX_PARENTS:
            raise UsageError(f"{chain[0]} extends more than {MAX_PARENTS} files.")


def _checked_keys(data: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten(data)
    for key in flat:
        check_key(key)
    if callable(flat.get("env.id")):
        flat["env.factory"] = flat.pop("env.id")
    factories = dict.fromkeys(("env.factory", "env.vector_factory"))
    for factory in map(flat.get, factories):
        if factory is not None:
            # The id names the task in logs and reports, so an inherited one would mislabel it.
            flat.setdefault("env.id", name_of(factory) if callable(factory) else factory)
    return factories | flat if "env.id" in flat else flat


def validate(nested: Mapping[str, Any]) -> Config:
    check_depth(nested)
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        raise UsageError(_explain(error)) from None


def _explain(error: ValidationError) -> str:
    """One sentence for each bad key. A key of two possible types gives two complaints."""
    complaints: dict[str, list[str]] = {}
    for item in error.errors():
        place = [str(part) for part in item["loc"]]
        key = ".".join(place[:2]) if ".".join(place[:2]) in KEYS else "".join(place[:1])
        if key == "terms":
            key = ".".join(part for part in place[:3] if part != "[key]")
        quiet = key.endswith(".kwargs") or (key.startswith("terms.") and key.count(".") == 1)
        value = "" if quiet else f" cannot be {reprlib.repr(item['input'])}"
        problem = item["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
        complaints.setdefault(f"{key}{value}: " if key else "", []).append(problem)
    return " ".join(f"{head}{', or '.join(problems)}." for head, problems in complaints.items())
