"""`at_most` and `at_least`: Lagrange multipliers on the mean of a term for a step.

Each has a proportional part beside the usual integral one, which damps the swings between
obeying and breaking the limit (Stooke, Achiam and Abbeel, 2020).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lirpg.config.rewards import TermSettings

SIGNS = np.array([[-1.0], [1.0]])  # of the multipliers of at_most and at_least, in the weight
_INTEGRAL, _PROPORTIONAL = 0.15, 1.0
_SMALL = 0.1  # of the whole reward: a multiplier grows by a factor, once it is larger than this


class Limits:
    """Arrays are [2, K], for the two kinds of limit on each of K terms."""

    def __init__(self, terms: Sequence[TermSettings]) -> None:
        limits = [[None, None] if term.held else [term.at_most, term.at_least] for term in terms]
        self.limits = np.array(limits, float).T  # NaN where there is none
        self.given = ~np.isnan(self.limits)
        self.integral, self.multipliers = np.zeros((2, *self.limits.shape))

    def take_over(self, weights: np.ndarray) -> np.ndarray:
        """Start from the `weights` that press the way that a limit does, and return the rest."""
        self.integral = self.multipliers = np.maximum(SIGNS * weights, 0) * self.given
        return self.offsets

    @property
    def offsets(self) -> np.ndarray:
        """[K]: what is added to each weight."""
        return (SIGNS * self.multipliers).sum(0)

    def update(
        self, means: np.ndarray, sizes: np.ndarray, units: np.ndarray, room: np.ndarray
    ) -> None:
        """`sizes` and `units` are as in `Mixture`, and `room` is each multiplier's largest."""
        limits = np.nan_to_num(self.limits)
        scale = np.maximum(abs(limits), 0.01 * sizes)
        excess = np.divide(SIGNS * (limits - means), scale, 0 * scale, where=scale > 0)
        excess = excess.clip(-1, 1) * self.given
        pace = excess * (self.integral + _SMALL * units)
        most = np.minimum(room, np.maximum(self.integral, 100 * units))  # should none suffice
        self.integral = (self.integral + _INTEGRAL * pace).clip(0, most)
        self.multipliers = (self.integral + _PROPORTIONAL * pace).clip(0, most)

    def state_dict(self) -> dict[str, Any]:
        return {"integral": self.integral, "multipliers": self.multipliers}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.integral, self.multipliers = saved["integral"], saved["multipliers"]
