"""The figures of a report, at the size of a paper's page."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lirpg.reports import panels
from lirpg.reports.comparison import RETURNS, Band, Comparison, Result, band
from lirpg.reports.drawing import Look, Plot, label
from lirpg.reports.panels import MOST_PANELS, Bands, Styles
from lirpg.reports.records import Curve
from lirpg.reports.stats import Estimate
from lirpg.reports.tables import Cell, Table
from lirpg.reports.terms import Arm, points, term_plots

MOST_METHODS = 12


def shown_methods(comparison: Comparison) -> list[str]:
    """All that fit in a figure: the baseline, then each task's best, its second best, and so on."""
    ranks: dict[str, float] = {comparison.baseline: -1}
    for results in comparison.results.values():
        for rank, method in enumerate(sorted(results, key=lambda m: -results[m].iqm.value)):
            ranks[method] = min(rank, ranks.get(method, rank))
    best = sorted(ranks, key=ranks.__getitem__)[:MOST_METHODS]
    return [method for method in comparison.methods if method in best]


def arms(comparison: Comparison) -> list[Arm]:
    return [Arm(r.group.task, r.group.method, r.runs) for r in comparison.every_result]


def quantity(comparison: Comparison) -> str:
    metric = comparison.options.scored
    return (RETURNS | {"success_rate": "Success rate", "episode_length": "Episode length"}).get(
        metric, metric
    )


def report_plots(comparison: Comparison, look: Look) -> dict[str, Plot]:
    methods = shown_methods(comparison)
    by_settings = [method for method in comparison.methods_by_settings if method in methods]
    styles = {method: panels.style(by_settings.index(method)) for method in methods}
    curves = _bands(comparison, styles, Result.curve)
    plots = {
        "curves": _lines(curves, styles, quantity(comparison), look, "Steps", "step"),
        "scores": _scores(comparison, styles, look),
    }
    if lives := {task: own for task, own in _bands(comparison, styles, _life).items() if own}:
        plots["lives"] = _lines(lives, styles, "Return", look, "Episode of a life", "episode")
    if comparison.improvement.keys() & methods:
        title = f"Probability of improvement over {comparison.baseline}"
        draw = partial(_intervals, comparison.improvement, styles, look, title, 0.5, (-0.02, 1.02))
        plots["improvement"] = Plot(draw, _estimates(comparison.improvement, "probability"))
    if comparison.aggregate.keys() & methods:
        reference = comparison.options.reference
        scale = f"1 = mean of {reference}" if reference else "0 = worst run, 1 = best run"
        what = "return" if comparison.options.scored in RETURNS else comparison.options.scored
        title, mark = f"IQM of normalised {what} ({scale})", 1.0 if reference else None
        draw = partial(_intervals, comparison.aggregate, styles, look, title, mark)
        plots["aggregate"] = Plot(draw, _estimates(comparison.aggregate, "iqm"))
    shown = [arm for arm in arms(comparison) if arm.method in styles]
    return plots | term_plots(shown, styles, look)


def _estimates(estimates: Mapping[str, Estimate], name: str) -> Table:
    rows: list[list[Cell]] = [[method, *map(float, e)] for method, e in estimates.items()]
    return Table(["method", name, "low", "high"], rows)


def _life(result: Result) -> Band | None:
    """Return against episode within a life, for runs over lifetimes."""
    lives = [np.array(run.episode_returns or []) for run in result.runs]
    return band([Curve.of(np.arange(1, len(returns) + 1), returns) for returns in lives])


def _bands(comparison: Comparison, styles: Styles, of: Callable[[Result], Band | None]) -> Bands:
    return {
        task: {m: curve for m in styles if m in results and (curve := of(results[m]))}
        for task, results in comparison.results.items()
    }


def _lines(bands: Bands, styles: Styles, what: str, look: Look, along: str, column: str) -> Plot:
    draw = partial(panels.lines_figure, bands, styles, what, look, along=along)
    return Plot(draw, Table(["env", "method", column, "iqm", "low", "high"], points(bands)))


def _scores(comparison: Comparison, styles: Styles, look: Look) -> Plot:
    rows: list[list[Cell]] = [
        [arm.task, arm.method, run.seed, run.score(comparison.options.scored)]
        for arm in arms(comparison)
        for run in arm.runs
    ]
    draw = partial(_scores_figure, comparison, styles, look)
    return Plot(draw, Table(["env", "method", "seed", "score"], rows))


def _scores_figure(comparison: Comparison, styles: Styles, look: Look) -> Figure:
    tasks, methods = list(comparison.results)[:MOST_PANELS], list(styles)
    # The methods' names take the room of one panel.
    columns = max(1, min(3, panels.columns_for(len(tasks), look), int((look.width or 7) / 1.7) - 1))
    height = (_rows_height(methods, look) + 0.6) * math.ceil(len(tasks) / columns) + 0.2
    figure = look.figure(5.5 if columns == 1 else panels.WIDTH, height)
    for index, (axes, task) in enumerate(
        zip(panels.grid(figure, tasks, columns), tasks, strict=True)
    ):
        results = comparison.results[task]
        estimates = {method: result.iqm for method, result in results.items()}
        _draw_intervals(axes, estimates, styles, look, names=index % columns == 0)
        rows = [np.full(len(results[m].scores), i) for i, m in enumerate(methods) if m in results]
        scores = [results[method].scores for method in methods if method in results]
        if scores:
            axes.plot(np.concatenate(scores), np.concatenate(rows), "k.", ms=3, mew=0, alpha=0.7)
        roomy = figure.get_figwidth() / columns > 5
        axes.xaxis.set_major_locator(MaxNLocator(6 if roomy else 4, steps=[1, 2, 5, 10]))
        axes.set_xlabel(label(quantity(comparison), 30) if index + columns >= len(tasks) else "")
    return figure


def _intervals(
    estimates: Mapping[str, Estimate],
    styles: Styles,
    look: Look,
    title: str,
    mark: float | None,
    limits: tuple[float, float] | None = None,
) -> Figure:
    rows = {method: line for method, line in styles.items() if method in estimates}
    title = label(title, int(12 * (look.width or 5.5)) - 10)
    figure = look.figure(5.5, _rows_height(list(rows), look) + 0.6 + 0.14 * title.count("\n"))
    axes = figure.subplots()
    _draw_intervals(axes, estimates, rows, look, names=True)
    if mark is not None:
        axes.axvline(mark, color="grey", linestyle=":", linewidth=1)
    axes.set(xlabel=title, xlim=limits)
    return figure


def _row_label(method: str, look: Look) -> str:
    return label(method, min(32, int(6 * (look.width or 5.5))))


def _rows_height(rows: Sequence[str], look: Look) -> float:
    return len(rows) * (0.22 + 0.12 * max(_row_label(row, look).count("\n") for row in rows))


def _draw_intervals(
    axes: Axes, estimates: Mapping[str, Estimate], styles: Styles, look: Look, names: bool
) -> None:
    """A row for each method in `styles`: a bar for its interval, with a tick at its estimate."""
    rows = list(styles)
    present = [method for method in rows if method in estimates]
    places = np.array([rows.index(method) for method in present])
    colours = [styles[method]["color"] for method in present]
    value, low, high = np.array([estimates[method] for method in present]).reshape(-1, 3).T
    axes.hlines(places, low, high, colors=colours, linewidth=9, alpha=0.4)
    axes.scatter(value, places, s=130, c=colours, marker="|", linewidths=2)
    labels = [_row_label(row, look) for row in rows] if names else []
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
