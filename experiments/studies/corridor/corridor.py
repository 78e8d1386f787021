"""A small task with a sparse reward, for the exploration bonuses.

lirpg train experiments/studies/corridor/corridor.yaml --intrinsic.kind=count
"""

from typing import Any

import gymnasium as gym
import numpy as np

CELLS, STEPS = 30, 40


class Corridor(gym.Env):
    """In each cell one action leads on and the other leads back, and which is which is random.

    Only the last cell pays, 1 for each step that ends there. So the best return is 12.
    """

    observation_space, action_space = gym.spaces.Discrete(CELLS), gym.spaces.Discrete(2)
    forward = np.random.default_rng(0).integers(2, size=CELLS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        self.cell = self.steps = 0
        return self.cell, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        move = 1 if action == self.forward[self.cell] else -1
        self.cell, self.steps = min(max(self.cell + move, 0), CELLS - 1), self.steps + 1
        return self.cell, float(self.cell == CELLS - 1), False, self.steps == STEPS, {}
