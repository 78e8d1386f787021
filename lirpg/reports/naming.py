"""Readable names for groups, such as `PPO + LIRPG (meta.lr=0.0003)`."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from lirpg.config import presets
from lirpg.config.stored import defaults
from lirpg.reports.conditions import FREE_OF_PRESET, follows, preset_settings
from lirpg.reports.family import family
from lirpg.reports.grouping import Group, differing_keys, identity, peers, value_id

_MOST_KEYS = 3  # beyond this, a name keeps only the keys that it needs
# A comparison across these is no fair one.
_NEVER_HIDDEN = (
    "env.reward_delay",
    "total_steps",
    "env.reward_from",
    "code.",
    "lender",
    "first_planned",
)


def name_groups(groups: Sequence[Group]) -> None:
    """Set each group's method. No two groups of a task get the same one.

    A key that differs only between tasks is left out, so that a method tuned for each task is
    still one method.
    """
    pools = defaultdict(list)
    for group in groups:
        pools[group.label].append(group)
    for label, pool in pools.items():
        keys = differing_keys(pool)
        if label is None:
            keys = [key for key in keys if key not in ("algo", "intrinsic.kind")]
        elif len({group.settings["intrinsic.kind"] for group in pool}) > 1:
            keys = list(dict.fromkeys(["intrinsic.kind", *keys]))
        _name_pool(pool, keys if len(keys) <= _MOST_KEYS else _needed(keys, pool))
        if label is None and set(keys) - set(FREE_OF_PRESET):
            _name_after_presets(pool, [key for key in keys if key in FREE_OF_PRESET])
    taken: Counter[tuple[str, str]] = Counter()
    for group in sorted(groups, key=lambda group: (not group.label, identity(group.settings))):
        taken[group.task, group.method] += 1
        if (count := taken[group.task, group.method]) > 1:  # a user's name is an automatic one too
            group.method += f" #{count}"


def _name_pool(pool: list[Group], keys: list[str], heads: Sequence[str] = ()) -> None:
    """Each name is a head, by default the label or family, and then the values of the keys."""
    shown = {key: _spellings([g.settings[key] for g in pool if key in g.settings]) for key in keys}
    # One kind of reward varying its weight is no reason to lengthen the names of the others.
    values = defaultdict(set)
    for group, key in itertools.product(pool, keys):
        values[key, group.task, peers(key, group)].add(value_id(key, group))
    varied = {(key, among) for (key, _, among), seen in values.items() if len(seen) > 1}
    for group, head in zip(pool, heads or [g.label or g.family for g in pool], strict=True):
        details = [
            f"{key.removeprefix('terms.')}={shown[key][identity(group.settings[key])]}"
            for key in keys
            if key in group.settings
            and (
                key == "intrinsic.kind"
                or not (among := peers(key, group))
                or (key, among) in varied
            )
        ]
        group.method = f"{head} ({', '.join(details)})" if details else head


def _name_after_presets(pool: list[Group], keys: list[str]) -> None:
    """Where presets are compared with each other, their names say more than their keys do."""
    known = {name: preset_settings(name) for name in presets()}
    # What every method overrides alike, such as a shorter rollout, tells none of them apart.
    shared = [key for key in pool[0].settings if len({value_id(key, g) for g in pool}) == 1]
    by_method = defaultdict(list)
    for group in pool:
        if group.method != group.family:
            by_method[group.method].append(group)
    found: list[tuple[Group, str]] = []
    heads: dict[str, str] = {}
    for groups in by_method.values():
        if fitting := [n for n in known if all(_fits(g, known[n], shared) for g in groups)]:
            own = groups[0].settings.items()
            name = max(fitting, key=lambda n: sum(known[n].get(k) == v for k, v in own))
            # Some presets differ only in the task, the delay or the length. They are one method.
            found += [(group, heads.setdefault(_recipe(known[name]), name)) for group in groups]
    if len(heads) > 1:
        for group, _ in found:
            group.by_keys = group.method
        _name_pool([group for group, _ in found], keys, [head for _, head in found])


def _fits(group: Group, preset: dict[str, Any], shared: list[str]) -> bool:
    """It differs only in shared keys, and still has most of what the preset sets."""
    own, usual = group.settings, defaults(preset["intrinsic.kind"])
    special = [k for k in preset if preset[k] != usual.get(k) and k not in FREE_OF_PRESET]
    kept = sum(own.get(key) == preset[key] for key in special)
    return (
        family(preset) == group.family and follows(own, preset, shared) and 2 * kept > len(special)
    )


def _recipe(preset: dict[str, Any]) -> str:
    return identity({key: value for key, value in preset.items() if key not in FREE_OF_PRESET})


def _needed(keys: list[str], pool: list[Group]) -> list[str]:
    """Few keys that still tell the groups apart: each time, the one that separates the most."""
    ids = {key: [value_id(key, group) for group in pool] for key in keys}

    def count(some: list[str]) -> int:
        heads = [group.label or group.family for group in pool]
        return len(set(zip(heads, *(ids[key] for key in some), strict=True)))

    chosen = [key for key in keys if key.startswith(_NEVER_HIDDEN)]
    while count(chosen) < count(keys):
        chosen.append(max(keys, key=lambda key: count([*chosen, key])))
    return [key for key in keys if key in chosen]


def _spellings(values: list[Any]) -> dict[str, str]:
    """The shortest spelling, from three digits up, that keeps the values apart."""
    distinct = {identity(value): value for value in values}
    for modules, digits in itertools.product((False, True), range(3, 18)):
        spelled = {name: spell(value, digits, modules) for name, value in distinct.items()}
        if len(set(spelled.values())) == len(distinct):
            return spelled
    return {name: name for name in distinct}


def spell(value: Any, digits: int = 12, modules: bool = True) -> str:
    """As a person would write it. Without `modules`, a wrapper goes by its class's name alone."""

    def inner(item: Any) -> str:
        return spell(item, digits, modules)

    match value:
        case float() if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        case float():
            return f"{value:.{digits}g}"
        case {"name": str(name), "kwargs": dict(kwargs)}:
            return (name if modules else name.rpartition(":")[2]) + (
                inner(kwargs) if kwargs else ""
            )
        case None:
            return "null"
        case []:
            return "none"
        case [{"name": _, "kwargs": _}, *_]:
            return "+".join(map(inner, value))
        case list():
            return f"[{', '.join(map(inner, value))}]"
        case dict():
            return f"({', '.join(f'{key}={inner(item)}' for key, item in value.items())})"
    return str(value).lower() if isinstance(value, bool) else str(value)


def natural_order(name: str) -> list[tuple[float, str]]:
    """A sort key that puts delay=5 before delay=20."""
    parts = re.split(r"([0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?)", name)
    return [(float(part) if index % 2 else 0.0, part) for index, part in enumerate(parts)]
