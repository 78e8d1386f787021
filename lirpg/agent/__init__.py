"""A trained agent: its actions, its learned reward, and its evaluation."""

from lirpg.agent.agent import Agent, load
from lirpg.agent.wrapper import RewardWrapper

__all__ = ["Agent", "RewardWrapper", "load"]
