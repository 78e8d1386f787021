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
    drawing = Figure(figsize=(6.4, 2.6))
    training, life = drawing.subplots(1, 2)
    steps, returns = np.transpose(rows.curve[0])
    training.plot(steps / steps[-1] * rows.outer_steps[0], returns, color=COLOURS[0])
    training.set(xlabel="Outer step", ylabel="Mean return of an episode", ylim=(-0.05, 0.42))
    shown = rows[rows.rate.isna() | rows.rate.isin([0.1, 1])]
    for colour, row in zip(COLOURS, shown.itertuples(), strict=False):
        name = DRAWN[row.arm] + f", rate {row.rate:g}" * (row.arm != "learned")
        life.plot(range(1, len(row.episodes) + 1), row.episodes, color=colour, label=name)
    life.set(xlabel="Episode of a life", ylim=training.get_ylim())
    for axes in (training, life):
        for level, name in ((0.25, "always C"), (0.396, "always the best object")):
            axes.axhline(level, color="grey", lw=0.8, ls=":")
            axes.text(0.02, level + 0.008, name, size=7, transform=axes.get_yaxis_transform())
    drawing.legend(loc="outside lower center", ncols=3)
    return drawing


def table():
    cells = results.pivot_table("score", "arm", "task", with_t_interval, fill_value="")
    rows = [[name, *cells.loc[arm, list(TASKS)]] for arm, name in (DRAWN | OTHERS).items()]
    return Table(["", *TASKS.values()], rows, numeric=range(1, len(TASKS) + 1))
