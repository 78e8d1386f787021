"""What a run's intrinsic reward has learned, from episodes that its agent plays."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from lirpg.agent import Agent
from lirpg.errors import UsageError
from lirpg.inspection import inspection_figures as figures
from lirpg.inspection import probes
from lirpg.inspection.features import named_features
from lirpg.reports.drawing import Look, Plot
from lirpg.reports.tables import Cell, Table
from lirpg.runs.series import Series

_SAMPLE_ROWS = 1000


class Inspection:
    def __init__(
        self,
        agent: Agent,
        episodes: int,
        obs_names: Sequence[str] = (),
        action_names: Sequence[str] = (),
    ) -> None:
        of_obs = named_features(agent.observation_space, "obs", obs_names)
        of_action = named_features(agent.action_space, "action", action_names)
        if twice := [n for n, k in Counter(f.name for f in of_obs + of_action).items() if k > 1]:
            raise UsageError(f"two dimensions are named {twice[0]}. Give each a name of its own.")
        reward, parts = agent.intrinsic_reward, []
        for seed in range(episodes):
            # With exploration noise, as in training: a fixed action would hide its own effect.
            episode = agent.play(seed=seed, deterministic=False)
            hidden = np.asarray(episode.hidden, dtype=float)
            played = probes.Transitions(episode.obs, episode.action, episode.next_obs, hidden)
            if seed == 0:
                first = {"learned": played.rewards(reward), "hidden": hidden, "paid": episode.paid}
            # Drawn at random, because evenly spaced steps can fall in time with a gait.
            rows = np.random.default_rng(seed).permutation(len(hidden))
            parts.append(played.rows(rows[: max(1, _SAMPLE_ROWS // episodes)]))
        self.agent = agent
        self.first_episode = first
        self.sample = probes.join(parts)
        self.learned = self.sample.rewards(reward)
        self.sensitivity = probes.sensitivity(reward, self.sample, of_obs, of_action)
        self.actions = [feature.name for feature in of_action]  # which of those are the action's
        self.drift = probes.drift(agent.reward_history(), self.sample)
        self.plane = of_obs if len(of_obs) == 2 else []  # the dimensions of a state that has two

    @property
    def bounded(self) -> bool:
        """Only LIRPG's reward passes through a tanh, so only it can saturate."""
        return self.agent.config.intrinsic.kind == "lirpg"

    def findings(self) -> list[str]:
        learned, changes = self.learned, self.sensitivity
        lines = [f"The reward has mean {learned.mean():.3g} and deviation {learned.std():.3g}."]
        if np.ptp(learned) == 0:
            return [*lines, "It is the same on every step that was played."]
        if np.isnan(agreement := probes.correlation(learned, self.sample.hidden)):
            lines.append("The hidden reward is constant here, so there is no correlation with it.")
        else:
            lines.append(f"Its correlation with the hidden reward is {agreement:z.2f}.")
        if strongest := [
            name for name in sorted(changes, key=lambda n: -changes[n])[:3] if changes[name]
        ]:
            lines.append(f"It depends most on {', '.join(strongest)}.")
        if self.bounded:
            share = np.mean(np.abs(learned) > probes.SATURATED)
            lines.append(f"It is saturated on {share:.0%} of the steps.")
        return lines


def reward_plots(
    inspection: Inspection, logged: Mapping[str, Series], look: Look
) -> tuple[dict[str, Plot], dict[str, Table]]:
    """The figures that have something to show, and the numbers of all, by name."""
    first, sample, plane = inspection.first_episode, inspection.sample, inspection.plane
    varying = {name: values for name, values in first.items() if np.ptp(values) > 0}
    if np.allclose(first["paid"], first["hidden"]):
        varying.pop("paid", None)
    drift = [s if inspection.bounded else s._replace(saturation=np.nan) for s in inspection.drift]
    steps = [[step, *map(float, row)] for step, row in enumerate(zip(*first.values(), strict=True))]
    points: list[list[Cell]] = [
        [name, int(step), float(value)]
        for name, series in logged.items()
        for step, value in zip(*series, strict=True)
    ]
    changes = inspection.sensitivity
    tables = {
        "episode": Table(["step", *first], steps),
        "sensitivity": Table(["feature", "rms_change"], [*changes.items()]),
        "drift": Table(probes.Snapshot._fields, drift),
        "drift_logged": Table(["quantity", "step", "value"], points),
    }
    drawers = {}
    if varying:
        drawers["episode"] = partial(figures.episode_figure, varying, look)
    if any(changes.values()):
        drawers["sensitivity"] = partial(
            figures.sensitivity_figure, changes, inspection.actions, look
        )
    if figures.drift_panels(drift, logged):
        drawers["drift"] = partial(figures.drift_figure, drift, logged, look)
    if plane:
        heat = probes.heat_map(inspection.agent.intrinsic_reward, sample, *plane)
        if np.ptp(heat.reward) > 0:
            cells = np.stack([*np.meshgrid(heat.x, heat.y), heat.reward], axis=-1).reshape(-1, 3)
            tables["heatmap"] = Table([*(f.name for f in plane), "reward"], cells.tolist())
            drawers["heatmap"] = partial(
                figures.heat_map_figure, heat, sample, plane[0], plane[1], look
            )
    return {name: Plot(draw, tables[name]) for name, draw in drawers.items()}, tables


def reward_sections(inspection: Inspection) -> dict[str, tuple[str, str]]:
    """Each figure's heading and caption."""
    total, most = len(inspection.sensitivity), figures.MOST_BARS
    shown = f" These are the {most} largest of {total}." if total > most else ""
    return {
        "episode": (
            "Along an episode",
            "Learned is the intrinsic reward, before its weight. Hidden is the environment's "
            "reward for each step. Paid is what the agent got of that, after the delay. One that "
            "is constant, or the same as another, is left out.",
        ),
        "sensitivity": (
            "What it depends on",
            "How much the reward changes when one dimension is taken from another step. "
            f"Observations are blue, and actions orange.{shown}",
        ),
        "drift": (
            "Over training",
            "Snapshots of the reward are all scored on the same steps, so they show the reward "
            "alone changing. The logged values follow the policy of their time.",
        ),
        "heatmap": (
            "Over the states",
            "The reward in each state, averaged over actions that the agent took. Dots are states "
            "that it visited; far from them, the reward may never have been trained.",
        ),
    }
