"""Estimates over seeds, with percentile bootstrap intervals (Agarwal et al., arXiv 2108.13264).

A sample is an array whose last axis is the seeds of one method on one task. Each sample is
resampled on its own, which is what makes the bootstrap stratified.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 10_000
_BATCH_VALUES = 2_000_000  # bounds the memory, however many seeds there are


class Estimate(NamedTuple):
    """A value and its 95% interval, which is NaN where a sample has a single seed."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def iqm(sample: np.ndarray, resamples: int = RESAMPLES) -> Estimate:
    """The mean of a sample without its ⌊n/4⌋ lowest and ⌊n/4⌋ highest values."""

    def statistic(values: np.ndarray, axis: int) -> np.ndarray:
        # As scipy's trim_mean, whose partition is several times slower on short rows.
        ordered, count = np.array(values, order="C"), values.shape[-1]
        ordered.sort()
        return ordered[..., count // 4 : count - count // 4].mean(axis=-1)

    return _bootstrap(statistic, [sample], resamples)


def iqm_over_tasks(samples: Sequence[np.ndarray], resamples: int = RESAMPLES) -> Estimate:
    """The IQM of the pooled samples, in which each task weighs the same whatever its seeds."""
    seeds = np.array([np.shape(sample)[-1] for sample in samples])
    count, cut = seeds.sum(), seeds.sum() // 4
    weights = np.repeat(seeds.mean() / seeds, seeds)

    def statistic(*parts: np.ndarray, axis: int) -> np.ndarray:
        pooled = np.concatenate(parts, axis)
        order = pooled.argsort()
        kept = np.diff(weights[order].cumsum(-1).clip(cut, count - cut), prepend=cut)
        return np.vecdot(np.take_along_axis(pooled, order, -1), kept) / (count - 2 * cut)

    return _bootstrap(statistic, samples, resamples)


def probability_of_improvement(
    xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], resamples: int = 2000
) -> Estimate:
    """P(X > Y) + ½ P(X = Y) for one seed of each, averaged over tasks."""

    def statistic(*parts: np.ndarray, axis: int) -> np.ndarray:
        pairs = zip(parts[: len(xs)], parts[len(xs) :], strict=True)
        return np.mean([_share_of_wins(x, y) for x, y in pairs], axis=0)

    return _bootstrap(statistic, [*xs, *ys], resamples)


def _share_of_wins(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (np.sign(x[..., :, None] - y[..., None, :]).mean(axis=(-2, -1)) + 1) / 2


def _bootstrap(
    statistic: Callable[..., np.ndarray], samples: Sequence[np.ndarray], resamples: int
) -> Estimate:
    samples = [np.asarray(sample, dtype=float) for sample in samples]
    value = statistic(*samples, axis=-1)
    seeds = [sample.shape[-1] for sample in samples]
    if min(seeds) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    values_per_resample = max(sum(sample.size for sample in samples), max(seeds) ** 2)
    interval = stats.bootstrap(
        samples,
        statistic,
        n_resamples=resamples,
        batch=max(1, _BATCH_VALUES // values_per_resample),
        vectorized=True,
        axis=-1,
        method="percentile",
        rng=np.random.default_rng(0),  # the same runs always give the same report
    ).confidence_interval
    return Estimate(value, interval.low, interval.high)
