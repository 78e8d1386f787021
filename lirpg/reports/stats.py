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


def iqm(samples: Sequence[np.ndarray], resamples: int = RESAMPLES) -> Estimate:
    """The mean of the pooled samples without their ⌊n/4⌋ lowest and ⌊n/4⌋ highest values."""

    def statistic(*parts: np.ndarray, axis: int) -> np.ndarray:
        # As scipy's trim_mean, whose partition is several times slower on short rows.
        pooled = np.ascontiguousarray(np.concatenate(parts, axis))
        pooled.sort()
        count = pooled.shape[-1]
        return pooled[..., count // 4 : count - count // 4].mean(axis=-1)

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
