"""Sorting runs into groups: the seeds of one method on one task."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lirpg.config import settings
from lirpg.reports.conditions import complete
from lirpg.reports.records import Record


@dataclass
class Group:
    task: str
    family: str  # the learner and the reward, or the name that the user gave
    settings: dict[str, Any]
    named: bool  # by the user
    runs: list[Record] = field(default_factory=list)
    method: str = ""  # the family, and what tells this group from the others


def identity(value: Any) -> str:
    """Equal for equal settings, where 1 is 1.0 and the order of keys does not matter."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    return json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)


def group_runs(
    records: Sequence[Record], tasks: Sequence[str], labels: Sequence[str | None]
) -> tuple[list[Group], list[str]]:
    """Groups with their runs in order of seed, and warnings. `labels` are the user's names."""
    chosen = [settings(complete(record.config)) for record in records]
    warnings = _drop_keys_of_other_versions(chosen)
    groups: dict[tuple[str, str | None, str], Group] = {}
    for record, task, label, own in zip(records, tasks, labels, chosen, strict=True):
        new = Group(task, label or _family(own), own, named=label is not None)
        groups.setdefault((task, label, identity(own)), new).runs.append(record)
    for group in groups.values():
        group.runs.sort(key=lambda run: run.seed)
    return list(groups.values()), warnings


def _family(own: dict[str, Any]) -> str:
    algo, kind = own["algo"].upper(), own["intrinsic.kind"]
    words = {"lirpg": "LIRPG", "rnd": "RND", "constant": "constant bonus", "count": "count bonus"}
    return algo if kind == "none" else f"{algo} + {words.get(kind, kind)}"


def _drop_keys_of_other_versions(chosen: list[dict[str, Any]]) -> list[str]:
    """An unknown key has no default to fill in. It splits runs only if it takes two values."""
    known = complete({})
    comparable = defaultdict(list)
    for own in chosen:
        comparable[_family(own)].append(own)
    assumed = set()
    for family in comparable.values():
        for key in {key for own in family for key in own if key not in known}:
            values = [identity(own[key]) for own in family if key in own]
            if len(set(values)) == 1 and not key.startswith("env.kwargs."):
                assumed |= {f"{key}={values[0]}"} if len(values) < len(family) else set()
                for own in family:
                    own.pop(key, None)
    return [
        f"Only some runs have {setting}, a key of another version. It was taken to change nothing."
        for setting in sorted(assumed)
    ]


def differing_keys(groups: Iterable[Group], within: str = "task") -> list[str]:
    """The keys that take two values among groups that agree on the attribute `within`."""
    groups = list(groups)
    keys = {key: None for group in groups for key in group.settings}
    seen: defaultdict[tuple[str, ...], set[str | None]] = defaultdict(set)
    for group in groups:
        for key in keys:
            if applies(key, group):
                # Each kind of reward has its own weights, and its name already says which it is.
                kind = group.settings["intrinsic.kind"] if key.startswith("intrinsic.") else ""
                seen[key, getattr(group, within), kind].add(value_id(key, group))
    differing = {key for (key, _, _), values in seen.items() if len(values) > 1}
    return [key for key in keys if key in differing]


def applies(key: str, group: Group) -> bool:
    """Whether the group's learner and reward read this key, or would if it were set."""
    probe = {name: group.settings[name] for name in ("algo", "intrinsic.kind")}
    return key in group.settings or key in settings({key: 0} | probe)


def value_id(key: str, group: Group) -> str | None:
    return identity(group.settings[key]) if key in group.settings else None
