"""Tiny environments whose right weights are known."""

import gymnasium as gym
import numpy as np


class Game(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)
    length = 4

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.deal(), {}

    def deal(self):
        self.card = self.np_random.random() < 0.5
        return np.float32([1 if self.card else -1])

    def step(self, action):
        self.t += 1
        reward, over, info = self.play(action)
        return self.deal(), float(reward), bool(over), self.t == self.length, info


class Guess(Game):
    """The objective is to name the card. With `noise`, it is unrelated to anything."""

    def __init__(self, noise=False, size=1.0):
        self.noise, self.size, self.new = noise, size, True

    def play(self, action):
        right = float(action == self.card)
        info = {"right": right, "wrong": self.size * (1 - right), "one": float(action)}
        info |= {"steady": 1.0, "once": float(self.new)}
        self.new = False
        return self.np_random.normal() if self.noise else right, False, info


SIMULATORS = []  # those that this process has made


def guesses(num_envs):
    SIMULATORS.append(gym.vector.SyncVectorEnv([Guess] * num_envs))
    return SIMULATORS[-1]


class Cliff(Game):
    """A step pays 1. A leap pays 0.5 more and ends the episode, so the best return is 8."""

    length = 8

    def play(self, leap):
        return 1 + 0.5 * leap, leap, {"alive": 1.0, "leap": 0.5 * leap}


class Meter(Game):
    """A step costs 1, and waiting gives 0.2 back. Leaving at once is best, and earns −1."""

    length = 16

    def play(self, wait):
        return 0.2 * wait - 1, not wait, {"time": -1.0, "refund": 0.2 * wait}


class Pedal(Game):
    """The objective is speed, and effort is its square."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def play(self, action):
        speed = float(action[0])
        return speed, False, {"effort": speed**2, "speed": speed}
