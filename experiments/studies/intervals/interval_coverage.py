"""How often the 95% intervals of `lirpg report` hold the true value.

Usage: python experiments/studies/intervals/interval_coverage.py [TRIALS]    (default: 2000)

Scores are drawn from known distributions, and given to the functions that the report uses. The
truth is the value of the statistic on a million draws.
"""

import sys

import numpy as np
from scipy import stats as scipy_stats

from lirpg.reports import stats
from lirpg.reports.tables import Table

SEEDS = (3, 5, 10, 20)
RESAMPLES = 1000  # fewer than in a report's tables, to be quick
SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
    # Three seeds in ten never learn, as is common in reinforcement learning.
    "two modes": lambda rng, size: rng.normal(size=size) + 8 * (rng.random(size) > 0.3),
}


def covered(estimate: stats.Estimate, truth: float) -> float:
    return float(np.mean((estimate.low <= truth) & (truth <= estimate.high)))


def iqm_coverage(draw, shifts, seeds: int, trials: int) -> float:
    """Over one task for each shift. The trials lie along the first axis of each sample."""
    rng = np.random.default_rng(seeds)
    truth = scipy_stats.trim_mean(np.concatenate([draw(rng, 10**6) + s for s in shifts]), 0.25)
    return np.mean(
        [
            covered(
                stats.iqm_over_tasks([draw(rng, (20, seeds)) + s for s in shifts], RESAMPLES), truth
            )
            for _ in range(trials // 20)
        ]
    )


def improvement_coverage(seeds: int, trials: int) -> float:
    rng = np.random.default_rng(seeds)
    truth = np.mean(rng.normal(1, size=10**6) > rng.normal(size=10**6))
    draws = [(rng.normal(1, size=seeds), rng.normal(size=seeds)) for _ in range(trials)]
    estimates = [stats.probability_of_improvement([x], [y], RESAMPLES) for x, y in draws]
    return np.mean([covered(estimate, truth) for estimate in estimates])


def main(trials: int = 2000) -> None:
    shares = {
        f"IQM, {tasks}, {name}": [iqm_coverage(draw, shifts, n, trials) for n in SEEDS]
        for tasks, shifts in (("one task", [0]), ("three tasks", [0, 1, 2]))
        for name, draw in SHAPES.items()
    }
    shares["Improvement, one task, normal"] = [improvement_coverage(n, trials) for n in SEEDS]
    rows = [[name, *(f"{share:.0%}" for share in row)] for name, row in shares.items()]
    print(Table(["Interval", *(f"{n} seeds" for n in SEEDS)], rows, range(1, 5)).markdown())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
