"""The table and the figure of the study of learned weights, from its committed runs."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import bootstrap

import lirpg
from lirpg.reports.drawing import COLOURS, steps_axis
from lirpg.reports.tables import Table

HERE = Path(__file__).parent
# Each task's title, its score, and the format of that score.
TASKS = {
    "cartpole": ("CartPole with advice", "success_rate", ".2f"),
    "maze": ("Maze with a coin", "success_rate", ".2f"),
    "hopper": ("Hopper", "final_return", ".0f"),
    "cheetah": ("HalfCheetah", "final_return", ".0f"),
}
LEARNED, FROZEN, NONE, BEST = "Learned weights", "Frozen weights", "No terms", "The right reward"
REGRESSION, UNANCHORED = "Weights by regression", "Learned, with no anchor"
SCALED, OWN = "Learned, terms rescaled", "Its own terms at weight 1"
ROWS = LEARNED, FROZEN, NONE, REGRESSION, BEST, UNANCHORED, SCALED, OWN


def arm(run: pd.Series) -> str:
    learn = set(run.filter(regex=r"^terms\.\w+\.learn$").dropna())
    if not learn:
        return BEST if run["env.id"].endswith("-v5") and run["env.reward_delay"] == 1 else NONE
    if learn == {False}:
        return OWN if run["env.id"] == "Hopper-v5" else BEST
    marks = {
        REGRESSION: learn == {"regression"},
        FROZEN: run["meta.frozen"],
        UNANCHORED: run["meta.anchor"] == 0,
        SCALED: pd.notna(run.get("env.kwargs.bad")),
    }
    return next((name for name, holds in marks.items() if holds), LEARNED)


def runs_of(name: str) -> pd.DataFrame:
    runs = lirpg.load_runs(HERE / "results" / f"{name}.jsonl")
    return runs.assign(arm=runs.apply(arm, axis=1))


def with_interval(scores: np.ndarray, form: str) -> str:
    low = high = scores[0]
    if np.ptp(scores):
        low, high = bootstrap([scores], np.mean, method="percentile", rng=0).confidence_interval
    return f"{scores.mean():{form}} [{low:{form}}, {high:{form}}]".replace("-", "−")


def table() -> Table:
    columns = {}
    for name, (title, metric, form) in TASKS.items():
        scores = {key: own.to_numpy() for key, own in runs_of(name).groupby("arm")[metric]}
        search = runs_of(f"{name}-search")[metric]
        columns[title] = {"Seeds": str(len(scores[LEARNED]))}
        for row in (row for row in ROWS if row in scores):
            assert len(scores[row]) == len(scores[LEARNED]), f"{name} lacks seeds of {row}"
        columns[title] |= {r: with_interval(scores[r], form) if r in scores else "" for r in ROWS}
        matches = (search >= 0.95 * scores[LEARNED].mean()).sum()
        columns[title]["Best single run of a random search"] = f"{search.max():{form}}"
        columns[title]["Its runs that match learned weights"] = f"{matches} of {len(search)}"
    rows = [[row, *(column[row] for column in columns.values())] for row in columns[title]]
    return Table(["", *columns], rows, numeric=range(1, len(columns) + 1))


def figure() -> Figure:
    drawn = Figure(figsize=(8.4, 2.5))
    lines = {}
    for axes, (name, (title, metric, _)) in zip(drawn.subplots(1, 4), TASKS.items(), strict=True):
        points = lirpg.load_metrics(HERE / "results" / f"{name}.jsonl")
        points = points.merge(runs_of(name)[["path", "arm"]]).dropna(subset=metric)
        for row, colour in zip((LEARNED, FROZEN, NONE, BEST), COLOURS, strict=False):
            own = points[points.arm == row].pivot_table(metric, "step", "seed")
            if not own.empty:
                own = own.interpolate("index").dropna()
                mean, error = own.mean(axis=1), own.sem(axis=1)
                style = "--" if row == BEST else "-"
                (lines[row],) = axes.plot(own.index, mean, style, color=colour)
                axes.fill_between(
                    own.index, mean - error, mean + error, color=colour, alpha=0.2, lw=0
                )
        axes.set(title=title, ylabel="success rate" if metric == "success_rate" else "true return")
        steps_axis(axes)
    drawn.legend(lines.values(), lines, loc="outside lower center", ncols=4)
    return drawn
