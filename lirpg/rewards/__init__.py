"""The reward that a learner trains on: a weighted sum of named terms."""

from lirpg.rewards.source import RewardSource
from lirpg.rewards.term import Steps, Term

__all__ = ["RewardSource", "Steps", "Term"]
