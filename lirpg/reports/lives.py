"""Return against episode within a life, for runs over lifetimes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lirpg.reports import panels
from lirpg.reports.comparison import Band, band
from lirpg.reports.drawing import Look, Plot
from lirpg.reports.records import Curve, Record
from lirpg.reports.tables import Table
from lirpg.reports.terms import Arm, points

SECTION = (
    "Within a life",
    "The return of each episode of a life, over a run's last 100 whole lives. Lines are IQMs over "
    "seeds. In these runs, the final return is the mean episode of those lives.",
)


def _curve(run: Record) -> Curve:
    returns = np.array(run.episode_returns or [])
    return Curve.of(np.arange(1, len(returns) + 1), returns)


def life_plots(arms: Sequence[Arm], styles: panels.Styles, look: Look) -> dict[str, Plot]:
    bands: dict[str, dict[str, Band]] = {}
    for arm in arms:
        if own := band([_curve(run) for run in arm.runs]):
            bands.setdefault(arm.task, {})[arm.method] = own
    rows = [
        [task, method, *point]
        for task, by_method in bands.items()
        for method, own in by_method.items()
        for point in points(own)
    ]
    draw = partial(panels.lines_figure, bands, styles, "Return", look, along="Episode of a life")
    table = Table(["env", "method", "episode", "iqm", "low", "high"], rows)
    return {"lives": Plot(draw, table)} if rows else {}
