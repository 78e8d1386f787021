"""Numbers as the studies' tables show them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def number(value: float, decimals: int = 0) -> str:
    return f"{value:z.{decimals}f}".replace("-", "−")


def with_t_interval(scores: ArrayLike, decimals: int = 3) -> str:
    """The mean over seeds, and half of its 95% t interval."""
    half = stats.t.ppf(0.975, np.size(scores) - 1) * stats.sem(scores)
    return f"{number(np.mean(scores), decimals)} ± {number(half, decimals)}"
