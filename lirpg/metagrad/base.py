"""What the loop asks of whatever trains η."""

from typing import Any

import numpy as np
from torch import Tensor

from lirpg.config.rewards import INTRINSIC
from lirpg.envs.accounts import Episodes
from lirpg.envs.collector import Collector
from lirpg.envs.rollout import Rollout
from lirpg.errors import UsageError
from lirpg.learners.base import Learner, Metrics
from lirpg.meta.model import Model
from lirpg.rewards.mixture import Mixture
from lirpg.rows import Rows


class MetaLearner(Rows):
    """This one leaves η alone, and so trains a baseline. An estimator overrides what it needs."""

    span = 1  # rollouts, after which every program has been called
    midway = False  # whether it holds something that a checkpoint cannot, until the next rollout
    collector: Collector  # once the environments are open

    def __init__(self, learner: Learner, reward: Mixture) -> None:
        self.learner, self.reward = learner, reward
        self.members, self.config = learner.members, learner.config
        self.models: dict[str, Model] = {}

    def prepare(self, rollout: Rollout) -> None:
        """Before the learner trains on a rollout."""

    def update(self, rollout: Rollout) -> Metrics:
        """The learner's steps on a rollout, and any of η."""
        return self.learner.learn(rollout, self.reward)

    def across(self, episodes: Episodes) -> Episodes | None:
        """What the members share, given the episodes that ended. It may return others to log."""
        return None

    def slopes(self) -> np.ndarray | None:
        """[P, learned weights]: how steadily a meta-gradient has asked for more of each."""
        return None

    def settings(self, member: int) -> dict[str, float]:
        """The present value of each in `meta.learn`."""
        return {}

    def metrics(self, member: int) -> dict[str, float]:
        """For a log point."""
        settings = {f"meta/{name}": value for name, value in self.settings(member).items()}
        return self.reward.metrics(member, self.slopes()) | settings

    def unmoved(self, member: int) -> str | None:
        """For the end of a run: why η is still as it started, if it should not be."""
        if not (self.config.meta.by_gradient and self.reward.waiting(member)):
            return None
        return (
            "there was no evidence that the objective depends on any term, so the weights are "
            "as they started. It takes some dozens of episodes that differ in their score: "
            "train for longer, or start from weights that earn the objective now and then"
        )

    def intrinsic_reward(self, rollout: Rollout) -> Tensor | None:
        """[P, T, N], for the logs."""
        if INTRINSIC not in self.reward.components:
            return None
        scales = self.members.tensor([own[INTRINSIC].scale for own in self.reward.own])
        return scales[:, None, None] * self.reward.score(INTRINSIC, self.reward.annotated(rollout))

    def rehearse(self, rollout: Rollout) -> None:
        """Call every program, however long training would wait to."""
        self.learner.hurry()
        for _ in range(self.span * self.learner.update_every):
            self.update(rollout)

    def start(self, member: int) -> None:
        """Before this member's first step."""
        if missing := [name for name in self.STATE if not hasattr(self, name)]:
            raise UsageError(
                f"STATE of {type(self).__name__} names {missing[0]!r}, which is not set at the "
                "start. Make STATE a tuple of names, and set each in __init__ or begin()."
            )

    def cut(self, member: int, envs: list[int]) -> None:
        """These environments have dropped their episodes without finishing them."""
        self.reward.cut(member, envs)
        self.learner.cut(member, envs)

    def start_from(self, member: int, saved: dict[str, Any]) -> None:
        """Take the critics of another run."""
