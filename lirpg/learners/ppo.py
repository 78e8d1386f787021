"""PPO (Schulman et al., 2017): several epochs of clipped steps on each rollout."""

import numpy as np

from lirpg.config import Config
from lirpg.envs.spaces import Spaces
from lirpg.learners.on_policy import OnPolicy


class PPO(OnPolicy):
    sampling = "minibatches"

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces, config.ppo.clip, config.ppo.clip_value)

    def minibatches(self) -> np.ndarray:
        """Each epoch leaves out the few rows that do not fill a minibatch."""
        size = self.settings.minibatch_size
        epochs = [self.batch_rng.permutation(self.rows) for _ in range(self.settings.epochs)]
        return np.array(epochs)[:, : self.rows // size * size].reshape(-1, size)
