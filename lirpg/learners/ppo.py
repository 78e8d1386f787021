"""PPO (Schulman et al., 2017): several epochs of clipped steps on each rollout."""

from typing import Any

import numpy as np

from lirpg.learners.on_policy import OnPolicy


class PPO(OnPolicy):
    sampling = "minibatches"

    @staticmethod
    def order(settings: Any, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Each epoch leaves out the few rows that do not fill a minibatch."""
        size = settings.minibatch_size
        epochs = [rng.permutation(rows) for _ in range(settings.epochs)]
        return np.array(epochs)[:, : rows // size * size].reshape(-1, size)
