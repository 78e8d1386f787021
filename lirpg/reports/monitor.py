"""Stable-Baselines3's monitor files, as runs of a method of their own."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pandas as pd

from lirpg.errors import UNREADABLE, UsageError, describe
from lirpg.reports import monitor_names as names
from lirpg.reports.monitor_file import Log, read_logs
from lirpg.reports.records import SB3, WINDOW, Record, learning_curve, make_record

_ATARI = re.compile(r"(?!.*-ram)(?:ALE/|\w+(?:NoFrameskip|Deterministic)-v)")
_FRAME_SKIP = 4  # of AtariWrapper, which `make_atari_env` puts around the monitor
_START_UP = 60.0  # seconds, for a log that has no episode to say when stepping began


def read_monitors(files: Iterable[Path], tasks: Collection[str]) -> tuple[list[Record], list[str]]:
    """Runs and warnings. `tasks` are those of the other runs, for files that name none."""
    logs, notes = [], list[str]()
    for file in files:
        try:
            logs += read_logs(file, notes)
        except UNREADABLE as error:
            why = str(error) if isinstance(error, UsageError) else describe(error)
            notes.append(f"Left out: cannot read {file} ({why}).")
    named = {log.task for log in logs if log.task}
    by_place = defaultdict(list)
    for log in _of_training(logs, notes):
        if task := log.task or _guess_task(log, tasks, named, notes):
            by_place[names.place_of_copies(log.file), task].append(log)
    runs = [
        (place, task, copies)
        for (common, task), candidates in by_place.items()
        for place, copies in _runs(common, candidates, notes)
    ]
    shared = _shared(place for place, _, _ in runs)
    paths = [names.seed_and_method(place, task, shared) for place, task, _ in runs]
    # What all the paths share says nothing, and would tie an export to one machine.
    shared = _shared(method.parent for _, method, _ in paths)
    records, numbered = [], defaultdict(list)
    for (place, task, copies), (seed, method, bare) in zip(runs, paths, strict=True):
        config = {"algo": SB3, "env": {"id": task}, "seed": seed}
        records.append(
            _record(copies, config | {"monitor": "/".join(method.parts[shared:])}, notes)
        )
        if bare and place == names.place_of(copies[0].file) and names.own_name(copies[0].file):
            numbered[method, task].append(copies[0])
    notes += [
        f"{_listed(together)} began together, and were taken to be seeds. If they are copies of "
        "one run's environment, number them as in env0.monitor.csv."
        for seeds in numbered.values()
        for together in _begun_together([log for log in seeds if log.start])
        if len(together) > 1
    ]
    return records, list(dict.fromkeys(notes))


def _shared(paths: Iterable[Path]) -> int:
    return len(Path(os.path.commonpath(list(paths) or [Path("/")])).parts)


def _listed(logs: list[Log]) -> str:
    more = f" and {len(logs) - 2:,} more" if len(logs) > 2 else ""
    return (", " if more else " and ").join(log.source for log in logs[:2]) + more


def _of_training(logs: list[Log], notes: list[str]) -> list[Log]:
    """Without the logs of evaluations, wherever there is a log of training to take instead."""
    trained = [log for log in logs if not names.evaluated(log.file)]
    folders = {folder for log in trained for folder in Path(os.path.abspath(log.file)).parents}
    # The one environment of an EvalCallback is often given the folder of the numbered copies.
    numbered = defaultdict(set)
    for log in trained:
        if (place := names.place_of_copies(log.file)) != names.place_of(log.file):
            numbered[place].add(log.task)
    kept, evaluations = list[Log](), list[Log]()
    for log in logs:
        tasks = set() if names.own_name(log.file) else numbered[names.place_of(log.file)]
        beside = tasks and (not log.task or tasks & {log.task, None})
        (evaluations if beside or names.evaluated(log.file) in folders else kept).append(log)
    if evaluations:
        notes.append(
            f"Left out: {_listed(evaluations)}, taken to log evaluation and not training. "
            "To count such a file, give it a name of its own without the word eval."
        )
    return kept


def _guess_task(log: Log, ours: Collection[str], theirs: set[str], notes: list[str]) -> str | None:
    in_path = [task for task in {*ours, *theirs} if task in str(log.file)]
    candidates = in_path or [*ours] or ([*theirs] if len(theirs) == 1 else ["an unnamed task"])
    if len(candidates) > 1:
        notes.append(
            f"Left out: {log.source} names no task. Put the task's id in its folder's name."
        )
        return None
    notes.append(f"{log.source} names no task, and was taken to be on {candidates[0]}.")
    return candidates[0]


def _runs(common: Path, logs: list[Log], notes: list[str]) -> Iterator[tuple[Path, list[Log]]]:
    """Files whose names differ only in a copy's number, as runs, each with its place."""
    runs = [logs]
    if all(log.start is not None for log in logs):
        runs = _begun_together(logs)
    elif len(logs) > 1:
        notes.append(
            f"{_listed(logs)} do not all say when they began, and were taken to be copies of one "
            "run's environment. If they are seeds, name them as in seed0.monitor.csv."
        )
    for copies in runs:
        first = min(copies, key=lambda log: (len(log.file.name), log.file))
        yield common if len(runs) == 1 else names.place_of(first.file), copies


def _begun_together(logs: list[Log]) -> list[list[Log]]:
    """A vector environment makes all of its copies before any of them ends an episode."""
    runs: list[list[Log]] = []
    stepping = -float("inf")
    for log in sorted(logs, key=lambda log: log.start or 0):
        start = log.start or 0
        first_end = start + next(iter(log.episodes["t"]), _START_UP)
        if start > stepping:
            runs.append([])
            stepping = first_end
        runs[-1].append(log)
        stepping = min(stepping, first_end)
    return runs


def _record(copies: list[Log], config: dict, notes: list[str]) -> Record:
    episodes = _by_time(copies)
    ends, returns = episodes["l"].cumsum().to_numpy(int), episodes["r"].to_numpy(float)
    if _ATARI.match(task := copies[0].task or ""):
        ends = ends // _FRAME_SKIP
        notes.append(
            f"The monitor files of {task} were assumed to count frames, {_FRAME_SKIP} to a step, "
            "as they do under Stable-Baselines3's Atari wrapper."
        )
    steps = int(ends.max(initial=0))
    score = float(returns[-WINDOW:].mean()) if len(returns) else None
    facts = {"status": "finished", "steps": steps, "config": config, "final_return": score}
    record = make_record(facts, min(log.source for log in copies))
    record.curve = learning_curve(ends, returns, steps)
    if "success" in episodes:
        known = episodes["success"].notna().to_numpy()
        successes = episodes["success"].to_numpy(float)[known]
        record.metrics["success_rate"] = learning_curve(ends[known], successes, steps)
    return record


def _by_time(copies: list[Log]) -> pd.DataFrame:
    """A clock that started again goes on from the latest time that any copy had reached."""
    episodes = pd.concat([log.episodes for log in copies], ignore_index=True)
    if any(log.start is None for log in copies):  # so the parts are in the order of the file
        episodes["start"] = episodes["part"] * episodes["t"].sum()
    lengths = episodes.groupby(["part", "restarted"])["t"].max()
    before = (lengths.groupby("part").cumsum() - lengths).rename("before")
    episodes = episodes.join(before, on=["part", "restarted"])
    clock = episodes["start"] + episodes["before"] + episodes["t"]
    return episodes.iloc[clock.to_numpy().argsort(kind="stable")]
