"""The KEY=VALUE conditions that pick runs by their configs."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from lirpg.config import flatten, load_config, parse_overrides, settings
from lirpg.config.loading import validate
from lirpg.config.overrides import nest
from lirpg.config.stored import defaults
from lirpg.errors import UsageError, suggest
from lirpg.reports.records import Record

# Keys whose names the user chooses. A run that lacks one differs from a run that has it.
OPEN_ENDED = ("env.kwargs.", "terms.")
# A preset is still itself on another task, at another delay and for another length of time.
FREE_OF_PRESET = ("env.id", "env.reward_delay", "total_steps")


def preset_settings(name: str) -> dict[str, Any]:
    return settings(json.loads(load_config(name).model_dump_json()))


def follows(own: Mapping[str, Any], preset: Mapping[str, Any], free: Iterable[str] = ()) -> bool:
    """Whether a run's settings are a preset's, apart from the `free` keys."""
    keys = {*own, *preset} - {*FREE_OF_PRESET, *free}
    return all(own.get(key) == preset.get(key) for key in keys)


def keys_of(records: Iterable[Record]) -> set[str]:
    return {key for run in records for key in run.flat}


def check_key(key: str, known: Collection[str], option: str) -> None:
    if key not in known:
        hint = suggest(key, known) or " `lirpg config` lists the keys."
        raise UsageError(f"{option}: no run has the key {key}.{hint}")


class Conditions:
    """Every key has one of the values given for it, in any spelling that a config accepts."""

    def __init__(self, words: Iterable[str], known: Collection[str], option: str) -> None:
        self.values: dict[str, list[Any]] = {}
        self._resolved: dict[str, Any] = {}
        sections = {key[:i] for key in known for i, letter in enumerate(key) if letter == "."}
        sections |= {prefix.rstrip(".") for prefix in OPEN_ENDED}
        for word in words:
            key, equals, text = word.partition("=")
            if not equals:
                raise UsageError(
                    f"{option} expected KEY=VALUE, not {word}. Paths go before options."
                )
            check_key(key, {*known, *sections, "preset"}, option)
            if key == "preset":
                values: list[Any] = [preset_settings(text)]
            else:  # the command line keeps quotes around a name, which YAML and Python take off
                values = [parse_overrides([f"--{word}"])[key]]
                if text == "~" or text.startswith(("'", '"')):
                    values.append(None if text == "~" else text[1:-1])
            self.values.setdefault(key, []).extend(values)

    def match(self, flat: Mapping[str, Any]) -> bool:
        given = self.values.items()
        return all(any(self._has(flat, key, value) for value in values) for key, values in given)

    def _has(self, flat: Mapping[str, Any], key: str, value: Any) -> bool:
        if key == "preset":
            return follows(settings(flat), value, free=self.values)
        if key in flat:
            return _same(flat[key], value) or _same(flat[key], self._resolve(flat, key, value))
        if isinstance(value, Mapping) and value:
            return all(self._has(flat, f"{key}.{name}", inner) for name, inner in value.items())
        if (spelled := flatten({key: value})) and key not in spelled:  # as in terms.coin=0.5
            return all(self._has(flat, name, inner) for name, inner in spelled.items())
        return value in (None, {}) and not any(name.startswith(f"{key}.") for name in flat)

    def _resolve(self, flat: Mapping[str, Any], key: str, value: Any) -> Any:
        """What the run's config would hold if it were given this value: `off` becomes false."""
        if (asked := f"{key}={value!r}") not in self._resolved:
            own = {k: v for k, v in flat.items() if k in defaults() or k.startswith(OPEN_ENDED)}
            try:
                config = validate(nest(own | {key: value}))
            except UsageError:  # so it is not this run's value
                return value
            self._resolved[asked] = flatten(config.model_dump()).get(key, value)
        return self._resolved[asked]


def _same(stored: Any, given: Any) -> bool:
    """Text matches in any letter case, and a tuple matches a list."""
    if isinstance(stored, str) and isinstance(given, str):
        return stored.lower() == given.lower()
    return stored == json.loads(json.dumps(given, default=str, skipkeys=True))


def select(records: list[Record], where: Sequence[str]) -> list[Record]:
    conditions = Conditions(where, keys_of(records), "--where")
    chosen = [run for run in records if conditions.match(run.flat)]
    if not chosen:
        raise UsageError(f"no run matches --where {' '.join(where)}. Check the values.")
    return chosen
