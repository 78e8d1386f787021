"""CartPole that waits, raises or dies when a file in the current folder tells it to."""

import os
import time
from pathlib import Path

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


class Moody(CartPoleEnv):
    def __init__(self, name="calm", render_mode=None):
        super().__init__(render_mode=render_mode)
        self.name, self.steps = name, 0

    def step(self, action):
        self.steps += 1
        if self.steps == 150:  # after the first checkpoint
            Path(f"{self.name}.reached").write_text(os.getenv("OMP_NUM_THREADS", ""))
            if Path(f"{self.name}.raise").exists():
                raise OSError("the simulator broke")
            if Path(f"{self.name}.die").exists():
                os.kill(os.getpid(), 9)
        if self.steps >= 150 and Path(f"{self.name}.slow").exists():
            time.sleep(0.05)
        return super().step(action)


gymnasium.register("Moody-v0", entry_point=Moody, max_episode_steps=200)
