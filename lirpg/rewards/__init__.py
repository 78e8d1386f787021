"""Sources of intrinsic reward. A learner optimises whatever reward it is given."""

from lirpg.rewards.source import RewardSource

__all__ = ["RewardSource"]
