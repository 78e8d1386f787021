"""Tune each arm on each task, train it on 32 seeds, and add it to results.jsonl.

    python experiments/studies/delayed/run.py [TASK/ARM ...]

The names may be patterns, such as 'maze/*'. What results.jsonl has already is passed over. Every
arm tries 16 settings on seeds 100 and 101, and the best four again on seeds 102 to 109.
"""

import json
import sys
import tempfile
from fnmatch import fnmatch
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import qmc

import lirpg

RESULTS = Path(__file__).with_name("results.jsonl")
# Our small PPO with no terms. Eager runs are as quick here, since each arm would compile anew.
BASE, SHARED = "terms/cartpole-plain", {"meta.gamma": None, "log_every": 20_480, "compile": False}
TASKS = {
    "cartpole": {"env.id": "lirpg/CartPole-v1", "env.reward_delay": 20},
    "maze": {"env.id": "lirpg/CoinMaze-v0"},
    "peak": {"env.id": "peak:PeakCar-v0"},
}


def between(low, high, share):
    """On a log scale."""
    return float(f"{low * (high / low) ** share:.2g}")


def constant(u, _):
    weight = between(0.003, 0.3, abs(2 * u - 1)) * (1 if u > 0.5 else -1)
    return {"intrinsic.kind": "constant", "intrinsic.weight": weight}


def redistribution(u, _):
    return {"intrinsic.kind": "redistribute", "intrinsic.lr": between(3e-4, 1e-2, u)}


def learned(u, v):
    keys = {"intrinsic.weight": between(0.01, 1, u), "meta.lr": between(3e-4, 3e-2, v)}
    return keys | {"intrinsic.kind": "lirpg", "meta.gae_lambda": 0.99}


def implicit(u, v):
    return learned(u, v) | {"meta.estimator": "implicit"}


def search(name, u, v):
    """The fewest agents and the shortest generations, since they share so few steps."""
    keys = {"intrinsic.weight": between(0.01, 1, u), "meta.sigma": between(0.3, 10, v)}
    keys |= {"meta.estimator": name, "meta.population": 3, "meta.interval": 512}
    return keys | {"intrinsic.kind": "lirpg"}


# From two numbers in [0, 1) to an arm's own keys.
ARMS = {
    "none": lambda u, v: {},
    "constant": constant,
    "frozen": lambda u, v: learned(u, v) | {"meta.frozen": True},
    "redistribution": redistribution,
    "lirpg": learned,
    "implicit": implicit,
    "es": partial(search, "es"),
    "pbt": partial(search, "pbt"),
}


def settings(arm):
    """The same points for every arm, of which three numbers set PPO and two set the reward."""
    for rate, decay, entropy, *own in qmc.Sobol(5, rng=100).random(16).tolist():
        yield ARMS[arm](*own) | {
            "ppo.lr": between(1e-3, 2e-2, rate),
            "ppo.gae_lambda": round(1 - between(0.005, 0.2, decay), 4),
            "ppo.entropy_coef": between(1e-3, 0.05, entropy),
        }


def scores(task, tried, seeds):
    """[setting, seed] of final returns. A run that diverges has NaN."""
    with tempfile.TemporaryDirectory() as folder:
        configs = [
            lirpg.load_config(
                BASE, SHARED | TASKS[task] | keys | {"seed": seed, "run_dir": f"{folder}/{k}"}
            )
            for k, (keys, seed) in enumerate(product(tried, seeds))
        ]
        runs = [run.summary for run in lirpg.train_together(configs)]
    found = [run["final_return"] if run["status"] == "finished" else np.nan for run in runs]
    return np.reshape(found, (len(tried), len(seeds)))


def measure(task, arm):
    tried = list(settings(arm))
    first = scores(task, tried, range(100, 102)).mean(1)
    leaders = [tried[k] for k in np.argsort(-first)[:4]]
    second = scores(task, leaders, range(102, 110)).mean(1)
    best = leaders[np.nanargmax(second)]
    returns = scores(task, [best], range(32))[0].round(3).tolist()
    tuning = round(np.nanmax(second), 3)
    return {"task": task, "arm": arm, "keys": best, "tuning": tuning, "returns": returns}


def main():
    for task, arm in product(TASKS, ARMS):
        rows = map(json.loads, RESULTS.read_text().splitlines()) if RESULTS.exists() else []
        wanted = any(fnmatch(f"{task}/{arm}", pattern) for pattern in sys.argv[1:] or ["*"])
        if wanted and (task, arm) not in {(row["task"], row["arm"]) for row in rows}:
            row = measure(task, arm)
            print(task, arm, row["tuning"], np.mean(row["returns"]), row["keys"], flush=True)
            with RESULTS.open("a") as file:
                print(json.dumps(row, separators=(",", ":")), file=file)


if __name__ == "__main__":
    main()
