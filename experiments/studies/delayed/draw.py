"""The tables of the studies of delayed and sparse rewards, from their committed results."""

from pathlib import Path

import numpy as np
import pandas as pd

import lirpg
from experiments.studies.cells import number, with_t_interval
from lirpg.reports.tables import Table
from lirpg.tuning.result import interval

HERE = Path(__file__).parent
# Each task's title, and the decimals of its return.
TASKS = {
    "cartpole": ("CartPole", 0),
    "maze": ("Maze", 2),
    "peak": ("Peak", 2),
}
CONTROLS = {
    "none": "PPO alone",
    "constant": "A constant",
    "frozen": "LIRPG's network, frozen",
    "redistribution": "Redistribution",
}
ROBOTS, STEPS = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5"), 300_000


def against_controls(shown: dict[str, str], learners: dict[str, str]) -> Table:
    """The returns of the arms in `shown`, and each learner's lead over the best control."""
    results = pd.read_json(HERE / "results.jsonl", lines=True).set_index(["task", "arm"]).returns
    columns = []
    for task, (_, decimals) in TASKS.items():
        returns = results[task].map(np.array)
        column = [with_t_interval(returns[arm], decimals) for arm in shown]
        best = max((returns[arm] for arm in CONTROLS), key=np.mean)
        for own in returns[list(learners)]:
            lead = interval(own, best)
            ends = (number(x, decimals) for x in (lead.mean, lead.low, lead.high))
            column.append("{} [{}, {}]".format(*ends))
        columns.append(column)
    names = [*shown.values(), *(f"{name} less the best control" for name in learners.values())]
    rows = [list(row) for row in zip(names, *columns, strict=True)]
    return Table(["", *(title for title, _ in TASKS.values())], rows, range(1, len(TASKS) + 1))


def cheap() -> Table:
    return against_controls(CONTROLS | {"lirpg": "LIRPG"}, {"lirpg": "LIRPG"})


def estimators() -> Table:
    arms = {name: name for name in ("implicit", "es", "pbt")}
    return against_controls(arms, arms)


def spread(returns: pd.Series) -> str:
    return f"{number(returns.mean())} ({number(returns.min())} to {number(returns.max())})"


def robots() -> Table:
    """PPO's runs are those of the reproduction, whose settings `delayed/ppo` has."""
    file = HERE.parents[1] / "reproduction/results/redistribute.jsonl"
    ppo = lirpg.load_runs(file).query("`intrinsic.kind` == 'redistribute'").set_index("path")
    curves = lirpg.load_metrics(file).dropna(subset="final_return").groupby("path")
    ppo["early"] = curves.apply(lambda own: np.interp(STEPS, own.step, own.final_return))
    methods = [
        ("delayed/sac", STEPS, lirpg.load_runs(HERE / "sac.jsonl"), "final_return"),
        ("delayed/ppo", STEPS, ppo, "early"),
        ("delayed/ppo", 1_000_000, ppo, "final_return"),
    ]
    rows = [
        [name, f"{steps:,}", *(spread(runs[runs["env.id"] == robot][score]) for robot in ROBOTS)]
        for name, steps, runs, score in methods
    ]
    return Table(["Preset", "Steps", *ROBOTS], rows, range(1, 2 + len(ROBOTS)))
