"""Stable-Baselines3's DDPG with the settings of `ddpg/mujoco`, as a reference for ours.

python experiments/studies/ddpg/sb3_ddpg.py SEED >> experiments/studies/ddpg/sb3_scores.jsonl
"""

import json
import sys

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import NormalActionNoise

ENV, STEPS = "HalfCheetah-v5", 100_000


def main(seed: int) -> None:
    torch.set_num_threads(1)
    env = Monitor(gym.make(ENV))
    model = sb3.DDPG(
        "MlpPolicy",
        env,
        learning_rate=1e-3,
        buffer_size=1_000_000,
        learning_starts=10_000,
        batch_size=64,
        tau=0.005,
        gamma=0.99,
        action_noise=NormalActionNoise(np.zeros(6), np.full(6, 0.1)),
        policy_kwargs={"net_arch": [400, 300]},
        seed=seed,
    ).learn(STEPS)
    test_env = Monitor(gym.make(ENV))
    test_env.reset(seed=10_000 + seed)
    score, _ = evaluate_policy(model, test_env, n_eval_episodes=10)
    result = {
        "env": ENV,
        "steps": STEPS,
        "seed": seed,
        "version": sb3.__version__,
        "eval_return": score,
        "final_return": np.mean(env.get_episode_rewards()[-100:]),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main(int(sys.argv[1]))
