"""The figures of a report, at the size of a paper's page."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lirpg.reports.comparison import Comparison
from lirpg.reports.drawing import COLOURS, label, render, steps_axis
from lirpg.reports.stats import Estimate

FIGURES = ("curves", "scores", "improvement", "aggregate")
MOST_METHODS = 12
MOST_TASKS = 30
_WIDTH = 7.0  # inches


def shown_methods(comparison: Comparison) -> list[str]:
    """All that fit in a figure: the baseline, then each task's best, its second best, and so on."""
    ranks: dict[str, float] = {comparison.baseline: -1}
    for results in comparison.results.values():
        for rank, method in enumerate(sorted(results, key=lambda m: -results[m].iqm.value)):
            ranks[method] = min(rank, ranks.get(method, rank))
    best = sorted(ranks, key=ranks.__getitem__)[:MOST_METHODS]
    return [method for method in comparison.methods if method in best]


def draw_figures(comparison: Comparison) -> dict[str, bytes]:
    methods = shown_methods(comparison)
    drawers = {
        "curves": partial(_curves, comparison, methods),
        "scores": partial(_scores, comparison, methods),
    }
    if comparison.improvement.keys() & methods:
        title = f"Probability of improvement over {comparison.baseline}"
        drawers["improvement"] = partial(
            _intervals, comparison.improvement, methods, title, mark=0.5, limits=(-0.02, 1.02)
        )
    if comparison.aggregate.keys() & methods:
        reference = comparison.options.reference
        scale = f"1 = mean of {reference}" if reference else "0 = worst run, 1 = best run"
        title, mark = f"IQM of normalised return ({scale})", 1.0 if reference else None
        drawers["aggregate"] = partial(_intervals, comparison.aggregate, methods, title, mark=mark)
    return render(drawers)


def _colour(method: str, methods: Sequence[str]) -> str:
    return COLOURS[methods.index(method) % len(COLOURS)]


def _line(method: str, methods: Sequence[str]) -> dict:
    dashed = methods.index(method) >= len(COLOURS)
    return {"color": _colour(method, methods), "linestyle": "--" if dashed else "-"}


def _return_label(comparison: Comparison) -> str:
    return "Evaluation return" if comparison.options.score == "eval" else "Training return"


def _grid(tasks: Sequence[str], columns: int, size: tuple[float, float]) -> list[Axes]:
    rows = math.ceil(len(tasks) / columns)
    panels = Figure(figsize=size).subplots(rows, columns, squeeze=False).flatten()
    for spare in panels[len(tasks) :]:
        spare.remove()
    for axes, task in zip(panels, tasks, strict=False):
        # A fixed height spares matplotlib the slow search for one.
        axes.set_title(label(task, max(20, 72 // max(columns, 2))), y=1.0)
    return list(panels[: len(tasks)])


def _columns(tasks: int) -> int:
    return 2 if tasks == 4 else min(tasks, 3 if tasks <= 12 else 4)


def _curves(comparison: Comparison, methods: list[str]) -> Figure:
    tasks = list(comparison.results)[:MOST_TASKS]
    columns = _columns(len(tasks))
    width = 4.6 if columns == 1 else _WIDTH
    names = [label(method, int(width * 14)) for method in methods]
    longest = max(len(line) for name in names for line in name.splitlines() or [""])
    per_row = max(1, min(len(names), int(width / (0.065 * longest + 0.6))))
    legend_lines = math.ceil(sum(name.count("\n") + 1 for name in names) / per_row)
    panel_height = {1: 2.8, 2: 2.3}.get(columns, 1.9)
    height = panel_height * math.ceil(len(tasks) / columns) + 0.17 * legend_lines + 0.15
    panels = _grid(tasks, columns, (width, height))
    for index, (axes, task) in enumerate(zip(panels, tasks, strict=True)):
        results = comparison.results[task]
        for method in methods:
            if method in results and (curve := results[method].curve()):
                steps, (value, low, high) = curve
                line = _line(method, methods)
                axes.plot(steps, value, marker="o" if len(steps) == 1 else None, **line)
                axes.fill_between(steps, low, high, color=line["color"], alpha=0.15, linewidth=0)
        steps_axis(axes)
        axes.set_xlabel("Steps" if index + columns >= len(tasks) else "")
        axes.set_ylabel(_return_label(comparison) if index % columns == 0 else "")
    figure = panels[0].figure
    assert isinstance(figure, Figure)
    handles = [Line2D([], [], **_line(method, methods)) for method in methods]
    legend = figure.legend(handles, ["x"] * len(names), loc="outside lower center", ncols=per_row)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # given directly, a name that starts with _ may be hidden
    return figure


def _scores(comparison: Comparison, methods: list[str]) -> Figure:
    tasks = list(comparison.results)[:MOST_TASKS]
    columns = min(3, _columns(len(tasks)))
    height = (_rows_height(methods) + 0.6) * math.ceil(len(tasks) / columns) + 0.2
    panels = _grid(tasks, columns, (5.5 if columns == 1 else _WIDTH, height))
    for index, (axes, task) in enumerate(zip(panels, tasks, strict=True)):
        results = comparison.results[task]
        estimates = {method: result.iqm for method, result in results.items()}
        _draw_intervals(axes, estimates, methods, methods, names=index % columns == 0)
        rows = [np.full(len(results[m].scores), i) for i, m in enumerate(methods) if m in results]
        scores = [results[method].scores for method in methods if method in results]
        if scores:
            axes.plot(np.concatenate(scores), np.concatenate(rows), "k.", ms=3, mew=0, alpha=0.7)
        axes.xaxis.set_major_locator(MaxNLocator(6 if columns == 1 else 4, steps=[1, 2, 5, 10]))
        axes.set_xlabel(_return_label(comparison) if index + columns >= len(tasks) else "")
    figure = panels[0].figure
    assert isinstance(figure, Figure)
    return figure


def _intervals(
    estimates: Mapping[str, Estimate],
    methods: list[str],
    title: str,
    mark: float | None,
    limits: tuple[float, float] | None = None,
) -> Figure:
    rows = [method for method in methods if method in estimates]
    title = label(title, 56)
    figure = Figure(figsize=(5.5, _rows_height(rows) + 0.6 + 0.14 * title.count("\n")))
    axes = figure.subplots()
    _draw_intervals(axes, estimates, rows, methods, names=True)
    if mark is not None:
        axes.axvline(mark, color="grey", linestyle=":", linewidth=1)
    axes.set(xlabel=title, xlim=limits)
    return figure


def _row_label(method: str) -> str:
    return label(method, 32)


def _rows_height(rows: Sequence[str]) -> float:
    return len(rows) * (0.22 + 0.12 * max(_row_label(row).count("\n") for row in rows))


def _draw_intervals(
    axes: Axes, estimates: Mapping[str, Estimate], rows: list[str], methods: list[str], names: bool
) -> None:
    """A bar for each row's interval, with a tick at its estimate."""
    present = [method for method in rows if method in estimates]
    places = np.array([rows.index(method) for method in present])
    colours = [_colour(method, methods) for method in present]
    value, low, high = np.array([estimates[method] for method in present]).reshape(-1, 3).T
    axes.hlines(places, low, high, colors=colours, linewidth=9, alpha=0.4)
    axes.scatter(value, places, s=130, c=colours, marker="|", linewidths=2)
    axes.set_yticks(range(len(rows)) if names else [], map(_row_label, rows if names else []))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
