"""What learned weights add to the time of a step in Stable-Baselines3 and in rsl_rl.

    python -m experiments.benchmarks.integrations [--turns=9] [CASE ...]

The stock trainer and ours take turns, and are timed by the process's CPU time. The environments
cost almost nothing, so a real simulator makes the share smaller.
"""

import argparse
import contextlib
import io
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from tensordict import TensorDict

from experiments.studies.weights.split import Pendulum
from lirpg.errors import withheld
from lirpg.integrations.sb3 import LearnWeights

Stretch = Callable[[], int]  # trains a little, and returns the steps that it took


def sb3(algorithm: Any, copies: int, steps: int, normalized: bool, learned: bool) -> Stretch:
    envs = make_vec_env("Pendulum-v1", copies, seed=0, wrapper_class=Pendulum)
    model = algorithm("MlpPolicy", VecNormalize(envs) if normalized else envs, seed=0, device="cpu")
    terms = {"angle": -1, "speed": -0.1, "torque": -0.001}
    callback = LearnWeights(terms, "upright") if learned else None
    return lambda: model.learn(steps, callback, reset_num_timesteps=False) and steps


class Drift(VecEnv):
    """The sizes of a legged robot's task, with no physics: 48 numbers in, 12 out and 12 terms."""

    num_actions, device = 12, "cpu"

    def __init__(self, num_envs: int) -> None:
        self.num_envs, self.cfg, self.state = num_envs, {}, torch.randn(num_envs, 48)

    def get_observations(self) -> TensorDict:
        return TensorDict({"policy": self.state}, [self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict]:
        self.state = 0.9 * self.state + 0.1 * actions.tanh().repeat(1, 4)
        costs, done = self.state[:, :12].square(), torch.rand(self.num_envs) < 0.01
        return self.get_observations(), -costs.sum(1), done, {"costs": costs}


def rsl_rl(copies: int, hidden: list[int], iterations: int, learned: bool) -> Stretch:
    model = {"class_name": "MLPModel", "hidden_dims": hidden}
    terms = {f"cost{k}": {"key": f"costs.{k}", "weight": -1} for k in range(12)}
    ours = {"class_name": "lirpg.integrations.rsl_rl:PPO", "terms": terms}
    settings = {
        "num_steps_per_env": 24,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": model | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": model,
        "algorithm": ours if learned else {"class_name": "PPO"},
    }
    with contextlib.redirect_stdout(io.StringIO()):
        runner = OnPolicyRunner(Drift(copies), settings)
    return lambda: runner.learn(iterations) or 24 * copies * iterations


CASES = {
    "sb3-ppo": partial(sb3, PPO, 1, 2048, False),
    "sb3-a2c": partial(sb3, A2C, 1, 1030, False),
    "sb3-a2c-16": partial(sb3, A2C, 16, 4480, True),
    "rsl_rl-64": partial(rsl_rl, 64, [64, 64], 3),
    "rsl_rl-4096": partial(rsl_rl, 4096, [64, 64], 1),
}


def seconds_a_step(stretch: Stretch) -> float:
    began, steps = time.process_time(), stretch()
    return (time.process_time() - began) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--turns", type=int, default=9)
    args = parser.parse_args()
    torch.set_num_threads(1)
    for case in args.cases or CASES:
        arms, times = [CASES[case](learned) for learned in (False, True)], ([], [])
        with withheld():
            for turn in range(1 + args.turns):
                for arm in (0, 1) if turn % 2 else (1, 0):
                    times[arm].append(seconds_a_step(arms[arm]))
        stock, ours = (each[1:] for each in times)  # the first turn holds the start-up
        low, _, high = statistics.quantiles([b / a - 1 for a, b in zip(stock, ours, strict=True)])
        print(
            f"{case}: {1e6 * statistics.mean(stock):,.1f} µs a step, and "
            f"{sum(ours) / sum(stock) - 1:+.0%} with learned weights; half of the turns lie "
            f"between {low:+.0%} and {high:+.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
