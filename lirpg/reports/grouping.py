"""Sorting runs into groups: the seeds of one method on one task."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from lirpg.config import settings
from lirpg.config.stored import defaults
from lirpg.reports.conditions import OPEN_ENDED
from lirpg.reports.family import family, term_names
from lirpg.reports.records import SB3, Record

_KNOWN = defaults()
_SCHEDULES = {key for key in _KNOWN if key.endswith(".lr_schedule")}


@dataclass
class Group:
    task: str
    family: str  # the learner and the rewards
    settings: dict[str, Any]
    label: str | None  # the name that the user gave
    runs: list[Record] = field(default_factory=list)
    method: str = ""  # the label or family, and what tells this group from the others
    by_keys: str = ""  # that name, where a preset's has taken its place

    @property
    def plain(self) -> bool:
        """One of our learners, on the environment's reward alone."""
        own = self.settings
        return own["intrinsic.kind"] == "none" and own["algo"] != SB3 and not term_names(own)


def identity(value: Any) -> str:
    """Equal for equal settings, where 1 is 1.0 and the order of keys does not matter."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    return json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)


def group_runs(
    records: Sequence[Record], tasks: Sequence[str], labels: Sequence[str | None]
) -> tuple[list[Group], list[str]]:
    """Groups with their runs in order of seed, and warnings. `labels` are the user's names."""
    chosen = [settings(record.flat) for record in records]
    families = [family(record.flat) for record in records]
    warnings = _drop_keys_of_other_versions(chosen, families)
    warnings += _add_versions(records, chosen) + _add_plans(records, chosen)
    groups: dict[tuple[str | None, ...], Group] = {}
    for record, task, label, own, kin in zip(records, tasks, labels, chosen, families, strict=True):
        new = Group(task, kin, own, label)
        groups.setdefault((task, label, kin, identity(own)), new).runs.append(record)
    for group in groups.values():
        group.runs.sort(key=lambda run: run.seed)
        recorded = {name for run in group.runs for name in _versions(run)}
        if older := next((run for run in group.runs if recorded - _versions(run).keys()), None):
            lacking = sorted(name for _, name in recorded - _versions(older).keys())
            warnings.append(
                f"Assumed the same: {older.source} is too old to record the version of "
                f"{', '.join(lacking)}, and is pooled with newer runs."
            )
    return list(groups.values()), warnings


def _drop_keys_of_other_versions(chosen: list[dict[str, Any]], families: list[str]) -> list[str]:
    """An unknown key has no default to fill in. It splits runs only if it takes two values."""
    comparable = defaultdict(list)
    for own, kin in zip(chosen, families, strict=True):
        comparable[kin].append(own)
    assumed = set()
    for members in comparable.values():
        for key in {key for own in members for key in own if key not in _KNOWN}:
            values = [identity(own[key]) for own in members if key in own]
            if len(set(values)) == 1 and not key.startswith(OPEN_ENDED):
                assumed |= {f"{key}={values[0]}"} if len(values) < len(members) else set()
                for own in members:
                    own.pop(key, None)
    return [
        f"Only some runs have {setting}, a key of another version. It was taken to change nothing."
        for setting in sorted(assumed)
    ]


def _versions(run: Record) -> dict[tuple[str, str], str]:
    """The hashes of what a config only names, by a key for the hash and by that name."""
    hashes: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for code in (run.code, *(leg.code for leg in run.legs)):  # it may change at a resume
        for module, digest in (code or {}).items():
            hashes[f"code.{module}", module][digest[:7]] = None
    if run.lender:
        paths = [str(v) for k, v in run.flat.items() if k.endswith(".load_from") and v]
        hashes["lender", ", ".join(paths)][run.lender[:7]] = None
    if _learns_weights(run.flat):  # which format 3 does by another rule
        for versions in filter(None, (*(leg.versions for leg in run.legs), run.versions)):
            rule = "1" if str(versions.get("lirpg")).startswith("0.1.") else "2"
            hashes["code.weight_rule", "lirpg's rule for learned weights"][rule] = None
    return {name: "+".join(digests) for name, digests in hashes.items()}


def _learns_weights(flat: dict[str, Any]) -> bool:
    learns = (v for key, v in flat.items() if key.startswith("terms.") and key.endswith(".learn"))
    return any(learns) and not flat.get("meta.frozen")


def _add_versions(records: Sequence[Record], chosen: list[dict[str, Any]]) -> list[str]:
    """Where one name stood for different things, the hash becomes one more setting."""
    versions, seen = [_versions(run) for run in records], defaultdict(set)
    for name, version in (item for of_run in versions for item in of_run.items()):
        seen[name].add(version)
    changed = [name for name, all in seen.items() if len(all) > 1 or "+" in min(all)]
    for own, of_run in zip(chosen, versions, strict=True):
        own |= {key: of_run[key, name] for key, name in changed if (key, name) in of_run}
    return [
        f"Different {'lenders' if key == 'lender' else 'code'}: {name} changed while these runs "
        f"were made ({key} is {' or '.join(sorted(seen[key, name]))}). "
        "Each version is a method of its own."
        for key, name in changed
    ]


def _add_plans(records: Sequence[Record], chosen: list[dict[str, Any]]) -> list[str]:
    """A rate that decays to `total_steps` took another course if a resume moved that end."""
    moved = []
    for run, own in zip(records, chosen, strict=True):
        if all(v == "constant" for key, v in own.items() if key in _SCHEDULES):
            continue
        legs = [leg for leg, then in pairwise(run.legs) if then.step > leg.step] + run.legs[-1:]
        plans = [
            f"{leg.total_steps}" + f" until {then.step}" * (then.step < leg.total_steps)
            for leg, then in pairwise(legs)
            if leg.total_steps and leg.total_steps != then.total_steps
        ]
        if plans:
            own["first_planned"] = " then ".join(plans)
            moved.append(run.source)
    return [
        f"Different schedules: a resume moved the end of the learning rate's decay in {source}. "
        "It is kept apart from the runs that were planned at its length."
        for source in moved
    ]


def differing_keys(groups: Iterable[Group], within: str = "task") -> list[str]:
    """The keys that take two values among groups that agree on the attribute `within`."""
    groups = list(groups)
    keys = {key: None for group in groups for key in group.settings}
    seen: defaultdict[tuple[str, ...], set[str | None]] = defaultdict(set)
    for group in groups:
        for key in keys:
            if applies(key, group):
                seen[key, getattr(group, within), peers(key, group)].add(value_id(key, group))
    differing = {key for (key, _, _), values in seen.items() if len(values) > 1}
    return [key for key in keys if key in differing]


def peers(key: str, group: Group) -> str:
    """Equal for the groups among which a key's values are compared, and empty if that is all.

    Each kind of reward has settings of its own, and a group's name already says which it has.
    """
    if key.startswith(("terms.", "meta.frozen", "meta.weight_lr")):
        return group.label or group.family
    return group.settings["intrinsic.kind"] if key.startswith("intrinsic.") else ""


def applies(key: str, group: Group) -> bool:
    """Whether the group's learner and reward read this key, or would if it were set."""
    own = group.settings
    return key in own or (own["algo"] != SB3 and key not in _KNOWN)


def value_id(key: str, group: Group) -> str | None:
    return identity(group.settings[key]) if key in group.settings else None
