"""The tables and the figure of docs/benchmark.md, from the committed results."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from experiments.studies.cells import number, with_t_interval
from experiments.studies.weights import run, safety
from lirpg.reports.drawing import COLOURS, Look
from lirpg.reports.tables import Table

# Each task's title, the unit of its score, and that score's decimals.
TASKS = {
    "lander": ("LunarLander", "Share landed", 2),
    "hopper": ("Hopper", "Metres", 1),
    "finger": ("MyoSuite finger", "Steps solved", 1),
    "elbow": ("MyoSuite elbow", "Steps solved", 1),
    "door": ("Adroit door", "Centimetres", 1),
    "pendulum": ("Pendulum", "Steps upright", 0),
}
PICKS = {"start": "Start", "tune": "tune, 12 runs", "tpe": "TPE, 12", "random": "Random, 40"}


def results(name: str) -> pd.DataFrame:
    return pd.DataFrame(run.rows(run.HERE / "results" / f"{name}.jsonl"))


def scores(task: str, start: str) -> pd.DataFrame:
    """A row for each seed, and a column for each method."""
    rows = results(task).set_index("from").loc[start]
    return rows.pivot(index="seed", columns="method", values="score")


def gain(differences: np.ndarray, decimals: int) -> str:
    """The mean of paired differences, with its 95% t interval."""
    half = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    ends = np.mean(differences) + np.array([0, -half, half])
    return "{} [{}, {}]".format(*(number(x, decimals) for x in ends))


def moved(task: str, start: str) -> int:
    """The runs in which learning left some weight more than 10% from its start."""
    rows = results(task).set_index(["method", "from"]).sort_index().loc["learned", start]
    ratios = pd.DataFrame(list(rows.end)) / pd.DataFrame(list(rows.start))
    return int(((ratios - 1).abs() > 0.1).any(axis=1).sum())


def one_run(start: str, methods: list[str]) -> Table:
    rows = []
    for task, (title, _, decimals) in TASKS.items():
        found = scores(task, start)
        means = [with_t_interval(found[method], decimals) for method in methods]
        lead = gain(found.learned - found.frozen, decimals)
        rows.append([title, *means, lead, f"{moved(task, start)} of {len(found)}"])
    header = ["Task", *map(str.title, methods), "Learned less frozen", "Ended elsewhere"]
    return Table(header, rows, range(1, len(header)))


def searches() -> Table:
    rows = []
    for (task, scramble), found in results("search").groupby(["task", "scramble"]):
        (title, _, decimals), picks = TASKS[task], found.set_index("method")
        cells = [with_t_interval(picks.scores[method], decimals) for method in PICKS]
        rows.append([f"{title}, {scramble}", *cells, picks.verdict["tune"]])
    return Table(["Task, scramble", *PICKS.values(), "Verdict"], rows, range(1, 5))


def limits() -> Table:
    rows = [
        [
            f"at_most: {safety.LIMIT:g}" if arm == "limit" else f"fixed at {arm.replace('-', '−')}",
            with_t_interval(torques, 2),
            with_t_interval(upright, 0),
        ]
        for arm, upright, torques in results("limit")[["case", "scores", "torques"]].to_numpy()
    ]
    return Table(["The torque's weight", "Mean squared torque", "Steps upright"], rows, [1, 2])


def figure() -> Figure:
    drawn = Look().figure(7.2, 3.9)
    panels = drawn.subplots(2, 3).flat
    for axes, (task, (title, unit, _)) in zip(panels, TASKS.items(), strict=True):
        for place, start in enumerate(run.STARTS):
            found = scores(task, start)[["frozen", "learned"]]
            sides = place + np.array([-0.2, 0.2])
            axes.plot(sides, found.T, color="#bbbbbb", linewidth=0.6, zorder=0)
            for side, method, colour in zip(sides, found, COLOURS, strict=False):
                axes.plot(np.full(len(found), side), found[method], ".", color=colour, alpha=0.5)
                mean, name = found[method].mean(), method.title()
                axes.hlines(mean, side - 0.13, side + 0.13, colour, linewidth=2.5, label=name)
        axes.set_xticks([0, 1], ["Authors'", "Scrambled"])
        axes.set(title=title, ylabel=unit, xlim=(-0.5, 1.5))
    handles, names = axes.get_legend_handles_labels()
    drawn.legend(handles[:2], names[:2], loc="outside lower center", ncols=2)
    return drawn
