"""The figures of `lirpg inspect`."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lirpg.inspection.features import Feature
from lirpg.inspection.probes import SATURATED, HeatMap, Snapshot, Transitions
from lirpg.reports.drawing import COLOURS, Look, label, steps_axis
from lirpg.runs.series import Series

MOST_BARS = 30
_EPISODE_COLOURS = dict(zip(("learned", "hidden", "paid"), COLOURS, strict=False))
_DRIFT_TITLES = {
    "mean": "Mean, and 5th to 95th percentile",
    "saturation": f"Share beyond ±{SATURATED}",
    "hidden_correlation": "Correlation with hidden reward",
}


def episode_figure(rewards: Mapping[str, np.ndarray], look: Look) -> Figure:
    figure = look.figure(7, 0.6 + len(rewards))
    panels = figure.subplots(len(rewards), sharex=True, squeeze=False)[:, 0]
    for axes, (name, values) in zip(panels, rewards.items(), strict=True):
        axes.stairs(values, baseline=None, color=_EPISODE_COLOURS[name], linewidth=0.9)
        axes.set_ylabel(name.capitalize())
    panels[-1].set_xlabel("Step of the episode")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    figure.align_ylabels()
    return figure


def sensitivity_figure(
    changes: Mapping[str, float], actions: Collection[str], look: Look
) -> Figure:
    names = sorted(filter(changes.get, changes), key=lambda name: -changes[name])[:MOST_BARS]
    figure = look.figure(4.6, 0.7 + 0.16 * len(names))
    axes = figure.subplots()
    colours = [COLOURS[name in actions] for name in names]
    axes.barh(range(len(names)), [changes[name] for name in names], color=colours)
    axes.set_yticks(range(len(names)), [label(name, 40) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.set_xlim(left=0)
    axes.set_xlabel("RMS change in reward when shuffled")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(False, axis="y")
    return figure


def drift_panels(snapshots: Sequence[Snapshot], logged: Mapping[str, Series]) -> list[str]:
    """Those with something to show: not a constant reward, nor one that never saturates."""

    def values(*names: str) -> np.ndarray:
        own = [getattr(snapshot, name) for snapshot in snapshots for name in names]
        both = np.array([*own, *logged.get(names[0], ((), ()))[1]])
        return both[np.isfinite(both)]

    shown = {
        "mean": len(np.unique(values("mean", "p05", "p95").round(6))) > 1,
        "saturation": values("saturation").any(),
        "hidden_correlation": values("hidden_correlation").size > 0,
    }
    return [name for name in shown if shown[name]]


def drift_figure(snapshots: Sequence[Snapshot], logged: Mapping[str, Series], look: Look) -> Figure:
    names = drift_panels(snapshots, logged)
    figure = look.figure(7 if len(names) > 1 else 4.6, 2.3)
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    steps = [snapshot.step for snapshot in snapshots]
    end = max([1, *steps, *(series[0][-1] for series in logged.values())])
    for axes, name in zip(panels, names, strict=True):
        values = [getattr(snapshot, name) for snapshot in snapshots]
        axes.plot(
            *logged.get(name, ([], [])),
            color="#aaaaaa",
            linewidth=0.7,
            label="Logged during training",
        )
        axes.plot(steps, values, ".-", color=COLOURS[0], label="Snapshots, on the final episodes")
        axes.set_title(_DRIFT_TITLES[name], fontsize=8)
        axes.set_xlabel("Steps")
        if name == "mean":
            low, high = [s.p05 for s in snapshots], [s.p95 for s in snapshots]
            axes.fill_between(steps, low, high, color=COLOURS[0], alpha=0.15, linewidth=0)
        else:
            axes.set_ylim(-0.03 if name == "saturation" else -1.03, 1.03)
        axes.set_xlim(0, 1.03 * end)
        steps_axis(axes)
    columns = 2 if figure.get_figwidth() > 4 else 1
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=columns)
    return figure


def heat_map_figure(
    heat: HeatMap, sample: Transitions, first: Feature, second: Feature, look: Look
) -> Figure:
    figure = look.figure(4.6, 3.4)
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
