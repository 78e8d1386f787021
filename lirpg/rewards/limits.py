"""`at_most` and `at_least`: Lagrange multipliers on the mean of a term for a step.

Each has a proportional part beside the usual integral one, which damps the swings between
obeying and breaking the limit (Stooke, Achiam and Abbeel, 2020).
"""

from collections.abc import Sequence

import numpy as np

from lirpg.config.rewards import TermSettings
from lirpg.rows import Rows

SIGNS = np.array([[-1.0], [1.0]])  # of the multipliers of at_most and at_least, in the weight
_INTEGRAL, _PROPORTIONAL = 0.15, 1.0
_SMALL = 0.1  # of the whole reward: a multiplier grows by a factor, once it is larger than this


class Limits(Rows):
    """Arrays are [P, 2, K], for the two kinds of limit on each of K terms."""

    STATE = "integral", "multipliers"

    def __init__(self, terms: Sequence[TermSettings], members: int) -> None:
        limits = [[None, None] if term.held else [term.at_most, term.at_least] for term in terms]
        self.limits = np.array(limits, float).T  # NaN where there is none
        self.given = ~np.isnan(self.limits)
        self.integral, self.multipliers = np.zeros((2, members, *self.limits.shape))

    def take_over(self, weights: np.ndarray) -> np.ndarray:
        """Start from the `weights` that press the way that a limit does, and return those."""
        self.integral[:] = self.multipliers[:] = (
            np.maximum(SIGNS * weights[:, None], 0) * self.given
        )
        return self.offsets

    @property
    def offsets(self) -> np.ndarray:
        """[P, K]: what is added to each weight."""
        return (SIGNS * self.multipliers).sum(1)

    def update(
        self,
        due: np.ndarray,
        means: np.ndarray,
        sizes: np.ndarray,
        units: np.ndarray,
        room: np.ndarray,
    ) -> None:
        """`sizes` and `units` are as in `Mixture`, and `room` is each multiplier's largest."""
        limits, units = np.nan_to_num(self.limits), units[:, None]
        scale = np.maximum(abs(limits), 0.01 * sizes[:, None])
        excess = np.divide(SIGNS * (limits - means[:, None]), scale, 0 * scale, where=scale > 0)
        excess = excess.clip(-1, 1) * self.given
        pace = excess * (self.integral + _SMALL * units)
        most = np.minimum(room, np.maximum(self.integral, 100 * units))  # should none suffice
        integral = (self.integral + _INTEGRAL * pace).clip(0, most)
        self.multipliers[due] = (integral + _PROPORTIONAL * pace).clip(0, most)[due]
        self.integral[due] = integral[due]
