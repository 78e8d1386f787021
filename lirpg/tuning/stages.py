"""Training one stage's runs, each in an ordinary folder, and reading what they found."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lirpg.config import Config
from lirpg.engine.building import team_size
from lirpg.errors import RunError, UsageError
from lirpg.runs.folder import RunFolder
from lirpg.runs.identity import in_words
from lirpg.runs.limits import broken_limits
from lirpg.sweeps import driver
from lirpg.sweeps.command import Command
from lirpg.sweeps.local import LocalLauncher
from lirpg.sweeps.objective import Objective
from lirpg.sweeps.plan import Plan
from lirpg.sweeps.sweep_file import Sweep
from lirpg.sweeps.trial import Trial
from lirpg.sweeps.worker import grouped, last_error, train_group

_TOGETHER = 4  # the most runs in one process, each of which has its own environments


def train(folder: Path, configs: Sequence[tuple[str, Config]], workers: int) -> list[Trial]:
    """One run for each name and config. Those that a stopped command finished or began are kept."""
    plan = Plan(Sweep("grid", {}, {}, Command(), Objective(), None, None, {}), folder)
    for name, config in configs:
        path = folder / f"{name}-seed{config.seed}"
        if (stored := RunFolder(path)).never_stepped():  # so that a mistake can be corrected
            stored.clear()
        config = config.model_copy(update={"run_dir": str(path)})
        plan.trials.append(Trial(path.name, config, path))
    plan.recall({})
    for trial in plan.trials:
        if found := trial.difference:
            why = f"there, {in_words(found.settings, 'here it is')}" if found.settings else found
            raise UsageError(
                f"{trial.path} is not the run that this command needs: {why}. "
                "Use the config and the --budget that it was made with, or another --out."
            )
    if todo := [trial for trial in plan.trials if not trial.done()]:
        _train(plan, todo, workers)
    for trial in plan.trials:
        if not trial.done():
            reason = last_error(trial) or f"see {trial.log}."
            raise RunError(f"{trial.path} failed: {reason} Once that is mended, tune goes on.")
    return plan.trials


def _train(plan: Plan, todo: list[Trial], workers: int) -> None:
    alone = bool(todo[0].config.env.vector_factory)  # Isaac cannot make a second in one process
    together = 1 if alone else min(_TOGETHER, math.ceil(len(todo) / workers))
    if workers == 1 and not alone:  # here, where the classes of a script or a notebook are
        for group in grouped(todo, together):
            train_group(group, "the same `lirpg tune` command")
    elif stop := driver.execute(
        plan, LocalLauncher(workers, together), lambda _: None
    ).interruption:
        raise stop


def score(trial: Trial) -> float:
    """The mean objective of the episodes that began within a fifth of the run, as late as is fair.

    Of those that began too late for the longest episode to end, only the short ones were recorded.
    """
    episodes = pd.read_csv(RunFolder(trial.path).episodes)
    if episodes.empty:
        raise RunError(
            f"{trial.path} finished no episode, so it has no score. "
            "Raise total_steps, or give the environment a time limit."
        )
    copies = trial.config.env.num_envs * team_size(trial.config)
    spans, steps = episodes["length"] * copies, trial.summary()["steps"]
    starts, latest = episodes["step"] - spans, steps - spans.max()
    earliest = min(latest - 0.2 * steps, starts[starts <= latest].max())
    return float(episodes["return"][starts.between(earliest, latest)].mean())


def breaches(trials: Sequence[Trial]) -> list[str]:
    """The limits that one run broke, if at least half of the runs broke some."""
    found = [broken_limits(RunFolder(trial.path), trial.config) for trial in trials]
    return sorted(found, key=len)[len(found) // 2]


def metrics(trial: Trial) -> pd.DataFrame:
    """A row for each step."""
    rows = pd.read_json(RunFolder(trial.path).metrics, lines=True, precise_float=True)
    return rows.groupby("step").last()
