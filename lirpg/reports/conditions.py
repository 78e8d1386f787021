"""A run's config as dotted keys, and the KEY=VALUE conditions that pick runs by it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from lirpg.config import Config, flatten, parse_overrides
from lirpg.config.schema import Intrinsic
from lirpg.errors import UsageError, suggest
from lirpg.reports.records import Record

Conditions = dict[str, list[Any]]


def complete(config: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys. One that was added after the run was made gets today's default."""
    flat = flatten(config)
    return _defaults(flat.get("intrinsic.kind", "none")) | flat


@cache
def _defaults(kind: str) -> dict[str, Any]:
    try:
        intrinsic = Intrinsic.model_validate({"kind": kind})
    except ValueError:  # a kind of another version
        intrinsic = Intrinsic()
    return flatten(Config().model_dump() | {"intrinsic": intrinsic.model_dump()})


def check_key(key: str, known: Collection[str], option: str) -> None:
    if key not in known:
        hint = suggest(key, known) or " `lirpg config` lists the keys."
        raise UsageError(f"{option}: no run has the key {key}.{hint}")


def parse_conditions(words: Iterable[str], known: Collection[str], option: str) -> Conditions:
    conditions: Conditions = {}
    for word in words:
        key, equals, _ = word.partition("=")
        if not equals:
            raise UsageError(f"{option} expected KEY=VALUE, not {word}. Paths go before options.")
        check_key(key, known, option)
        conditions.setdefault(key, []).append(parse_overrides([f"--{word}"])[key])
    return conditions


def select(records: list[Record], where: Sequence[str]) -> list[Record]:
    flats = [complete(record.config) for record in records]
    conditions = parse_conditions(where, set().union(*flats), "--where")
    chosen = [run for run, flat in zip(records, flats, strict=True) if matches(flat, conditions)]
    if not chosen:
        raise UsageError(f"no run matches --where {' '.join(where)}. Check the values.")
    return chosen


def matches(flat: Mapping[str, Any], conditions: Conditions) -> bool:
    """Every key has one of the values given for it. Text matches in any letter case."""
    return all(_folded(flat.get(key)) in map(_folded, values) for key, values in conditions.items())


def _folded(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value
