import subprocess
import sys

import pytest

# As people write scripts: with no test of __name__, and with all that it needs defined in it.
SCRIPT = """
import multiprocessing, sys
import gymnasium as gym, numpy as np
import lirpg

multiprocessing.set_start_method(sys.argv[1])

class Mine(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.np_random.random(), True, False, {}

gym.register("Mine-v0", "__main__:Mine")
settings = {"env.id": "Mine-v0", "algo": "a2c", "total_steps": 10, "compile": False}
settings["env.wrappers"] = [lambda env: gym.wrappers.TransformReward(env, lambda r: 5 + r)]
for apart in (True, False):
    config = lirpg.load_config(None, settings | {"env.subprocess": apart})
    print(lirpg.train(config).summary["final_return"])
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_process_that_begins_with_nothing_runs_a_scripts_environment(tmp_path, method):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", method]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    apart, together = map(float, done.stdout.split())
    assert 5 < apart == together < 6
