"""Readable names for groups, such as `PPO + LIRPG (meta.lr=0.0003)`."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from lirpg.reports.grouping import Group, differing_keys, identity, value_id

_MOST_KEYS = 3  # beyond this, a name keeps only the keys that it needs
_NEVER_HIDDEN = ("env.reward_delay", "total_steps")  # a comparison across these is no fair one


def name_groups(groups: Sequence[Group]) -> None:
    """Set each group's method. No two groups of a task get the same one.

    A key that differs only between tasks is left out, so that a method tuned for each task is
    still one method.
    """
    pools = defaultdict(list)
    for group in groups:
        pools[group.family if group.named else None].append(group)
    for label, pool in pools.items():
        keys = differing_keys(pool)
        if label is None:
            keys = [key for key in keys if key not in ("algo", "intrinsic.kind")]
        elif len({group.settings["intrinsic.kind"] for group in pool}) > 1:
            keys = list(dict.fromkeys(["intrinsic.kind", *keys]))
        _name_pool(pool, keys if len(keys) <= _MOST_KEYS else _needed(keys, pool))
    taken: Counter[tuple[str, str]] = Counter()
    for group in sorted(groups, key=lambda group: (not group.named, identity(group.settings))):
        taken[group.task, group.method] += 1
        if (count := taken[group.task, group.method]) > 1:  # a user's name is an automatic one too
            group.method += f" #{count}"


def _name_pool(pool: list[Group], keys: list[str]) -> None:
    shown = {key: _spellings([g.settings[key] for g in pool if key in g.settings]) for key in keys}
    # One kind of reward varying its weight is no reason to lengthen the names of the others.
    by_kind = {
        kind: differing_keys(g for g in pool if g.settings["intrinsic.kind"] == kind)
        for kind in {group.settings["intrinsic.kind"] for group in pool}
    }
    for group in pool:
        varied = [*by_kind[group.settings["intrinsic.kind"]], "intrinsic.kind"]
        details = [
            f"{key}={shown[key][identity(group.settings[key])]}"
            for key in keys
            if key in group.settings and (key in varied or not key.startswith("intrinsic."))
        ]
        group.method = f"{group.family} ({', '.join(details)})" if details else group.family


def _needed(keys: list[str], pool: list[Group]) -> list[str]:
    """Few keys that still tell the groups apart: each time, the one that separates the most."""
    ids = {key: [value_id(key, group) for group in pool] for key in keys}

    def count(some: list[str]) -> int:
        return len(set(zip([g.family for g in pool], *(ids[key] for key in some), strict=True)))

    chosen = [key for key in keys if key in _NEVER_HIDDEN]
    while count(chosen) < count(keys):
        chosen.append(max(keys, key=lambda key: count([*chosen, key])))
    return [key for key in keys if key in chosen]


def _spellings(values: list[Any]) -> dict[str, str]:
    """The shortest spelling, from three digits up, that keeps the values apart."""
    distinct = {identity(value): value for value in values}
    for digits in range(3, 18):
        spelled = {name: spell(value, digits) for name, value in distinct.items()}
        if len(set(spelled.values())) == len(distinct):
            return spelled
    return {name: name for name in distinct}


def spell(value: Any, digits: int = 12) -> str:
    if isinstance(value, float):
        return (
            str(int(value)) if value.is_integer() and abs(value) < 1e15 else f"{value:.{digits}g}"
        )
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def natural_order(name: str) -> list[tuple[float, str]]:
    """A sort key that puts delay=5 before delay=20."""
    parts = re.split(r"([0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?)", name)
    return [(float(part) if index % 2 else 0.0, part) for index, part in enumerate(parts)]
