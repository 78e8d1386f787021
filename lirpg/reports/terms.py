"""Each reward term's weight and its share of the reward, over training."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lirpg.reports import panels, stats
from lirpg.reports.comparison import Band, aligned, band
from lirpg.reports.drawing import Look, Plot
from lirpg.reports.naming import spell
from lirpg.reports.records import Curve, Record
from lirpg.reports.report_tables import decimals_for, rounded
from lirpg.reports.tables import Cell, Table

REST = "The environment's reward"
SECTIONS = {
    "weights": (
        "Weights of the terms",
        "Each weight is in the units of its own term, so each panel has its own scale. "
        "A term whose weight never changes has no panel, "
        f"and at most {panels.MOST_PANELS} are drawn.",
    ),
    "shares": (
        "Shares of the reward",
        "How much of the reward that the agent learned from came from each term. Unlike weights, "
        "shares can be compared between terms. A penalty has a positive share too.",
    ),
}


class Arm(NamedTuple):
    """The seeds of one method on one task."""

    task: str
    method: str
    runs: Sequence[Record]

    def logged(self, quantity: str) -> dict[str, list[Curve]]:
        """By term, each seed's curve. Terms that some seed has not logged are left out."""
        first, curves = self.runs[0].metrics, {}
        for name in (n for n in first if n.startswith("terms/") and n.endswith(f"/{quantity}")):
            seeds = [run.metrics.get(name, Curve()) for run in self.runs]
            if all(curve.steps for curve in seeds):
                curves[name.removeprefix("terms/").removesuffix(f"/{quantity}")] = seeds
        return curves


def term_plots(arms: Sequence[Arm], styles: panels.Styles, look: Look) -> dict[str, Plot]:
    plots = {"weights": _weights(arms, styles, look), "shares": _shares(arms, look)}
    return {name: plot for name, plot in plots.items() if plot.data.rows}


def _weights(arms: Sequence[Arm], styles: panels.Styles, look: Look) -> Plot:
    bands: dict[tuple[str, str], dict[str, Band]] = {}
    changing = set()
    for arm in arms:
        for term, logged in arm.logged("weight").items():
            curves = [_from_start(*pair, term) for pair in zip(logged, arm.runs, strict=True)]
            if own := band(curves):
                bands.setdefault((arm.task, term), {})[arm.method] = own
                if any(_changes(curve) for curve in curves):
                    changing.add((arm.task, term))
    bands = {key: by_method for key, by_method in bands.items() if key in changing}
    one_task = len({arm.task for arm in arms}) == 1
    titled = {term if one_task else f"{task}: {term}": b for (task, term), b in bands.items()}
    table = Table(["env", "method", "term", "step", "weight", "low", "high"], points(bands))
    return Plot(partial(panels.lines_figure, titled, styles, "Weight", look, zero=True), table)


def _from_start(curve: Curve, run: Record, term: str) -> Curve:
    """A weight moves most before the first log point. A borrowed one's start is not known here."""
    given = run.flat.get(f"terms.{term}.weight")
    if given is None or run.flat.get(f"terms.{term}.load_from") or curve.steps[0] == 0:
        return curve
    return Curve(steps=[0, *curve.steps], returns=[float(f"{given:.4g}"), *curve.returns])


def _changes(curve: Curve) -> bool:
    return min(curve.returns) < max(curve.returns)


def points(bands: Mapping[Any, Mapping[str, Band]]) -> list[list[Cell]]:
    """A row for each step of each line. A panel is named by a task, or by a task and a term."""
    rows: list[list[Cell]] = []
    for panel, by_method in bands.items():
        task, *term = panel if isinstance(panel, tuple) else (panel,)
        for method, (steps, estimate) in by_method.items():
            for step, *numbers in zip(steps.tolist(), *estimate, strict=True):
                rows.append([task, method, *term, step, *map(float, numbers)])
    return rows


def _shares(arms: Sequence[Arm], look: Look) -> Plot:
    stacks: dict[str, panels.Stack] = {}
    rows: list[list[Cell]] = []
    one_task = len({arm.task for arm in arms}) == 1
    for arm in arms:
        shares = arm.logged("share")
        if not shares or not (both := aligned([c for curves in shares.values() for c in curves])):
            continue
        # Means and not IQMs, because means still add up.
        steps, means = both[0], both[1].reshape(-1, len(shares), len(arm.runs)).mean(axis=-1)
        layers = dict(zip(shares, means.T, strict=True))
        if (rest := np.clip(1 - means.sum(axis=1), 0, 1)).max() > 1e-3:  # beyond rounding
            layers[REST] = rest
        stacks[arm.method if one_task else f"{arm.task}: {arm.method}"] = steps, layers
        for term, values in layers.items():
            pairs = zip(steps.tolist(), values.tolist(), strict=True)
            rows += [[arm.task, arm.method, "" if term == REST else term, *pair] for pair in pairs]
    terms = dict.fromkeys(name for _, layers in stacks.values() for name in layers if name != REST)
    styles = {term: panels.style(index) for index, term in enumerate(terms)}
    if any(REST in layers for _, layers in stacks.values()):
        styles[REST] = {"color": "#d0d0d0", "linestyle": "-"}
    table = Table(["env", "method", "term", "step", "share"], rows)
    return Plot(partial(panels.stacks_figure, stacks, styles, "Share of the reward", look), table)


def terms_table(arms: Sequence[Arm]) -> Table:
    """Where each weight began and ended, and each term's last share."""
    rows: list[list[Cell]] = []
    for arm in arms:
        config, shares = arm.runs[0].flat, arm.logged("share")
        for term, curves in arm.logged("weight").items():
            weight = stats.iqm(np.array([curve.returns[-1] for curve in curves]))
            given = config.get(f"terms.{term}.weight", config.get(f"{term}.weight"))
            last = [curve.returns[-1] for curve in shares.get(term, [])]
            numbers = [
                "" if given is None else spell(given, 3),
                *rounded(weight, decimals_for([weight])),
            ]
            rows.append(
                [arm.task, arm.method, term, *numbers, f"{np.mean(last):.0%}" if last else ""]
            )
    header = [
        "Task",
        "Method",
        "Term",
        "Given weight",
        "Final weight",
        "95% interval",
        "Final share",
    ]
    return Table(header, rows, numeric=range(3, 7))
