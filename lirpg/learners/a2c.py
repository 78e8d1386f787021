"""A2C (Mnih et al., 2016): one step on each rollout."""

import numpy as np

from lirpg.learners.on_policy import OnPolicy


class A2C(OnPolicy):
    sampling = "rollouts"

    def minibatches(self) -> np.ndarray:
        return np.arange(self.rows)[None]
