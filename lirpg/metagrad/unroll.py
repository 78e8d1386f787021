"""The estimator that differentiates through the learner's own steps."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from lirpg.compilation import Program
from lirpg.config.rewards import INTRINSIC
from lirpg.envs.accounts import Episodes
from lirpg.envs.rollout import Rollout
from lirpg.learners.base import Learner, Metrics
from lirpg.metagrad.base import MetaLearner
from lirpg.metagrad.eta import Eta
from lirpg.rewards.mixture import Mixture


def gain_over_start(before: Metrics, now: Metrics) -> Metrics:
    """How much better the same step does under η as it is than under η as it started."""
    return now | {"meta/gain_over_start": before["meta/loss"] - now["meta/loss"]}


class Unroll(MetaLearner):
    """A subclass says which data each meta-step gets, and calls `_meta_step` with it."""

    STATE: ClassVar[tuple[str, ...]] = "stream", "compared"
    meta_update: Callable[..., tuple[Any, Tensor, Metrics]]  # from (η, θ, ...) to (θ′, ∇η, ...)

    def __init__(self, learner: Learner, reward: Mixture, delay: int = 1) -> None:
        super().__init__(learner, reward)
        self.eta = self.models["eta"] = Eta(reward, delay)
        self.options, self.stream = self.config.meta, self.members.streams("outer")
        self.value_coef = self.members.setting(lambda own: own.meta.value_coef)
        self.compared = -1  # the log interval in which η was last compared with its start
        self.probed: list[Any] | None = None  # for a check: the arguments of each meta-step
        # In a run alone, the scoring for the logs would not repay its compiling.
        scores = [own.scores for own in self.eta.networks]
        self.scores = Program(self.members, scores, optional=self.members.count == 1)

    def prepare(self, rollout: Rollout) -> None:
        self.eta.take_weights()

    def across(self, episodes: Episodes) -> None:
        self.eta.keep_in_bounds()

    def slopes(self) -> np.ndarray | None:
        return self.eta.slopes()

    def settings(self, member: int) -> dict[str, float]:
        return self.eta.settings(member)

    def intrinsic_reward(self, rollout: Rollout) -> Tensor | None:
        """LIRPG's own is a program, so that a population can share it."""
        part = self.reward.components.get(INTRINSIC)
        if not (part and part.trained and part.memory is None):
            return super().intrinsic_reward(rollout)
        return self.scores(self.eta.state.params, self.reward.seen(INTRINSIC, rollout))[0]

    def _meta_step(self, count: int, *arguments: Any) -> tuple[Any, Metrics]:
        """`count` meta-steps under one η, which then takes its own step if one is due."""
        if self.probed is not None:
            self.probed.append(arguments)
        state, gradient, metrics = self.meta_update(self.eta.state.params, *arguments)
        if self._comparing():
            metrics = gain_over_start(self.meta_update(self.eta.start, *arguments)[2], metrics)
        self.eta.accumulate(gradient, count, self.learner.lr_factor)
        return state, metrics

    def _comparing(self) -> bool:
        """True for the first meta-step after each log point, whose data η has not yet seen."""
        before, self.compared = self.compared, self.members.steps // self.config.log_every
        return before < self.compared

    def rehearse(self, rollout: Rollout) -> None:
        self.eta.count = self.eta.every
        super().rehearse(rollout)
        self.intrinsic_reward(rollout)

    def objective(self, rollout: Rollout) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """η ↦ (L_ex, ∇η L_ex) for one meta-step on `rollout`, by the code that training runs.

        It trains on that rollout to get there.
        """
        kept, self.probed, self.value_coef = self.value_coef, [], 0 * self.value_coef
        self.rehearse(rollout)
        arguments, self.probed, self.value_coef = self.probed[0], None, kept

        def objective(eta: Tensor) -> tuple[Tensor, Tensor]:
            _, gradient, metrics = self.meta_update(eta[None], *arguments)
            return (metrics["meta/loss"] + metrics.get("meta/penalty", 0))[0], gradient[0]

        return objective
