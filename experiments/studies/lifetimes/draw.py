"""Print the study's table from results.jsonl, and draw docs/figures/lifetimes.png.

python experiments/studies/lifetimes/draw.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from lirpg.reports.drawing import COLOURS, render

HERE = Path(__file__).parent
TASKS = {"rooms": "Rooms", "abc": "Random ABC", "changing": "Changing ABC"}
DRAWN = {
    "learned": "Learned reward",
    "extrinsic": "Extrinsic reward",
    "constant": "+ constant",
    "count": "+ constant and counts",
    "redistribution": "Redistribution",
}
results = pd.read_json(HERE / "results.jsonl", lines=True)


def cell(scores):
    """The mean over seeds, and half of its 95% t interval."""
    return f"{scores.mean():.3f} ± {stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores):.3f}"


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


if __name__ == "__main__":
    scores = results.groupby(["task", "arm"], sort=False).score
    print(scores.agg(score=cell, seeds="count", worst="min").to_string())
    picture = render({"lifetimes": figure})["lifetimes.png"]
    (HERE.parents[2] / "docs/figures/lifetimes.png").write_bytes(picture)
