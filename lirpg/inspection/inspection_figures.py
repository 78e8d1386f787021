"""The figures of `lirpg inspect`."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lirpg.inspection.features import Feature
from lirpg.inspection.probes import SATURATED, HeatMap, Snapshot, Transitions
from lirpg.reports.drawing import COLOURS, label, steps_axis

MOST_BARS = 30


def episode_figure(learned: np.ndarray, hidden: np.ndarray, paid: np.ndarray) -> Figure:
    figure = Figure(figsize=(7, 3.6))
    series = {"Learned": learned, "Hidden": hidden, "Paid": paid}
    panels = figure.subplots(3, sharex=True)
    for axes, (name, values), colour in zip(panels, series.items(), COLOURS, strict=False):
        axes.stairs(values, baseline=None, color=colour, linewidth=0.9)
        axes.set_ylabel(name)
    panels[-1].set_xlabel("Step of the episode")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    figure.align_ylabels()
    return figure


def sensitivity_figure(changes: Mapping[str, float]) -> Figure:
    names = sorted(changes, key=lambda name: -changes[name])[:MOST_BARS]
    figure = Figure(figsize=(4.6, 0.7 + 0.16 * len(names)))
    axes = figure.subplots()
    colours = [COLOURS[name.startswith("action")] for name in names]
    axes.barh(range(len(names)), [changes[name] for name in names], color=colours)
    axes.set_yticks(range(len(names)), [label(name, 40) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_xlim(left=0)
    axes.set_xlabel("RMS change in reward when shuffled")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(False, axis="y")
    return figure


def drift_figure(
    snapshots: Sequence[Snapshot],
    logged: Mapping[str, tuple[np.ndarray, np.ndarray]],
    bounded: bool,
) -> Figure:
    titles = {"mean": "Mean, and 5th to 95th percentile"}
    if bounded:
        titles["saturation"] = f"Share beyond ±{SATURATED}"
    titles["hidden_correlation"] = "Correlation with hidden reward"
    figure = Figure(figsize=(7, 2.3))
    panels = figure.subplots(1, len(titles))
    steps = [snapshot.step for snapshot in snapshots]
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        values = [getattr(snapshot, name) for snapshot in snapshots]
        axes.plot(*logged[name], color="#aaaaaa", linewidth=0.7, label="Logged during training")
        axes.plot(steps, values, ".-", color=COLOURS[0], label="Snapshots, on the final episodes")
        axes.set_title(title, fontsize=8)
        axes.set_xlabel("Steps")
        if name != "mean":
            axes.set_ylim(-0.03 if name == "saturation" else -1.03, 1.03)
        if not np.isfinite([*values, *logged[name][1]]).any():
            note = "None: a reward is constant"
            axes.text(0.5, 0.6, note, ha="center", transform=axes.transAxes)
        axes.set_xlim(0, 1.03 * max([1, *steps, *logged["mean"][0]]))
        steps_axis(axes)
    low, high = [s.p05 for s in snapshots], [s.p95 for s in snapshots]
    panels[0].fill_between(steps, low, high, color=COLOURS[0], alpha=0.15, linewidth=0)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def heat_map_figure(heat: HeatMap, sample: Transitions, first: Feature, second: Feature) -> Figure:
    figure = Figure(figsize=(4.6, 3.4))
    axes = figure.subplots()
    axes.grid(False)
    mesh = axes.pcolormesh(heat.x, heat.y, heat.reward, shading="nearest", rasterized=True)
    figure.colorbar(mesh, label="Learned reward")
    visited = first.read(sample.obs), second.read(sample.obs)
    axes.plot(*visited, "o", color="white", markersize=2, markeredgecolor="black", mew=0.3)
    for axis, feature in ((axes.xaxis, first), (axes.yaxis, second)):
        axis.set_label_text(label(feature.name, 40))
        axis.set_major_locator(MaxNLocator(7, integer=feature.whole, steps=[1, 2, 5, 10]))
    return figure
