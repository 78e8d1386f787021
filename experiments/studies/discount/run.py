"""A γ that is learned from 0.5, beside fixed ones.

    python -m experiments.studies.discount.run [--first=0] [KEY=VALUE ...]

With seeds from 0 and no keys, it writes results.jsonl. Otherwise it only prints.
"""

import argparse
import json
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import lirpg

RESULTS = Path(__file__).with_name("results.jsonl")
START, FIXED, SEEDS = 0.5, (0.5, 0.9, 0.95, 0.98, 0.99, 0.995), 16
SHARED = {"meta.gamma": None, "total_steps": 204_800, "log_every": 51_200, "compile": True}
TASKS = "lirpg/CartPole-v1", "lirpg/Acrobot-v1", "lirpg/Pendulum-v1"


def trained(task, arms, seeds):
    """The summaries of each arm's runs."""
    with tempfile.TemporaryDirectory() as folder:
        configs = [
            lirpg.load_config(
                "terms/cartpole-plain",
                SHARED | {"env.id": task, "seed": seed, "run_dir": f"{folder}/{k}"} | keys,
            )
            for k, (keys, seed) in enumerate(product(arms, seeds))
        ]
        return np.reshape([run.summary for run in lirpg.train_together(configs)], (len(arms), -1))


def measure(task, seeds, keys):
    learned = {"gamma": START, "meta.learn": "gamma"} | keys
    arms = {"learned": learned, "frozen": learned | {"meta.frozen": True}}
    arms |= {str(gamma): {"gamma": gamma} for gamma in FIXED}
    for arm, runs in zip(arms, trained(task, list(arms.values()), seeds), strict=True):
        returns = [round(run["final_return"], 1) for run in runs]
        ends = [round(run["meta/gamma"], 4) for run in runs if arm == "learned"]
        print(task, arm, round(np.mean(returns), 1), *ends, flush=True)
        yield {"task": task, "arm": arm, "returns": returns, "ends": ends}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE", help="for the learning runs")
    parser.add_argument("--first", type=int, default=0)
    args = parser.parse_args()
    seeds, keys = range(args.first, args.first + SEEDS), dict(k.split("=") for k in args.keys)
    found = [row for task in TASKS for row in measure(task, seeds, keys)]
    if not (args.first or keys):
        RESULTS.write_text("".join(json.dumps(row) + "\n" for row in found), "utf-8")
