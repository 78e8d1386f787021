"""The books of the environments: episodes, delayed payments and the reward's scale."""

import math
from typing import Any, NamedTuple

import numpy as np

from lirpg.envs.normalizers import CLIP, RunningMoments
from lirpg.errors import RunError, notify
from lirpg.members import Members
from lirpg.returns import running_sums
from lirpg.rows import Rows

DIVERGED = "Training has diverged: lower the learning rate, or look at your own networks and loss."
_LARGE_REWARD, _FLOAT32 = 1e9, float(np.finfo(np.float32).max)
_UNPAID_STEPS = 2000  # of each environment, which is twice the usual time limit
_NEVER = 2**62


class Episodes(NamedTuple):
    """Those that ended in a rollout, in the order of their members, and then of their ends."""

    member: np.ndarray
    copy: np.ndarray
    step: np.ndarray  # of the run, at the end
    total: np.ndarray  # the raw return
    length: np.ndarray
    place: np.ndarray  # in a `Queue`
    oldest: np.ndarray  # [P]: the least place of an unfinished episode
    outcomes: dict[str, np.ndarray]  # from `info`; NaN where it has never said


class Accounts(Rows):
    """Arrays are [P, T, N]. Each sum is of an environment's episode so far, and is [P, N]."""

    SUMS = "total", "length", "discounted", "held", "waited"
    STATE = "steps", "returns", *SUMS

    def __init__(self, members: Members, envs: int) -> None:
        self.members, self.config, self.steps = members, members.config, 0
        self.normalize = self.config.normalizes_reward
        self.total, self.discounted, self.held = np.zeros((3, members.count, envs))
        self.length, self.waited = np.zeros((2, members.count, envs), np.int64)
        self.returns = RunningMoments(members.count)
        self.gamma = members.numbers(lambda config: config.scale_gamma)[:, None, None]
        delays = (config.env.reward_delay for config in members.configs)
        self.delay = np.array([_NEVER if d == "episode" else min(int(d), _NEVER) for d in delays])
        self._waits, self._told = bool((self.delay > 1).any()), False
        self._largest = np.zeros(members.count)

    def episodes(self, hidden: np.ndarray, over: np.ndarray) -> Episodes:
        """Add up the undelayed rewards. `over` ends an episode."""
        before, envs = self.steps, over.shape[2]
        self.steps += hidden[0].size
        totals, lengths = running_sums(hidden, 1.0 - over, self.total), _ages(over, self.length)
        goes_on = ~over[:, -1]
        self.total, self.length = totals[:, -1] * goes_on, lengths[:, -1] * goes_on
        member, time, copy = ends = over.nonzero()
        step, length = before + (time + 1) * envs, lengths[ends]
        places = step - length * envs + copy, self.steps - self.length.max(1) * envs
        return Episodes(member, copy, step * self.members.team, totals[ends], length, *places, {})

    def pay(self, hidden: np.ndarray, done: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The payments, and where a window closes. `done` ends an episode or a life."""
        reward = np.sign(hidden) if self.config.env.clip_reward else hidden
        payments, ends = self.delayed(reward, done) if self._waits else (reward, np.ones_like(done))
        self._watch(payments)
        if self.normalize:
            seen = reward if self.normalize == "before_delay" else payments
            discounted = running_sums(seen, self.gamma * ~done, self.gamma[:, 0] * self.discounted)
            self.discounted = discounted[:, -1] * ~done[:, -1]
            self.returns.update(discounted.reshape(len(done), -1))
        return payments.astype(np.float32), ends

    def delayed(self, reward: np.ndarray, done: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        waited = _ages(done, self.waited) % self.delay[:, None, None]
        ends = done | (waited == 0)
        held = running_sums(reward, 1.0 - ends, self.held)
        self.held, self.waited = held[:, -1] * ~ends[:, -1], waited[:, -1] * ~ends[:, -1]
        return np.where(ends, held, 0.0), ends

    def _watch(self, payments: np.ndarray) -> None:
        """Name rewards that cannot be learned from: too large, or never paid."""
        name, envs = self.config.env.id, payments.shape[2]
        self._largest = np.maximum(self._largest, abs(payments).max((1, 2)))
        self.members.refuse(
            self._largest > _FLOAT32,
            lambda member: RunError(
                f"{name} paid a reward of size {self._largest[member]:.3g}, which float32 cannot "
                "hold. Scale the reward down, or set env.clip_reward=true."
            ),
        )
        if self._told or not self._waits:
            return
        each = self.steps // envs
        for member in np.flatnonzero(self.waited.min(1) == each):
            config = self.members.configs[member]
            if each >= min(_UNPAID_STEPS, config.total_steps // envs // 2):
                self._told = True
                notify(
                    f"no episode has ended in {each:,} steps, so with env.reward_delay="
                    f"{config.env.reward_delay} the agent has had no reward yet. If none will, "
                    f"give {name} a time limit, or set a shorter delay."
                )

    def divergence(self, member: int) -> str:
        """The likeliest reason for a NaN in training."""
        if not (largest := self._largest[member]) >= _LARGE_REWARD:
            return DIVERGED
        return f"Training has diverged on rewards as large as {largest:.3g}: scale them down."

    def scale(self) -> tuple[np.ndarray, float]:
        """One over the deviation of the discounted return [P], and where to clip the result."""
        var = self.returns.var
        if not self.normalize:
            return np.ones_like(var), math.inf
        # Before the delay, each step of a sum could reach the clip, so the sum is left alone.
        limit = math.inf if self.normalize == "before_delay" else CLIP
        return np.where(var, (var + 1e-8) ** -0.5, 1.0), limit

    def load_state_dict(self, member: int, saved: dict[str, Any]) -> None:
        super().load_state_dict(member, saved)
        self._largest[member] = 0  # while it waited, its row was paid what another's policy earned

    def cut(self, member: int, envs: Any) -> None:
        for name in self.SUMS:
            getattr(self, name)[member, envs] = 0


def _ages(ends: np.ndarray, before: np.ndarray) -> np.ndarray:
    """How many steps each environment has taken since its last end, this one included."""
    count, before = np.arange(1, ends.shape[1] + 1)[:, None], -before[:, None]
    begun = np.concatenate([before, np.where(ends, count, before)[:, :-1]], 1)
    return count - np.maximum.accumulate(begun, 1)
