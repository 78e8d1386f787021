"""The benchmark's tasks, with the weights learned inside Stable-Baselines3 and rsl_rl.

    python -m experiments.studies.weights.trainers [TASK ...] [--trainers sb3 rsl_rl] [--seeds=8]

Each run adds a line to trainers.jsonl, and a run that is there already is not repeated. Then the
table of all runs is printed. Both trainers take the PPO settings of the task's file.
"""

import argparse
import contextlib
import io
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from scipy import stats
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from tensordict import TensorDict

from experiments.studies.weights import run
from lirpg.config import Config
from lirpg.config.references import resolve
from lirpg.integrations.sb3 import LearnWeights

RESULTS = run.HERE / "trainers.jsonl"
DT = 0.05  # rsl_rl normalises no reward, and its usual environments scale terms by a step's time
Terms = dict[str, dict[str, Any]]


class Scored(gym.Wrapper):
    """Adds to `scores` the objective of each episode that ends in the run's last fifth."""

    def __init__(self, config: Config, scores: list[float]) -> None:
        env = gym.make(config.env.id)
        for wrapper in config.env.wrappers:
            env = resolve(wrapper.name, "env.wrappers")(env)
        if isinstance(space := env.action_space, gym.spaces.Box):
            env = gym.wrappers.RescaleAction(env, -np.ones_like(space.low), np.ones_like(space.low))
        super().__init__(env)
        self.key, self.scores, self.score = config.env.reward_from, scores, 0.0
        self.early = 0.8 * config.total_steps / config.env.num_envs

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.score, self.early = self.score + float(info[self.key]), self.early - 1
        if terminated or truncated:
            self.scores += [self.score] * (self.early < 0)
            self.score = 0.0
        # DummyVecEnv copies all of an info at each step, and MyoSuite's is large.
        kept = {key: value for key, value in info.items() if not isinstance(value, dict)}
        return obs, reward, terminated, truncated, kept


class OnTensors(VecEnv):
    """Stable-Baselines3's copies, as rsl_rl takes them."""

    def __init__(self, envs: DummyVecEnv, keys: list[str]) -> None:
        self.envs, self.keys, self.cfg, self.device = envs, keys, {}, "cpu"
        self.num_envs, self.num_actions = envs.num_envs, envs.action_space.shape[0]
        self.obs = envs.reset()

    def get_observations(self) -> TensorDict:
        return TensorDict({"policy": torch.tensor(self.obs).float()}, [self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict]:
        self.obs, rewards, dones, infos = self.envs.step(actions.clamp(-1, 1).numpy())
        extras = {key: DT * torch.tensor([float(i[key]) for i in infos]) for key in self.keys}
        extras["time_outs"] = torch.tensor([info["TimeLimit.truncated"] for info in infos])
        return self.get_observations(), torch.tensor(rewards), torch.tensor(dones), extras


def sb3(config: Config, envs: DummyVecEnv, terms: Terms) -> run.Weights:
    ppo, callback = config.ppo, LearnWeights(terms, config.env.reward_from)
    PPO(
        "MlpPolicy",
        VecNormalize(envs, gamma=config.gamma),
        learning_rate=ppo.lr,
        n_steps=ppo.rollout_steps,
        batch_size=ppo.minibatch_size,
        n_epochs=ppo.epochs,
        gamma=config.gamma,
        gae_lambda=ppo.gae_lambda,
        seed=config.seed,
        device="cpu",
    ).learn(config.total_steps, callback)
    return callback.weights


def rsl_rl(config: Config, envs: DummyVecEnv, terms: Terms) -> run.Weights:
    ppo, rows = config.ppo, config.ppo.rollout_steps * config.env.num_envs
    model = {"class_name": "MLPModel", "hidden_dims": [64, 64], "obs_normalization": True}
    settings = {
        "num_steps_per_env": ppo.rollout_steps,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": model | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": model,
        "algorithm": {
            "class_name": "lirpg.integrations.rsl_rl:PPO",
            "terms": terms,
            "objective": config.env.reward_from,
            "learning_rate": ppo.lr,
            "num_mini_batches": rows // ppo.minibatch_size,
            "num_learning_epochs": ppo.epochs,
            "schedule": "fixed",
            "entropy_coef": ppo.entropy_coef,
            "gamma": config.gamma,
            "lam": ppo.gae_lambda,
            "use_clipped_value_loss": ppo.clip_value,
        },
    }
    envs.seed(config.seed)
    torch.manual_seed(config.seed)
    keys = [config.env.reward_from, *(term["key"] for term in terms.values())]
    with contextlib.redirect_stdout(io.StringIO()):
        runner = OnPolicyRunner(OnTensors(envs, keys), settings)
    runner.learn(config.total_steps // rows)
    return runner.alg.weights


TRAINERS: dict[str, Callable[..., run.Weights]] = {"sb3": sb3, "rsl_rl": rsl_rl}


def train(trainer: str, task: str, start: str, method: str, seed: int) -> run.Row:
    weights, scores = run.start(task, start, seed), list[float]()
    # The copies take seed, seed + 1 and so on, and no two runs should share one.
    config = run.configured(task, weights, run.METHODS[method], seed=1000 * seed)
    terms = {n: t.model_dump(include={"key", "weight", "learn"}) for n, t in config.terms.items()}
    envs = DummyVecEnv([lambda: Scored(config, scores)] * config.env.num_envs)
    end = TRAINERS[trainer](config, envs, terms)
    envs.close()
    return {"score": float(np.mean(scores)), "start": weights, "end": end}


def table(rows: list[run.Row]) -> str:
    """Means over the seeds, and the 95% interval of the gain, which is paired by seed."""
    lines = ["| Task | Trainer | Weights | Frozen | Learned | Gain | Runs that moved |"]
    lines.append("|---|---|---|---:|---:|---:|---:|")
    for case, runs in pd.DataFrame(rows).groupby(["task", "trainer", "from"]):
        scores = runs.pivot(index="seed", columns="method", values="score")
        test = stats.ttest_rel(scores["learned"], scores["frozen"])
        frozen, learned = scores["frozen"].mean(), scores["learned"].mean()
        gain = "{:+.3g} ({:+.3g} to {:+.3g})".format(learned - frozen, *test.confidence_interval())
        moved = f"{(runs['start'] != runs['end']).sum()} of {len(scores)}"
        lines.append(f"| {' | '.join(case)} | {frozen:.3g} | {learned:.3g} | {gain} | {moved} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK")
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=list(TRAINERS))
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--out", type=Path, default=RESULTS)
    args = parser.parse_args()
    torch.set_num_threads(1)
    names = "trainer", "task", "from", "method", "seed"
    done = {tuple(row[name] for name in names) for row in run.rows(args.out)}
    seeds = range(args.first, args.first + args.seeds)
    methods = "frozen", "learned"
    for case in itertools.product(args.trainers, args.tasks, run.STARTS, methods, seeds):
        if case not in done:
            run.add(args.out, dict(zip(names, case, strict=True)) | train(*case))
    print(table(run.rows(args.out)))


if __name__ == "__main__":
    main()
