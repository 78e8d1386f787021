"""Learned weights beside frozen ones, on rewards that other people wrote.

    python -m experiments.studies.weights.run TASK METHOD [METHOD ...] [--seeds=8] [--first=0]

Each run adds a line to results/TASK.jsonl, and a run that is there already is not repeated.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lirpg
from lirpg.config import Config

HERE = Path(__file__).parent
TASKS = "lander", "hopper", "finger", "elbow", "door", "pendulum"
STARTS = "authors", "scrambled"
# What each method sets for every term.
METHODS = {"frozen": False, "learned": True, "regression": "regression"}

Weights = dict[str, float]
Row = dict[str, Any]


def start(task: str, name: str, seed: int) -> Weights:
    """The authors' weights, or each of them times a log-uniform factor from 1/10 to 10."""
    terms = lirpg.load_config(str(HERE / "tasks" / f"{task}.yaml")).terms
    powers = np.random.default_rng([TASKS.index(task), seed]).uniform(-1, 1, len(terms))
    factors = {"authors": np.ones(len(terms)), "scrambled": 10**powers}[name].tolist()
    return {n: term.weight * f for (n, term), f in zip(terms.items(), factors, strict=True)}


def configured(task: str, weights: Weights, learn: Any, **more: Any) -> Config:
    terms = {name: {"weight": weight, "learn": learn} for name, weight in weights.items()}
    return lirpg.load_config(str(HERE / "tasks" / f"{task}.yaml"), {"terms": terms, **more})


def score(run: Any) -> float:
    """The mean objective of the episodes that end in a run's last fifth, or else of the last."""
    episodes = pd.read_csv(run.path / "episodes.csv")
    since = min(0.8 * run.summary["total_steps"], episodes["step"].max() - 1)
    return float(episodes["return"][episodes["step"] > since].mean())


def train(task: str, runs: Sequence[tuple[Weights, int]], learn: Any = False) -> list[Row]:
    """One population, with a member for each (weights, seed)."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        configs = [
            configured(task, weights, learn, seed=seed, run_dir=f"{folder}/{place}")
            for place, (weights, seed) in enumerate(runs)
        ]
        for (weights, seed), run in zip(runs, lirpg.train_together(configs), strict=True):
            moved = {"end": run.summary["weights"]} if learn else {}
            found.append({"seed": seed, "score": score(run), "start": weights} | moved)
    return found


def rows(path: Path) -> list[Row]:
    return list(map(json.loads, path.read_text("utf-8").splitlines())) if path.exists() else []


def add(path: Path, row: Row) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--starts", nargs="+", choices=STARTS, default=STARTS)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--out", type=Path, default=HERE / "results")
    args = parser.parse_args()
    path = args.out / f"{args.task}.jsonl"
    done = {(row["method"], row["from"], row["seed"]) for row in rows(path)}
    seeds = range(args.first, args.first + args.seeds)
    for method in args.methods:
        for name in args.starts:
            runs = [(start(args.task, name, s), s) for s in seeds if (method, name, s) not in done]
            for row in train(args.task, runs, METHODS[method]):
                add(path, {"method": method, "from": name} | row)


if __name__ == "__main__":
    main()
