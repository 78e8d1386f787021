"""All that training changes, and the one step that changes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from lirpg.envs.accounts import Episodes
from lirpg.envs.collector import Collector
from lirpg.envs.rollout import Rollout
from lirpg.learners.base import Metrics
from lirpg.meta.model import Model
from lirpg.metagrad.base import MetaLearner


class Outcome(NamedTuple):
    """What the logs get from an iteration."""

    episodes: Episodes
    metrics: Metrics  # each is [P]
    rewards: tuple[np.ndarray, np.ndarray] | None  # the intrinsic one, and the undelayed one


class TrainState:
    """Every array in it has a leading axis of P members, and a checkpoint is one member's row.

    The `learner` optimises whatever reward it is given. The `reward` is a weighted sum of terms.
    The `meta` learner trains η, which is the learned weights and the terms' own parameters.
    """

    collector: Collector  # once the environments are open

    def __init__(self, meta: MetaLearner) -> None:
        self.members, self.learner, self.reward = meta.members, meta.learner, meta.reward
        self.meta, self.config, self.spaces = meta, meta.config, meta.learner.spaces
        self.models: dict[str, Model] = self.learner.models | meta.models
        self.first_returns: dict[int, Any] = {}  # the reward's normalisers, from `init_from`

    def start(self, first: int) -> None:
        """The run of this member."""
        for member in self.members.of_run(first):
            if returns := self.first_returns.get(member):
                self.collector.accounts.returns.load_state_dict(member, returns)
            self.collector.envs.start(member)
        self.meta.start(first)

    def start_from(self, member: int, saved: dict[str, Any]) -> None:
        """Take the policy, critics and normalisers from another run's checkpoint."""
        self.learner.start_from(member, saved["learner"])
        self.reward.start_from(member, saved["learner"]["reward"])
        self.meta.start_from(member, saved["learner"])
        self.first_returns[member] = saved["collector"]["accounts"]["returns"]

    def state_dict(self, member: int) -> dict[str, Any]:
        """All but the environments."""
        return self.learner.state_dict(member) | {
            "steps": self.members.steps,
            "models": {name: model.state_dict(member) for name, model in self.models.items()},
            "reward": self.reward.state_dict(member),
            "meta": self.meta.state_dict(member),
        }

    def load_weights(self, member: int, saved: dict[str, Any]) -> None:
        """Enough of a `state_dict` to act and to score."""
        self.members.steps = saved["steps"]
        self.learner.normalizer.load_state_dict(member, saved["normalizer"])
        self.reward.load_state_dict(member, saved["reward"])
        for name, model in self.models.items():
            model.load_state_dict(member, saved["models"][name])

    def load_state_dict(self, member: int, saved: dict[str, Any]) -> None:
        self.load_weights(member, saved)
        self.learner.load_state_dict(member, saved)
        self.meta.load_state_dict(member, saved["meta"])

    def checkpoint(self, first: int) -> dict[str, Any]:
        """Of the run of this member. Any further agents of it are its `others`."""
        own, *others = (
            {"learner": self.state_dict(member), "collector": self.collector.state_dict(member)}
            for member in self.members.of_run(first)
        )
        return own | {"others": others} if others else own

    def restore(self, first: int, saved: dict[str, Any]) -> None:
        agents = saved, *saved.get("others", ())
        for member, own in zip(self.members.of_run(first), agents, strict=True):
            self.load_state_dict(member, own["learner"])
            self.meta.cut(member, self.collector.restore(member, own["collector"]))


def iteration(state: TrainState) -> Outcome:
    """One rollout of every member, and all that is learned from it."""
    rollout, hidden, episodes = state.collector.collect(state.learner, state.learner.rollout_steps)
    # This comes first, so that a reward is judged on steps that it has not fitted.
    intrinsic = state.meta.intrinsic_reward(rollout) if _near_a_log_point(state) else None
    rewards = None if intrinsic is None else (intrinsic.cpu().numpy(), hidden)
    metrics = learn(state, rollout)
    return Outcome(state.meta.across(episodes) or episodes, metrics or {}, rewards)


def learn(state: TrainState, rollout: Rollout) -> Metrics:
    with _flushing():
        rollout = state.reward.observe(rollout)  # the terms, and their statistics
        # The weights move, in `Weighting.learn`, along the mean meta-gradient of `Eta.slopes`.
        state.reward.reweigh(rollout, state.meta.slopes())
        state.meta.prepare(rollout)  # η takes the new weights
        state.reward.record(rollout)
        # The learner's steps, and those of η. For PPO, this is `WithinRollouts.update`.
        metrics = state.meta.update(rollout)
        state.reward.advance(rollout)
        state.learner.advance(rollout)
    return metrics


def _near_a_log_point(state: TrainState) -> bool:
    """Scoring costs a pass of the reward network, so only these steps get it."""
    sample, stride = 256 if state.spaces.bytes else 2048, state.learner.rollout_steps
    to_go = -(state.members.steps + 1) % state.config.log_every + 1
    return to_go <= max(sample, stride * state.config.copies * state.members.team)


@contextmanager
def _flushing() -> Iterator[None]:
    """Adam's moments decay into denormal numbers, on which a CPU is many times slower.

    The environments keep them, and so behave as they do elsewhere.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
