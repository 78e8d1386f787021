"""What a learner is told about the steps that it took."""

from typing import NamedTuple

import numpy as np


class Rollout(NamedTuple):
    """Arrays [T, N, ...] of transitions that really happened. The hidden reward is not here."""

    obs: np.ndarray  # encoded, and not normalised
    action: np.ndarray  # as the policy gave it
    next_obs: np.ndarray  # at an episode's end, its last observation
    paid: np.ndarray  # the delayed reward, clipped if env.clip_reward is on
    pays: np.ndarray  # whether a delay window closes here
    terminated: np.ndarray  # nothing follows, so do not bootstrap
    done: np.ndarray  # the episode, or a life, ends here
    scale: float = 1.0  # of the reward normaliser
    limit: float = np.inf

    def normalized(self, paid: np.ndarray) -> np.ndarray:
        """Paid rewards, on the scale that the learner trains on."""
        return np.minimum(np.maximum(paid * self.scale, -self.limit), self.limit)
