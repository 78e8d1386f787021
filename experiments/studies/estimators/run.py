"""The four estimators on three tasks of the weights' benchmark, and on the demo's advice.

    python -m experiments.studies.estimators.run TASK ARM [ARM ...]

Each arm adds a line to results.jsonl, and one that is there already is not repeated. The
benchmark's tasks start from scrambled weights, and their `frozen` and `unroll` are its own runs.
The reward networks' half of the study is in studies/delayed.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import lirpg
from experiments.studies.weights import run as weights
from lirpg.config import Config

RESULTS = Path(__file__).with_name("results.jsonl")
TASKS = "lander", "hopper", "pendulum"
ADVICE = {"advice": {}, "advice-long": {"total_steps": 8 * 40_960}}
ARMS = "frozen", "unroll", "implicit", "es", "pbt"
SEEDS = 8


def keys(task: str, arm: str) -> dict:
    """In a short run a search has the fewest agents, since they share its steps."""
    few = {"meta.population": 3} if arm in ("es", "pbt") and task != "advice-long" else {}
    return {} if arm == "frozen" else {"meta.estimator": arm} | few


def configured(task: str, arm: str, more: dict) -> Config:
    if task in ADVICE:
        more = more | ADVICE[task] | {"meta.frozen": arm == "frozen"}
        return lirpg.load_config("terms/cartpole", more)
    start = weights.start(task, "scrambled", more["seed"])
    return weights.configured(task, start, arm != "frozen", **more)


def score(task: str, run: Any) -> float:
    """The demo's return is −1 or 0, so its episodes' length says more."""
    if task in ADVICE:
        return float(lirpg.load_metrics(run.path)["episode_length"].iloc[-1])
    return weights.score(run)


def measure(task: str, arm: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        places = ({"seed": seed, "run_dir": f"{folder}/{seed}"} for seed in range(SEEDS))
        configs = [configured(task, arm, keys(task, arm) | place) for place in places]
        scores = [round(score(task, run), 3) for run in lirpg.train_together(configs)]
    return {"task": task, "arm": arm, "scores": scores}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=(*TASKS, *ADVICE))
    parser.add_argument("arms", nargs="+", choices=ARMS)
    args = parser.parse_args()
    for arm in args.arms:
        if (args.task, arm) not in {(row["task"], row["arm"]) for row in weights.rows(RESULTS)}:
            weights.add(RESULTS, measure(args.task, arm))
