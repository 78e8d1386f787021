"""The four estimators on three tasks of the weights' benchmark, and on the demo's advice.

    python -m experiments.studies.estimators.run TASK ARM [ARM ...] [--length=1]

`--length` multiplies the task's steps. Each arm adds a line to results.jsonl, and one that is there
already is not repeated. The benchmark's tasks start from scrambled weights, and their `frozen` and
`unroll` are its own runs. The reward networks' half of the study is in studies/delayed.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import lirpg
from experiments.studies.weights import run as weights
from lirpg.config import Config

RESULTS = Path(__file__).with_name("results.jsonl")
TASKS, ADVICE = ("lander", "hopper", "pendulum"), "advice"
ARMS = "frozen", "unroll", "implicit", "es", "pbt"
SEEDS = 8


def keys(arm: str, length: int) -> dict:
    """A search in a run of the usual length has the fewest agents, since they share its steps."""
    few = {"meta.population": 3} if arm in ("es", "pbt") and length == 1 else {}
    return {} if arm == "frozen" else {"meta.estimator": arm} | few


def configured(task: str, arm: str, more: dict) -> Config:
    if task == ADVICE:
        return lirpg.load_config("terms/cartpole", more | {"meta.frozen": arm == "frozen"})
    start = weights.start(task, "scrambled", more["seed"])
    return weights.configured(task, start, arm != "frozen", **more)


def score(task: str, run: Any) -> float:
    """The demo's return is −1 or 0, so its episodes' length says more."""
    if task == ADVICE:
        return float(lirpg.load_metrics(run.path)["episode_length"].iloc[-1])
    return weights.score(run)


def measure(task: str, arm: str, length: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        places = ({"seed": seed, "run_dir": f"{folder}/{seed}"} for seed in range(SEEDS))
        configs = [configured(task, arm, keys(arm, length) | place) for place in places]
        for config in configs:
            config.total_steps *= length
        scores = [round(score(task, run), 3) for run in lirpg.train_together(configs)]
    return {"task": task, "arm": arm, "length": length, "scores": scores}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=(*TASKS, ADVICE))
    parser.add_argument("arms", nargs="+", choices=ARMS)
    parser.add_argument("--length", type=int, default=1)
    args = parser.parse_args()
    for arm in args.arms:
        done = {(row["task"], row["arm"], row["length"]) for row in weights.rows(RESULTS)}
        if (args.task, arm, args.length) not in done:
            weights.add(RESULTS, measure(args.task, arm, args.length))
