"""The table and the figures of the study of lifetimes, from its committed results."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.studies.cells import with_t_interval
from lirpg.reports.drawing import COLOURS
from lirpg.reports.tables import Table

HERE = Path(__file__).parent
TASKS = {"rooms": "Rooms", "abc": "Random ABC", "changing": "Changing ABC"}
DRAWN = {
    "learned": "Learned reward",
    "extrinsic": "Extrinsic reward",
    "constant": "+ constant",
    "count": "+ constant and counts",
    "redistribution": "Redistribution",
}
OTHERS = {
    "frozen": "The reward network, untrained",
    "no-memory": "Learned, with no memory",
    "episode-objective": "Learned, for each episode's return",
    "learned-permuted": "Learned, then the actions permuted",
    "q-learned": "Learned, then Q-learning agents",
    "q-extrinsic": "Extrinsic reward, Q-learning agents",
}
results = pd.read_json(HERE / "results.jsonl", lines=True)


def figure():
    drawing = Figure(figsize=(7.5, 2.6))
    for axes, (task, title) in zip(drawing.subplots(1, 3), TASKS.items(), strict=True):
        for colour, (arm, name) in zip(COLOURS, DRAWN.items(), strict=False):
            curves = np.array(
                results.episodes[(results.task == task) & (results.arm == arm)].tolist()
            )
            episodes, front = np.arange(1, curves.shape[1] + 1), 3 if arm == "learned" else 2
            axes.plot(episodes, curves.mean(0), color=colour, label=name, zorder=front)
            axes.fill_between(episodes, curves.min(0), curves.max(0), color=colour, alpha=0.2, lw=0)
        axes.set(title=title, xlabel="Episode of a life")
    drawing.axes[0].set_ylabel("Return")
    drawing.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(DRAWN))
    return drawing


def paper_figure():
    rows = pd.read_json(HERE / "paper.jsonl", lines=True)
    drawing = Figure(figsize=(7.5, 2.9))
    training, life, choice = drawing.subplots(1, 3)
    learned = rows[rows.arm == "learned"].groupby("entropy")
    arms = {f"Learned, outer entropy {entropy:g}": seeds for entropy, seeds in learned}
    arms["Extrinsic, rate 1"] = rows[rows.rate == 1]
    for colour, (name, seeds) in zip(COLOURS, arms.items(), strict=False):
        for row in seeds.dropna(subset="curve").itertuples():
            steps, returns = np.transpose(row.curve)
            smooth = pd.Series(returns).rolling(10, min_periods=1).mean()
            training.plot(steps / steps[-1] * row.outer_steps, smooth, color=colour, lw=0.8)
        earned, if_best, if_not = np.mean(
            seeds[["episodes", "a_if_best", "a_if_not"]].to_numpy().tolist(), axis=0
        )
        episodes = range(1, len(earned) + 1)
        life.plot(episodes, earned, color=colour, label=name)
        choice.plot(episodes, if_best, color=colour)
        choice.plot(episodes, if_not, color=colour, ls="--")
    training.set(xlabel="Outer step", ylabel="Mean return of an episode", ylim=(-0.05, 0.44))
    life.set(xlabel="Episode of a life", ylabel="Return", ylim=training.get_ylim())
    choice.set(xlabel="Episode of a life", ylabel="Share that take A", ylim=(-0.03, 1.03))
    for axes in (training, life):
        for level in (0.25, 0.396):
            axes.axhline(level, color="grey", lw=0.8, ls=":")
    for style, name in (("-", "A is the best object"), ("--", "C is the best object")):
        choice.plot([], [], color="black", ls=style, label=name)
    drawing.legend(loc="outside lower center", ncols=3)
    return drawing


def table():
    cells = results.pivot_table("score", "arm", "task", with_t_interval, fill_value="")
    rows = [[name, *cells.loc[arm, list(TASKS)]] for arm, name in (DRAWN | OTHERS).items()]
    return Table(["", *TASKS.values()], rows, numeric=range(1, len(TASKS) + 1))
