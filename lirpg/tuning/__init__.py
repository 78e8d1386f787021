"""`lirpg tune`: learn candidates for a reward's weights, and test them from scratch."""

from lirpg.tuning.procedure import tune
from lirpg.tuning.result import Tuned

__all__ = ["Tuned", "tune"]
