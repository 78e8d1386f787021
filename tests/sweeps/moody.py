"""CartPole that waits, raises or dies when a file in the current folder tells it to."""

import os
import tempfile
import time
from pathlib import Path
from weakref import WeakKeyDictionary

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

TAKEN = WeakKeyDictionary()  # in this process, where a resume would restore an attribute


class Moody(CartPoleEnv):
    def __init__(self, name="calm", pay=1, render_mode=None):
        super().__init__(render_mode=render_mode)
        self.name, self.pay = name, pay

    def step(self, action):
        steps = TAKEN[self] = TAKEN.get(self, 0) + 1
        if steps == 150:  # after the first checkpoint
            Path(f"{self.name}.reached").write_text(os.getenv("OMP_NUM_THREADS", ""))
            if Path(f"{self.name}.litter").exists():  # as torch does when it loads compiled code
                litter = tempfile.mkdtemp(dir=os.getenv("TMPDIR"))
                Path(f"{self.name}.litter").write_text(litter)
            if Path(f"{self.name}.raise").exists():
                raise OSError("the simulator broke")
            if Path(f"{self.name}.die").exists():
                os.kill(os.getpid(), 9)
        if steps >= 150 and Path(f"{self.name}.slow").exists():
            time.sleep(0.05)
        observation, reward, *rest = super().step(action)
        return observation, self.pay * reward, *rest


gymnasium.register("Moody-v0", entry_point=Moody, max_episode_steps=200)
