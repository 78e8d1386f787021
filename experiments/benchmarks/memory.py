"""Our recurrent PPO beside sb3-contrib's RecurrentPPO, on CartPole with no velocities.

python experiments/benchmarks/memory.py [--seeds=5] [CASE ...]

Both have the settings that RL Baselines3 Zoo tuned for RecurrentPPO on this task, with a constant
clip and half the steps. The cases take turns, seed by seed. A run's speed is of its processor time
after the first 2,048 steps. Each adds a line to memory.jsonl, and one that is there is skipped.
"""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

import lirpg

RESULTS = Path(__file__).with_suffix(".jsonl")
STEPS, FIRST = 51_200, 2048


def blind() -> gym.Env:
    space = gym.spaces.Box(-np.inf, np.inf, (2,))
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x[::2], space)


def ours(memory: str | None, seed: int, mark) -> float:
    ppo = {"rollout_steps": 32, "minibatch_size": 256, "epochs": 20, "gae_lambda": 0.8}
    ppo |= {"lr": 1e-3, "lr_schedule": "linear", "clip_value": False, "value_coef": 1}
    settings = {"env": {"factory": blind, "num_envs": 8}, "gamma": 0.98, "ppo": ppo}
    settings |= {"network": {"memory": memory, "hidden": [64], "activation": "relu"}}
    settings |= {"seed": seed, "total_steps": STEPS, "eval_every": 0, "compile": True}
    with tempfile.TemporaryDirectory() as folder:
        config = lirpg.load_config(None, settings | {"run_dir": folder})
        return lirpg.train(config, lambda row: mark(row["step"])).summary["final_return"]


def theirs(seed: int, mark) -> float:
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    network = {"ortho_init": False, "activation_fn": torch.nn.ReLU, "lstm_hidden_size": 64}
    network |= {"enable_critic_lstm": True, "net_arch": {"pi": [64], "vf": [64]}}
    ppo = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gae_lambda": 0.8, "gamma": 0.98}
    envs = VecNormalize(make_vec_env(blind, 8, seed), gamma=0.98)
    model = RecurrentPPO(
        "MlpLstmPolicy", envs, lambda left: 1e-3 * left, seed=seed, policy_kwargs=network, **ppo
    )

    def note(*_) -> bool:
        if model.num_timesteps % FIRST == 0:
            mark(model.num_timesteps)
        return True

    model.learn(STEPS, note)
    return float(np.mean([episode["r"] for episode in model.ep_info_buffer]))


CASES = {"sb3-contrib": theirs} | {str(cell): partial(ours, cell) for cell in ("lstm", "gru")}
CASES["none"] = partial(ours, None)


def rows() -> list[dict]:
    return (
        list(map(json.loads, RESULTS.read_text("utf-8").splitlines())) if RESULTS.exists() else []
    )


def measure(case: str, seed: int) -> dict:
    marks = []
    score = CASES[case](seed, lambda step: marks.append((step, time.process_time())))
    steps, seconds = np.subtract(marks[-1], marks[0])
    return {"case": case, "seed": seed, "return": round(score, 1), "speed": round(steps / seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case is named {unknown.pop()}; choose from {', '.join(CASES)}")
    torch.set_num_threads(1)
    for seed in range(args.seeds):
        for case in args.cases or CASES:
            if (case, seed) not in {(row["case"], row["seed"]) for row in rows()}:
                print(line := json.dumps(measure(case, seed)), flush=True)
                with RESULTS.open("a", encoding="utf-8") as file:
                    print(line, file=file)


if __name__ == "__main__":
    main()
