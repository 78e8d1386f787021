"""The books of a vector of environments: episodes, delayed payments and the reward's scale."""

import math
from typing import Any, NamedTuple

import numpy as np

from lirpg.config import Config
from lirpg.envs.normalizers import CLIP, RunningMoments
from lirpg.errors import RunError, notify
from lirpg.returns import running_sums

DIVERGED = "Training has diverged: lower the learning rate, or look at your own networks and loss."
_LARGE_REWARD, _FLOAT32 = 1e9, float(np.finfo(np.float32).max)
_UNPAID_STEPS = 2000  # of each environment, which is twice the usual time limit

Episode = tuple[int, float, int]  # step, raw return, length


class Settled(NamedTuple):
    payments: np.ndarray
    window_end: np.ndarray
    episodes: list[Episode]


class Accounts:
    def __init__(self, config: Config) -> None:
        self.config, self.steps, self.normalize = config, 0, config.normalizes_reward
        envs = config.env.num_envs
        # Each environment's episode so far, and what is held back from it.
        self.total, self.discounted, self.held = np.zeros((3, envs))
        self.length, self.waited = np.zeros((2, envs), np.int64)
        self.returns = RunningMoments()
        self._largest, self._told = 0.0, False

    def settle(self, hidden: np.ndarray, over: np.ndarray, done: np.ndarray) -> Settled:
        """Arrays are [T, N]. `over` ends an episode, and `done` a life as well."""
        episodes = self._episodes(hidden, over)
        reward = np.sign(hidden) if self.config.env.clip_reward else hidden
        payments, window_end = self._delayed(reward, done)
        self._watch(payments)
        if self.normalize:
            decay = self.config.gamma * ~done
            seen = reward if self.normalize == "before_delay" else payments
            discounted = running_sums(seen, decay, self.config.gamma * self.discounted)
            self.discounted = discounted[-1] * ~done[-1]
            self.returns.update(discounted.ravel())
        return Settled(payments.astype(np.float32), window_end, episodes)

    def _episodes(self, hidden: np.ndarray, over: np.ndarray) -> list[Episode]:
        before, self.steps = self.steps, self.steps + hidden.size
        if not over.any():
            self.total, self.length = self.total + hidden.sum(0), self.length + len(hidden)
            return []
        totals, lengths = running_sums(hidden, 1.0 - over, self.total), _ages(over, self.length)
        self.total, self.length = totals[-1] * ~over[-1], lengths[-1] * ~over[-1]
        steps = before + (over.nonzero()[0] + 1) * over.shape[1]
        return list(zip(steps.tolist(), totals[over].tolist(), lengths[over].tolist(), strict=True))

    def places(self, episodes: list[Episode], over: np.ndarray) -> tuple[list[int], int]:
        """For a `Queue`: those of the episodes just settled, and the least of the unfinished."""
        envs, copies = len(self.length), over.nonzero()[1].tolist()
        ended = [
            step - size * envs + i for (step, _, size), i in zip(episodes, copies, strict=True)
        ]
        return ended, self.steps - int(self.length.max()) * envs

    def _delayed(self, reward: np.ndarray, done: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        delay = self.config.env.reward_delay
        if delay == 1:
            return reward, np.ones_like(done)
        waited = _ages(done, self.waited)
        waited %= 2**62 if delay == "episode" else min(int(delay), 2**62)
        ends = done | (waited == 0)
        held = running_sums(reward, 1.0 - ends, self.held)
        self.held, self.waited = held[-1] * ~ends[-1], waited[-1] * ~ends[-1]
        return np.where(ends, held, 0.0), ends

    def _watch(self, payments: np.ndarray) -> None:
        """Name rewards that cannot be learned from: too large, or never paid."""
        env, each = self.config.env, self.steps // len(self.waited)
        self._largest = max(self._largest, abs(payments).max())
        if self._largest > _FLOAT32:
            raise RunError(
                f"{env.id} paid a reward of size {self._largest:.3g}, which float32 cannot hold. "
                "Scale the reward down, or set env.clip_reward=true."
            )
        patience = min(_UNPAID_STEPS, self.config.total_steps // len(self.waited) // 2)
        if not self._told and patience <= each == self.waited[0] == self.waited.min():
            self._told = True
            notify(
                f"no episode has ended in {each:,} steps, so with env.reward_delay="
                f"{env.reward_delay} the agent has had no reward yet. If none will, give {env.id} "
                "a time limit, or set a shorter delay."
            )

    def divergence(self) -> str:
        """The likeliest reason for a NaN in training."""
        if self._largest < _LARGE_REWARD:
            return DIVERGED
        return f"Training has diverged on rewards as large as {self._largest:.3g}: scale them down."

    def scale(self) -> tuple[float, float]:
        """One over the deviation of the discounted return, and where to clip the result."""
        if not self.normalize:
            return 1.0, math.inf
        # Before the delay, each step of a sum could reach the clip, so the sum is left alone.
        limit = math.inf if self.normalize == "before_delay" else CLIP
        return (float(self.returns.var + 1e-8) ** -0.5 if self.returns.var else 1.0), limit

    def _sums(self) -> tuple[np.ndarray, ...]:
        return self.total, self.length, self.discounted, self.held, self.waited

    def state_dict(self) -> dict[str, Any]:
        accounts = list(zip(*(sums.tolist() for sums in self._sums()), strict=True))
        return {"steps": self.steps, "accounts": accounts, "returns": self.returns.state_dict()}

    def load_state_dict(self, saved: dict[str, Any], lost: list[int]) -> None:
        """The `lost` environments start new episodes."""
        self.steps = saved["steps"]
        self.returns.load_state_dict(saved["returns"])
        for sums, kept in zip(self._sums(), zip(*saved["accounts"], strict=True), strict=True):
            sums[:] = kept
        self.cut(lost)

    def cut(self, envs: list[int]) -> None:
        for sums in self._sums():
            sums[envs] = 0


def _ages(ends: np.ndarray, before: np.ndarray) -> np.ndarray:
    """How many steps each environment has taken since its last end, this one included."""
    count = np.arange(1, len(ends) + 1)[:, None]
    begun = np.concatenate([-before[None], np.where(ends, count, -before)[:-1]])
    return count - np.maximum.accumulate(begun)
