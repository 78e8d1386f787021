"""`lirpg tune`: learn candidates for a reward's weights, and test them from scratch."""

from lirpg.tuning.result import Tuned
from lirpg.tuning.tune import tune

__all__ = ["Tuned", "tune"]
