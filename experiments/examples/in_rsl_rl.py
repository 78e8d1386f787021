"""Learned weights in rsl_rl: steer a point to a target, with a bonus for going east that misleads.

python experiments/examples/in_rsl_rl.py
"""

import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict


class Reach(VecEnv):
    """Its reward is the objective, which is to be on the target. Its `extras` hold the terms."""

    num_envs, num_actions, max_episode_length, device = 256, 2, 24, "cpu"

    def __init__(self):
        self.cfg, self.offset = {}, 2 * torch.rand(self.num_envs, 2) - 1
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long)

    def get_observations(self):
        return TensorDict({"policy": self.offset}, [self.num_envs])

    def step(self, actions):
        offset, age = self.offset + 0.1 * actions.clamp(-1, 1), self.episode_length_buf + 1
        distance, over = offset.norm(dim=1), age >= self.max_episode_length
        self.offset = torch.where(over[:, None], 2 * torch.rand_like(offset) - 1, offset)
        self.episode_length_buf = age * ~over
        extras = {"distance": distance, "east": offset[:, 0], "time_outs": over}
        return self.get_observations(), (distance < 0.2).float(), over, extras


def main(iterations=40):
    torch.manual_seed(0)
    model = {"class_name": "MLPModel", "hidden_dims": [32, 32]}
    config = {
        "num_steps_per_env": 24,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": model | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": model,
        "algorithm": {
            "class_name": "lirpg.integrations.rsl_rl:PPO",
            "terms": {"distance": {"weight": -0.1}, "east": {"weight": 0.3}},
        },
    }
    runner = OnPolicyRunner(Reach(), config)
    runner.learn(iterations, init_at_random_ep_len=True)
    return runner.alg.weights


if __name__ == "__main__":
    print(main())
