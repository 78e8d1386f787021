"""Small environments and networks whose right answers are known."""

import os

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn


class Counter(gym.Env):
    """Observes the step's number, pays `rewards` in turn, and ends after the last."""

    observation_space = spaces.Box(0, 1000, (1,))

    def __init__(self, rewards=(1, 1, 1), truncate=False, continuous=False):
        self.rewards, self.truncate = rewards, truncate
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        end = self.t == len(self.rewards)
        obs = np.array([self.t], np.float32)
        return obs, self.rewards[self.t - 1], end and not self.truncate, end and self.truncate, {}


class AnySpaces(gym.Env):
    """Random observations, and a record of every action, each of which must be legal."""

    def __init__(self, observation_space, action_space, record=None):
        self.observation_space, self.action_space = observation_space, action_space
        self.record = [] if record is None else record

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.record.append(action)
        self.t += 1
        return self.observation_space.sample(), float(np.sum(action)), False, self.t == 7, {}


class Quadratic(gym.Env):
    """Two steps, each paying −(a − ½)². So Q(last, a) = −(a − ½)², and the best action is ½."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        reward = self.t - 1 - float(action[0] - 0.5) ** 2
        return np.ones(1, np.float32), reward, self.t == 2, False, {}


class Faulty(gym.Wrapper):
    """CartPole that goes wrong on its `after`-th step, unless the file `cured` exists."""

    def __init__(self, fault, after=100, cured=""):
        super().__init__(gym.make("CartPole-v1"))
        self.fault, self.left, self.cured = fault, after, cured

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        self.left -= 1
        if self.left <= 0 and not os.path.exists(self.cured):
            if self.fault == "raise":
                raise ZeroDivisionError("the simulator broke")
            if self.fault == "die":
                os._exit(1)
            obs = obs * np.nan if self.fault == "obs" else obs
            reward = {"reward": np.inf, "huge": 1e30}.get(self.fault, reward)
        return obs, reward, *rest


class Unseeded(Counter):
    def __init__(self):
        super().__init__([1] * 1000)

    def step(self, action):
        return np.random.default_rng().random(1), *super().step(action)[1:]


class Reward(nn.Module):
    """For CartPole."""

    def __init__(self, observation_space, action_space):
        super().__init__()
        self.body = nn.Linear(observation_space.shape[0] + 1, 8)
        self.out = nn.Linear(8, 1)

    def hidden(self, obs, action):
        return self.body(torch.cat([obs, action.float()[:, None]], -1)).tanh()

    def forward(self, obs, action):
        return self.out(self.hidden(obs, action)).tanh()


class DetachedReward(Reward):
    def forward(self, obs, action):
        return super().forward(obs, action).detach()


class HalfDetachedReward(Reward):
    def forward(self, obs, action):
        return self.out(self.hidden(obs, action).data)


class DeadReward(Reward):
    """One feature is always zero, and half of the ReLUs are dead."""

    def hidden(self, obs, action):
        inputs = torch.cat([obs, torch.zeros_like(obs[:, :1])], -1)
        return (self.body(inputs) - 1e3 * (torch.arange(8) % 2)).relu()


class BranchingReward(Reward):
    def forward(self, obs, action):
        return super().forward(obs, action) * (2 if obs.sum() > 0 else 1)


class WideReward(Reward):
    def forward(self, obs, action):
        return self.hidden(obs, action)


gym.register("Counter-v0", Counter)
