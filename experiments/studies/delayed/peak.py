"""A task whose return is not a sum of rewards for single steps."""

import torch

import lirpg.tasks
from lirpg.tasks.classic import MountainCar


class PeakCar(MountainCar):
    """MountainCar that pays once, after 100 steps, for the furthest that it got to the right.

    The state ends with that record and the episode's age, and the agent sees neither.
    """

    max_steps = 100

    def reset(self, noise):
        car = super().reset(noise)
        return torch.cat([car, car[..., :1], torch.zeros_like(noise)], -1)

    def step(self, state, action, noise):
        car, *_ = super().step(state[..., :2], action, noise)
        record, age = torch.maximum(state[..., 2], car[..., 0]), state[..., 3] + 1
        over = age >= self.max_steps
        return torch.cat([car, torch.stack([record, age], -1)], -1), record * over, over, {}

    def observe(self, state):
        return state[..., :2]


lirpg.tasks.register("PeakCar-v0", PeakCar)
