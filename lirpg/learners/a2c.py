"""A2C (Mnih et al., 2016): one step on each rollout."""

from typing import Any

import numpy as np

from lirpg.learners.on_policy import OnPolicy


class A2C(OnPolicy):
    sampling = "rollouts"

    @staticmethod
    def order(settings: Any, rows: int, rng: np.random.Generator) -> np.ndarray:
        return np.arange(rows)[None]
