"""PPO (Schulman et al., 2017): several epochs of clipped steps on each rollout."""

from typing import Any

import numpy as np

from lirpg.learners.on_policy import OnPolicy


class PPO(OnPolicy):
    sampling = "minibatches"

    @staticmethod
    def order(settings: Any, count: int, rng: np.random.Generator, length: int = 1) -> np.ndarray:
        """Each epoch leaves out the few that do not fill a minibatch."""
        size = settings.minibatch_size // length
        epochs = [rng.permutation(count) for _ in range(settings.epochs)]
        return np.array(epochs)[:, : count // size * size].reshape(-1, size)
