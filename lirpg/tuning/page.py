"""The page of `lirpg tune`."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lirpg.reports import page
from lirpg.reports.drawing import COLOURS, Look, label, render, steps_axis
from lirpg.reports.tables import Cell, Table
from lirpg.runs.terminal import rounded
from lirpg.tuning.result import SIGNIFICANT, Finding, Tuned, interval

_ARMS = {"own": "Your weights", "candidate": "Best candidate"}
_VERDICTS = {"better": "Use the new weights", "keep": "Keep your weights"}
_TERMS = (
    "A term helps if the episodes that earn more of it score better, and learning kept its weight. "
    "It harms if they score worse, and learning lowered its weight. The correlation is that of a "
    "term's sum over an episode with the objective, before its weight, at the time when it was "
    f"clearest. It counts from {SIGNIFICANT:g} standard errors. Where it and learning disagree, "
    "neither is trusted. Only the weights as a whole were tested in new runs."
)
_PATHS = "Each line is one learning run. The dashed line is your weight."
_SEARCH = (
    "Each candidate was trained once, with its weights fixed, on one seed that they share. The "
    "best score here is partly luck, which is why the test uses new seeds."
)


def tuning_page(tuned: Tuned, task: str, paths: Sequence[pd.DataFrame]) -> str:
    drawn = render({"scores": partial(_scores, tuned), "paths": partial(_paths, tuned, paths)})
    scores = page.image(drawn["scores.png"], "The score of each seed, for the two sets of weights")
    moves = page.image(drawn["paths.png"], "Each weight over the steps of the learning runs")
    cost = f"config.yaml holds the recommended weights. Tuning took {tuned.steps:,} steps in all."
    parts = [
        page.section(_VERDICTS[tuned.verdict], tuned.reason, page.element("p", cost)),
        _test(tuned).html() + scores,
        page.section("The terms", _TERMS, _terms(tuned).html()),
        page.section("The learned weights", _PATHS, moves),
        page.section("The search", _SEARCH, _search(tuned).html()),
    ]
    return page.page("tune", f"Reward weights for {task}", parts)


def _test(tuned: Tuned) -> Table:
    rows = [[title, str(interval(tuned.scores[arm]))] for arm, title in _ARMS.items()]
    return Table(["Weights", "Score, with its 95% interval"], rows, [1])


def _terms(tuned: Tuned) -> Table:
    header = ["Term", "Effect", "Correlation", "Yours", "Learned, over the seeds", "Recommended"]
    rows: list[list[Cell]] = [
        [
            name,
            found.effect,
            _correlation(found),
            f"{found.own:g}",
            " to ".join(dict.fromkeys(f"{end:z.3g}" for end in (found.lowest, found.highest))),
            f"{tuned.weights[name]:g}",
        ]
        for name, found in tuned.terms.items()
    ]
    return Table(header, rows, range(2, len(header)))


def _correlation(found: Finding) -> str | None:
    if found.correlation is None:
        return None
    return f"{found.correlation:z.2f} ({abs(found.significance):.1f} standard errors)"


def _search(tuned: Tuned) -> Table:
    rows: list[list[Cell]] = [
        [place, *(f"{weights[name]:g}" for name in tuned.terms), rounded(score)]
        for place, (weights, score) in enumerate(tuned.search, 1)
    ]
    return Table(["Candidate", *tuned.terms, "Score"], rows, range(1, len(tuned.terms) + 2))


def _scores(tuned: Tuned) -> Figure:
    figure = Look().figure(4.6, 1.3)
    axes = figure.subplots()
    for row, arm in enumerate(_ARMS):
        values = tuned.scores[arm]
        axes.plot(values, row + np.linspace(-0.15, 0.15, len(values)), "o", color=COLOURS[row])
    axes.set_yticks(range(len(_ARMS)), list(_ARMS.values()))
    axes.set(ylim=(1.5, -0.5), xlabel="Score of each seed")
    return figure


def _paths(tuned: Tuned, paths: Sequence[pd.DataFrame]) -> Figure:
    columns = min(len(tuned.terms), 4)
    rows = math.ceil(len(tuned.terms) / columns)
    figure = Look().figure(0.4 + 1.7 * columns, 0.2 + 1.5 * rows)
    for place, (name, found) in enumerate(tuned.terms.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        for path in paths:
            axes.plot([0, *path.index], [found.own, *path[name]], color=COLOURS[1], alpha=0.8)
        axes.axhline(found.own, color=COLOURS[0], linestyle="--")
        axes.axhline(0, color="#999999", linewidth=0.6)
        steps_axis(axes, 3)
        axes.set(title=label(name, 24), xlabel="Steps")
    return figure
