"""Training one stage's runs, each in an ordinary folder, and reading what they found."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lirpg.config import Config
from lirpg.errors import RunError, UsageError
from lirpg.runs.folder import RunFolder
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
        config = config.model_copy(update={"run_dir": str(path)})
        plan.trials.append(Trial(path.name, config, path))
    plan.recall({})
    for trial in plan.trials:
        if trial.difference:
            raise UsageError(
                f"{trial.path} is not the run that this command needs ({trial.difference}). "
                "Use the config and the --budget that it was made with, or another --out."
            )
    if todo := [trial for trial in plan.trials if not trial.done()]:
        _train(plan, todo, workers)
    for trial in plan.trials:
        if not trial.done():
            reason = last_error(trial) or f"see {trial.log}."
            raise RunError(f"{trial.path} failed: {reason} The same command goes on from there.")
    return plan.trials


def _train(plan: Plan, todo: list[Trial], workers: int) -> None:
    together = min(_TOGETHER, math.ceil(len(todo) / workers))
    if workers == 1:  # in this process, which alone has the classes of a script or a notebook
        for group in grouped(todo, together):
            train_group(group, "the same `lirpg tune` command")
    elif stop := driver.execute(
        plan, LocalLauncher(workers, together), lambda _: None
    ).interruption:
        raise stop


def score(trial: Trial) -> float:
    """The mean objective of the episodes that end in the last fifth of the steps, or the last."""
    episodes = pd.read_csv(RunFolder(trial.path).episodes)
    if episodes.empty:
        raise RunError(
            f"{trial.path} finished no episode, so it has no score. "
            "Raise total_steps, or give the environment a time limit."
        )
    since = min(0.8 * trial.config.total_steps, episodes["step"].iloc[-1])
    return float(episodes["return"][episodes["step"] >= since].mean())


def logged(trial: Trial, quantity: str) -> pd.DataFrame:
    """The metrics terms/NAME/`quantity`, with a column for each name and a row for each step."""
    metrics = pd.read_json(RunFolder(trial.path).metrics, lines=True, precise_float=True)
    own = metrics.groupby("step").last().filter(regex=f"^terms/.*/{quantity}$")
    return own.rename(columns=lambda name: name.split("/")[1]).astype(float)
