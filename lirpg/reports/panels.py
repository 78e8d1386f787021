"""Figures with several panels of values over training, and one legend below them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from lirpg.reports.comparison import Band
from lirpg.reports.drawing import COLOURS, Look, label, steps_axis

MOST_PANELS = 30
WIDTH = 7.0  # inches
_DASHES = {"-": None, "--": "///", ":": "...", "-.": "xxx"}  # and the hatching that stands for each

Styles = Mapping[str, Mapping[str, Any]]  # a line's colour and dashes by name, in legend order
Bands = Mapping[str, Mapping[str, Band]]  # by panel, then by the name of a line
Stack = tuple[np.ndarray, Mapping[str, np.ndarray]]  # steps, and each layer's height by name


def style(index: int) -> dict[str, Any]:
    dashes = list(_DASHES)[index // len(COLOURS) % len(_DASHES)]
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": dashes}


def columns_for(panels: int, look: Look) -> int:
    wanted = 2 if panels == 4 else min(panels, 3 if panels <= 12 else 4)
    return max(1, min(wanted, int((look.width or WIDTH) / 1.6)))


def grid(figure: Figure, titles: Sequence[str], columns: int) -> list[Axes]:
    panels = figure.subplots(math.ceil(len(titles) / columns), columns, squeeze=False).flatten()
    for spare in panels[len(titles) :]:
        spare.remove()
    for axes, title in zip(panels, titles, strict=False):
        # A fixed height spares matplotlib the slow search for one.
        axes.set_title(_title(title, figure.get_figwidth(), columns), y=1.0)
    return list(panels[: len(titles)])


def _title(text: str, width: float, columns: int) -> str:
    return label(text, max(20, int(width * 11) // columns))


def lines_figure(
    panels: Bands,
    styles: Styles,
    quantity: str,
    look: Look,
    zero: bool = False,
    along: str = "Steps",
) -> Figure:
    """A line and its interval for each name in each panel. Every panel has its own scale."""
    names = [name for name in styles if name and any(name in bands for bands in panels.values())]
    legend = {name: Line2D([], [], **styles[name]) for name in names}
    figure, all_axes = _over_steps(list(panels), legend, quantity, look, along)
    for axes, bands in zip(all_axes, panels.values(), strict=False):
        for name, (steps, (value, low, high)) in bands.items():
            axes.plot(steps, value, marker="o" if len(steps) == 1 else None, **styles[name])
            axes.fill_between(steps, low, high, color=styles[name]["color"], alpha=0.15, lw=0)
        if zero:
            axes.axhline(0, color="grey", linestyle=":", linewidth=1)
        steps_axis(axes, _intervals(axes))
    return figure


def stacks_figure(panels: Mapping[str, Stack], styles: Styles, quantity: str, look: Look) -> Figure:
    """Layers that add up to 1."""
    fills: Styles = {
        name: {"facecolor": line["color"], "hatch": _DASHES[line["linestyle"]]}
        | {"edgecolor": "white", "linewidth": 0}
        for name, line in styles.items()
    }
    legend = {name: Patch(**fill) for name, fill in fills.items()}
    figure, all_axes = _over_steps(list(panels), legend, quantity, look)
    for axes, (steps, layers) in zip(all_axes, panels.values(), strict=False):
        # One log point stands for all the steps before it, and would otherwise have no width.
        edges, floor = steps if len(steps) > 1 else [0, *steps], np.zeros(len(steps))
        for name, height in layers.items():
            axes.fill_between(edges, floor, floor + height, **fills[name])
            floor = floor + height
        axes.set(xlim=(0, max(1, steps[-1])), ylim=(0, 1))
        axes.grid(False)
        steps_axis(axes, _intervals(axes))
    return figure


def _intervals(axes: Axes) -> int:
    """As many as leave room for numbers like 1.25M."""
    panel: Any = axes
    return max(2, min(5, int(panel.figure.get_figwidth() / panel.get_gridspec().ncols / 0.55)))


def _over_steps(
    titles: Sequence[str],
    legend: Mapping[str, Artist],
    quantity: str,
    look: Look,
    along: str = "Steps",
) -> tuple[Figure, list[Axes]]:
    titles = titles[:MOST_PANELS]
    columns = columns_for(len(titles), look)
    width = look.width or (4.6 if columns == 1 else WIDTH)
    names = [label(name, int(width * 14)) for name in legend]
    longest = max((len(line) for name in names for line in name.splitlines()), default=0)
    per_row = max(1, min(len(names), int(width / (0.065 * longest + 0.6))))
    if sum(0.065 * len(name) + 0.6 for name in names) < width:
        per_row = max(1, len(names))
    legend_lines = math.ceil(sum(name.count("\n") + 1 for name in names) / per_row)
    panel_height = min({1: 2.8, 2: 2.3}.get(columns, 1.9), 0.7 * width)
    panel_height += 0.16 * max(_title(title, width, columns).count("\n") for title in titles)
    height = panel_height * math.ceil(len(titles) / columns) + 0.17 * legend_lines + 0.15
    figure = look.figure(width, height)
    panels = grid(figure, titles, columns)
    for index, axes in enumerate(panels):
        axes.set_xlabel(along if index + columns >= len(titles) else "")
        axes.set_ylabel(label(quantity, 30) if index % columns == 0 else "")
    if names:
        place: Any = {"loc": "outside lower center", "ncols": per_row}
        drawn = figure.legend([*legend.values()], ["x"] * len(names), **place)
        for text, name in zip(drawn.get_texts(), names, strict=True):
            text.set_text(name)  # given directly, a name that starts with _ may be hidden
    return figure, panels
