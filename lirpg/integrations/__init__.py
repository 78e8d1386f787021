"""Learned weights in other people's trainers. `sb3` and `rsl_rl` each need their extra."""

from lirpg.integrations.weights import RewardWeights

__all__ = ["RewardWeights"]
