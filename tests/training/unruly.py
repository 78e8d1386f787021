"""An environment that is awkward in one chosen way."""

import sys
import time

import gymnasium as gym
import numpy as np


class Unruly(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, way="", reward=1.0, length=10):
        self.way, self.reward, self.length, self.steps = way, reward, length, 0

    def reset(self, seed=None, options=None):
        self.time = 0
        return np.zeros(1), {}

    def step(self, action):
        self.steps, self.time = self.steps + 1, self.time + 1
        if self.way == "chatty":
            print("a step", flush=True)
        if self.steps == 30 and self.way == "exit":
            sys.exit(0)
        if self.steps == 30 and self.way == "hang":
            print("hanging", file=sys.stderr, flush=True)
            time.sleep(1000)
        return np.zeros(1), self.reward, self.time == self.length, False, {}

    def close(self):
        if self.way == "close" or (self.way == "close once used" and self.steps > 1):
            raise RuntimeError("still busy")


def unruly(**kwargs):
    return {"env.factory": "tests.training.unruly:Unruly", "env.kwargs": kwargs}
