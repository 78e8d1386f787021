"""The books of N lives at once: how far each has come, and what it has earned."""

from typing import Any, NamedTuple

import numpy as np

from lirpg.config import Config
from lirpg.envs.accounts import Episodes
from lirpg.envs.scoring import Scored

CURVE = "episode_returns"  # among a life's outcomes


class Life(NamedTuple):
    """A whole one."""

    returns: np.ndarray  # of each episode
    steps: int
    outcomes: dict[str, float]  # the episodes' means

    def scored(self) -> Scored:
        length, outcomes = round(self.steps / len(self.returns)), {CURVE: self.returns.tolist()}
        return float(self.returns.mean()), length, self.outcomes | outcomes

    def mean_episode(self) -> dict[str, float]:
        length = self.steps / len(self.returns)
        return {"return": float(self.returns.mean()), "episode_length": length} | self.outcomes


class Cohort:
    _STATE = "left", "returns", "totals", "places"

    def __init__(self, config: Config) -> None:
        self.size, self.episodes = config.copies, config.lifetime.episodes or 0
        self.names = ["success_rate", *(f"info/{key}" for key in config.env.log)]
        self.said: set[str] = set()  # those of the names that episodes have
        self.left = np.full(self.size, self.episodes)  # episodes to go
        self.returns = np.zeros((self.size, self.episodes))
        self.totals = np.zeros((self.size, 1 + len(self.names)))  # steps, and then the outcomes
        self.places = np.arange(self.size)  # in a `Queue`

    def left_before(self, done: np.ndarray) -> np.ndarray:
        """[T, N], for the next rollout."""
        return self.left - done.cumsum(0) + done

    def record(self, done: np.ndarray, episodes: Episodes) -> int:
        """Add up what was earned, and return the number of steps that the living took."""
        left, self.said = self.left_before(done), set(episodes.outcomes)
        alive, counted = left > 0, left[done] > 0
        lives = episodes.copy[counted]
        self.returns[lives, self.episodes - left[done][counted]] = episodes.total[counted]
        for name, values in episodes.outcomes.items():
            np.add.at(self.totals, (lives, 1 + self.names.index(name)), values[counted])
        self.totals[:, 0] += alive.sum(0)
        self.left = self.left - done.sum(0)
        return int(alive.sum())

    def _outcomes(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        means = zip(self.names, self.totals[slots, 1:].T / self.episodes, strict=True)
        return {name: values for name, values in means if name in self.said}

    def lives(self) -> list[Life]:
        """All of them, once they have ended."""
        outcomes = self._outcomes(np.arange(self.size))
        return [
            Life(returns, int(self.totals[i, 0]), {k: float(x[i]) for k, x in outcomes.items()})
            for i, returns in enumerate(self.returns)
        ]

    def retire(self, slots: np.ndarray, step: int) -> Episodes:
        """These lives, each as its mean episode. Others are about to take their places."""
        places, returns = self.places[slots], self.returns[slots]
        self.places[slots] = (self.places.max() // self.size + 1) * self.size + slots
        lengths = np.rint(self.totals[slots, 0] / self.episodes).astype(int)
        own = np.zeros_like(slots), slots, np.full_like(slots, step), returns.mean(1), lengths
        outcomes = self._outcomes(slots) | {CURVE: returns}
        return Episodes(*own, places, self.places.min(keepdims=True), outcomes)

    def renew(self, slots: np.ndarray) -> None:
        self.left[slots], self.returns[slots], self.totals[slots] = self.episodes, 0, 0

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._STATE}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        vars(self).update({name: saved[name].copy() for name in self._STATE})
