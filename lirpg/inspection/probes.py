"""Measurements of a reward function on transitions that an agent really made."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lirpg.inspection.features import Batch, Feature, map_arrays, take
from lirpg.runs.averages import SATURATED

Reward = Callable[[Batch, Batch, Batch], np.ndarray]
_CHUNK = 512  # rows at a time, because an episode of images is large
_GRID = 41
_ACTIONS = 32


class Transitions(NamedTuple):
    obs: Batch
    action: Batch
    next_obs: Batch
    hidden: np.ndarray  # the reward before any delay

    def rows(self, rows: np.ndarray | slice) -> "Transitions":
        return Transitions(*(take(part, rows) for part in self))

    def rewards(self, reward: Reward) -> np.ndarray:
        chunks = (self.rows(slice(i, i + _CHUNK)) for i in range(0, len(self.hidden), _CHUNK))
        return np.concatenate([reward(c.obs, c.action, c.next_obs) for c in chunks], dtype=float)


class Snapshot(NamedTuple):
    step: int
    mean: float
    std: float
    p05: float
    p95: float
    saturation: float
    hidden_correlation: float


class HeatMap(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    reward: np.ndarray  # [len(y), len(x)]


def join(parts: Sequence[Transitions]) -> Transitions:
    fields = zip(*parts, strict=True)
    return Transitions(*(map_arrays(lambda *a: np.concatenate(a), *field) for field in fields))


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's, or NaN if either is constant."""
    return float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) > 0 and np.ptp(b) > 0 else np.nan


def sensitivity(
    reward: Reward, sample: Transitions, of_obs: Sequence[Feature], of_action: Sequence[Feature]
) -> dict[str, float]:
    """The RMS change in reward when one feature is taken from another transition.

    Unlike a gradient, this is in units of reward for every feature, and discrete ones have it.
    """
    # One shuffle for all features, so that its noise does not reorder them.
    other = np.random.default_rng(0).permutation(len(sample.hidden))
    before = sample.rewards(reward)

    def change(feature: Feature, *fields: str) -> float:
        batches = {field: getattr(sample, field) for field in fields}
        swapped = {k: feature.replaced(b, feature.read(b)[other]) for k, b in batches.items()}
        return float(np.sqrt(np.mean((sample._replace(**swapped).rewards(reward) - before) ** 2)))

    changes = {feature.name: change(feature, "obs", "next_obs") for feature in of_obs}
    return changes | {feature.name: change(feature, "action") for feature in of_action}


def drift(history: Sequence[tuple[int, Reward]], sample: Transitions) -> list[Snapshot]:
    """Every snapshot on the same transitions, so that only the reward changes, not the policy."""
    snapshots = []
    for step, reward in history:
        values = sample.rewards(reward)
        spread = [values.mean(), values.std(), *np.percentile(values, [5, 95])]
        saturation = np.mean(np.abs(values) > SATURATED)
        numbers = map(float, [*spread, saturation, correlation(values, sample.hidden)])
        snapshots.append(Snapshot(int(step), *numbers))
    return snapshots


def heat_map(reward: Reward, sample: Transitions, first: Feature, second: Feature) -> HeatMap:
    """The reward of being in each state of a grid, averaged over actions that the agent took."""
    x, y = _axis(first, sample), _axis(second, sample)
    xs, ys = (values.ravel() for values in np.meshgrid(x, y))
    rows = np.random.default_rng(0).permutation(len(sample.hidden))[:_ACTIONS]
    total = np.zeros(len(xs))
    for row in rows:
        grid = sample.rows(np.full(len(xs), row))
        obs = second.replaced(first.replaced(grid.obs, xs), ys)
        total += grid._replace(obs=obs, next_obs=obs).rewards(reward)
    return HeatMap(x, y, total.reshape(len(y), len(x)) / len(rows))


def _axis(feature: Feature, sample: Transitions) -> np.ndarray:
    """Over the space's bounds, or over what was visited where those are vast."""
    seen = feature.read(sample.obs).astype(float)
    low, high = feature.bounds
    if not high - low <= 1000 * (np.ptp(seen) or 1.0):
        margin = 0.1 * np.ptp(seen) or 0.5
        low, high = max(low, seen.min() - margin), min(high, seen.max() + margin)
    points = np.linspace(low, high, _GRID)
    return np.unique(points.round() if feature.whole else points)
