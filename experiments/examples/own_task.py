"""A task of your own, written on tensors: steer a point to a target, in a gusty wind.

Run this file, or, from its folder: lirpg train --env.id=own_task:Reach-v0
"""

import gymnasium as gym
import torch

import lirpg


class Reach(lirpg.Task):
    """The state is the point's offset from the target, which is also the observation."""

    max_steps = 50
    reset_noise = step_noise = 2  # How many uniform numbers `reset` and `step` are given.

    def __init__(self, wind=0.02):
        self.wind = wind
        self.observation_space = gym.spaces.Box(-1, 1, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, noise):
        return 2 * noise - 1

    def step(self, state, action, noise):
        state = (state + 0.1 * action.clamp(-1, 1) + self.wind * (2 * noise - 1)).clamp(-1, 1)
        distance = state.norm(dim=-1)
        arrived = distance < 0.1
        # `if arrived` would read a value, which neither a batch nor a compiler allows.
        reward = torch.where(arrived, 1, -distance)
        return state, reward, arrived, {"is_success": arrived}


lirpg.tasks.register("Reach-v0", Reach)

if __name__ == "__main__":
    lirpg.train(lirpg.load_config(None, {"env.id": "Reach-v0", "total_steps": 30_000}))
