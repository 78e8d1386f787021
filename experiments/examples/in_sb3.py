"""Learned weights in Stable-Baselines3: Reacher, with a cost of effort that is ten times too high.

python experiments/examples/in_sb3.py
"""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from lirpg.integrations.sb3 import LearnWeights


def main(steps=60_000):
    envs = VecNormalize(make_vec_env("Reacher-v5", n_envs=16, seed=0))
    terms = {"near": {"key": "reward_dist"}, "effort": {"key": "reward_ctrl", "weight": 10}}
    callback = LearnWeights(terms, objective="reward_dist")
    model = PPO("MlpPolicy", envs, 2e-3, n_steps=64, batch_size=256, seed=0, verbose=1)
    model.learn(steps, callback=callback)
    return callback.weights


if __name__ == "__main__":
    print(main())
