"""A game for many copies at once, whose right weights are known, in each trainer's own form."""

import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict

LENGTH = 4


class Aim(VecEnv):
    """The objective is to push the way that the card says, and `wrong` pays for the other way.

    With `noise`, the objective is unrelated to anything. `paid` gives the reward from the terms.
    """

    num_actions, device, max_episode_length = 1, "cpu", LENGTH

    def __init__(self, num_envs=32, noise=False, paid=None):
        self.num_envs, self.noise, self.paid, self.cfg = num_envs, noise, paid, {}
        self.generator = torch.Generator().manual_seed(0)
        self.episode_length_buf = torch.zeros(num_envs, dtype=torch.long)
        self.deal()

    def draw(self):
        return torch.randn(self.num_envs, generator=self.generator)

    def deal(self):
        self.card = self.draw().sign()

    def get_observations(self):
        return TensorDict({"policy": self.card[:, None]}, [self.num_envs])

    def step(self, actions):
        push = actions[:, 0]
        right = (push * self.card > 0).float()
        extras = {"right": right, "wrong": 1 - right, "effort": push**2, "luck": self.draw()}
        reward = self.draw() if self.noise else right + 0.5 * self.draw()
        self.episode_length_buf = self.episode_length_buf + 1
        fell = self.draw() > 2
        extras["time_outs"] = (self.episode_length_buf >= LENGTH) & ~fell
        done = fell | extras["time_outs"]
        self.episode_length_buf = self.episode_length_buf * ~done
        self.deal()
        reward = self.paid(extras) if self.paid else reward
        return self.get_observations(), reward, done.long(), extras
