"""A2C (Mnih et al., 2016): one step on each rollout."""

from typing import Any

import numpy as np

from lirpg.learners.on_policy import OnPolicy


class A2C(OnPolicy):
    sampling = "rollouts"

    @staticmethod
    def order(settings: Any, count: int, rng: np.random.Generator, length: int = 1) -> np.ndarray:
        return np.arange(count)[None]
