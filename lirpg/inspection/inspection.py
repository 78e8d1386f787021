"""What a run's reward has learned, as a page, figures and tables."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lirpg.errors import UsageError
from lirpg.inspection import inspection_figures as figures
from lirpg.inspection import probes
from lirpg.inspection.features import Feature, features
from lirpg.reports import page
from lirpg.reports.drawing import file_names, render
from lirpg.reports.output import INDEX
from lirpg.reports.records import read_metric, thin
from lirpg.reports.tables import Table

if TYPE_CHECKING:
    from lirpg.agent import Agent

FILES = (
    "episode.csv",
    "sensitivity.csv",
    "drift.csv",
    *file_names(("episode", "sensitivity", "drift", "heatmap")),
)
_SAMPLE_ROWS = 1000


@dataclass
class Inspection:
    agent: "Agent"
    episodes: int
    sample: probes.Transitions
    first_episode: dict[str, np.ndarray]  # its learned, hidden and paid rewards
    learned: np.ndarray  # on the sample
    sensitivity: dict[str, float]
    drift: list[probes.Snapshot]
    plane: list[Feature]  # the two dimensions of a state that has two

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


def inspect_agent(agent: "Agent", episodes: int) -> Inspection:
    if agent.config.intrinsic.kind == "none":
        raise UsageError(
            "this run has intrinsic.kind=none, so it has no reward of its own to inspect. "
            "Train one with --intrinsic.kind=lirpg."
        )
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
    sample = probes.join(parts)
    of_obs = list(features(agent.observation_space, "obs"))
    of_action = list(features(agent.action_space, "action"))
    return Inspection(
        agent,
        episodes,
        sample,
        first,
        sample.rewards(reward),
        probes.sensitivity(reward, sample, of_obs, of_action),
        probes.drift(agent.reward_history(), sample),
        of_obs if len(of_obs) == 2 else [],
    )


def inspection_files(inspection: Inspection, run: Path) -> dict[str, str | bytes]:
    first, sample, plane = inspection.first_episode, inspection.sample, inspection.plane
    logged = {name: _logged(run, name) for name in ("mean", "saturation", "hidden_correlation")}
    drawers = {
        "episode": partial(figures.episode_figure, **first),
        "sensitivity": partial(figures.sensitivity_figure, inspection.sensitivity),
        "drift": partial(figures.drift_figure, inspection.drift, logged, inspection.bounded),
    }
    if plane:
        heat = probes.heat_map(inspection.agent.intrinsic_reward, sample, *plane)
        drawers["heatmap"] = partial(figures.heat_map_figure, heat, sample, *plane)
    drawn = render(drawers)
    steps = [[step, *map(float, row)] for step, row in enumerate(zip(*first.values(), strict=True))]
    drift = [s if inspection.bounded else s._replace(saturation=np.nan) for s in inspection.drift]
    return drawn | {
        INDEX: _page(inspection, run, drawn),
        "episode.csv": Table(["step", *first], steps).csv(),
        "sensitivity.csv": Table(
            ["feature", "rms_change"], [*inspection.sensitivity.items()]
        ).csv(),
        "drift.csv": Table(probes.Snapshot._fields, drift).csv(),
    }


def _logged(run: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        steps, values = read_metric(run, f"reward/{name}")
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UsageError(f"{run / 'metrics.jsonl'} is damaged. Remove its broken lines.") from error
    kept = thin(len(steps), 1000)
    return steps[kept], values[kept]


def _page(inspection: Inspection, run: Path, drawn: dict[str, bytes]) -> str:
    config = inspection.agent.config
    total, most = len(inspection.sensitivity), figures.MOST_BARS
    shown = f" These are the {most} largest of {total}." if total > most else ""
    sections = {
        "episode": (
            "Along an episode",
            "Learned is the intrinsic reward, before its weight. Hidden is the environment's "
            "reward for each step. Paid is what the agent got of that, after the delay.",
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
    basis = (
        f"{run}: {config.algo}, intrinsic.kind={config.intrinsic.kind}, seed {config.seed}. "
        f"Episodes played: {inspection.episodes}. Steps sampled: {len(inspection.learned):,}."
    )
    parts = [page.element("p", basis), page.element("p", " ".join(inspection.findings()))]
    parts += [
        page.section(heading, caption, page.image(drawn[f"{name}.png"], heading))
        for name, (heading, caption) in sections.items()
        if f"{name}.png" in drawn
    ]
    return page.page("inspect", f"The intrinsic reward on {config.env.id}", parts)
