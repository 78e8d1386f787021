"""Terms and environments, as a user would write them."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import lirpg


class Told(gym.Env):
    """The reward is 2·push + 0.5·alive. `prize` comes only as an episode ends, after 5 steps."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, size=1.0, spoiled=None):
        self.size, self.spoiled = size, spoiled

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.end = 0, self.np_random.integers(3, 7)
        self.obs = self.np_random.uniform(-1, 1, 2)
        return self.obs, {}

    def step(self, action):
        push, self.t = float(action[0] * np.sign(self.obs[0])), self.t + 1
        self.obs, over = self.np_random.uniform(-1, 1, 2), self.t == self.end
        info = {"push": push, "alive": np.array([1]), "decoy": self.size * self.obs[1]}
        info |= {"prize": 7, "is_success": self.t > 4} if over else {}
        info |= {} if self.spoiled is None else {"push": float(self.spoiled)}
        return self.obs, 2 * push + 0.5, over, False, info


class Potential(lirpg.Term):
    info_keys = ("push",)

    def __init__(self, observation_space, action_space, hidden=4):
        super().__init__(observation_space, action_space)
        self.net = nn.Sequential(nn.Linear(2, hidden), nn.Tanh(), nn.Linear(hidden, 1))

    def forward(self, steps):
        after = self.net(steps.next_obs)[..., 0] * ~steps.terminated
        return 0.99 * after - self.net(steps.obs)[..., 0] + 0.1 * steps.info["push"]


class Recurrent(lirpg.Term):
    raw_observations = True

    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        self.cell = nn.GRUCell(2, 3)

    def initial_memory(self):
        return torch.zeros(3)

    def forward(self, steps, memory):
        values = []
        for obs, done in zip(steps.obs, steps.done, strict=True):
            memory = self.cell(obs, memory)
            values.append(memory.sum(-1))
            memory = memory * ~done[:, None]
        return torch.stack(values), memory


class Unpaid(Told):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 0.0, *rest


def centred_intrinsic(values):
    return values["intrinsic"].mean().square()


class Paid(lirpg.Term):
    def forward(self, steps):
        return steps.reward


class Broken(Potential):
    def __init__(self, observation_space, action_space, way):
        super().__init__(observation_space, action_space)
        self.way = way

    def forward(self, steps):
        value = super().forward(steps)
        return {"cut": value.detach(), "flat": value.flatten(), "nan": value.log()}[self.way]


def unclipped(log_prob, old_log_prob, advantage):
    return -(log_prob - old_log_prob).exp() * advantage


def upside_down(log_prob, old_log_prob, advantage):
    return -unclipped(log_prob, old_log_prob, advantage)


def shrink(values):
    return 100 * values["mine"].square().mean()


gym.register("Told-v0", Told)
