"""`lirpg tune` beside two searches, with each one's pick trained afresh on new seeds.

    python -m experiments.studies.weights.search TASK START [--scramble=0] [--seeds=8]

Both searches multiply each weight of the start by a factor from 1/10 to 10. The results go to
results/search.jsonl, and a method that is there already is not repeated.
"""

import argparse
import tempfile

import numpy as np
import optuna

import lirpg
from experiments.studies.weights import run
from experiments.studies.weights.run import Row, Weights

RESULTS = run.HERE / "results" / "search.jsonl"
FIRST_SEED = 100  # of every method's own runs


def searched(
    task: str, start: Weights, sampler: optuna.samplers.BaseSampler, rounds: list[int]
) -> Row:
    """The runs of a round train as one population."""
    study, tried = optuna.create_study(direction="maximize", sampler=sampler), []
    for size in rounds:
        trials = [study.ask() for _ in range(size)]
        runs = [
            (
                {n: w * trial.suggest_float(n, 0.1, 10, log=True) for n, w in start.items()},
                FIRST_SEED + trial.number,
            )
            for trial in trials
        ]
        for trial, row in zip(trials, run.train(task, runs), strict=True):
            study.tell(trial, row["score"])
            tried.append(row)
    return {"pick": tried[np.argmax([row["score"] for row in tried])]["start"]}


def tuned(task: str, start: Weights) -> Row:
    with tempfile.TemporaryDirectory() as out:
        result = lirpg.tune(run.configured(task, start, True, seed=FIRST_SEED), out, budget=12)
    return {"pick": result.weights, "verdict": result.verdict, "candidate": result.candidate}


METHODS = {
    "start": lambda task, start: {"pick": start},
    "tune": tuned,
    "tpe": lambda task, start: searched(
        task, start, optuna.samplers.TPESampler(n_startup_trials=4, seed=0), [4, 4, 4]
    ),
    "random": lambda task, start: searched(task, start, optuna.samplers.RandomSampler(1), [8] * 5),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=run.TASKS)
    parser.add_argument("start", choices=run.STARTS)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--scramble", type=int, default=0, help="the seed of a scrambled start")
    args = parser.parse_args()
    start = run.start(args.task, args.start, args.scramble)
    case = {"task": args.task, "from": args.start, "scramble": args.scramble}
    for method, find in METHODS.items():
        done = [row for row in run.rows(RESULTS) if case.items() <= row.items()]
        if not any(row["method"] == method for row in done):
            found = find(args.task, start)
            scores = next((row["scores"] for row in done if row["pick"] == found["pick"]), None)
            runs = [(found["pick"], seed) for seed in range(args.seeds)]
            scores = scores or [row["score"] for row in run.train(args.task, runs)]
            run.add(RESULTS, case | {"method": method, "scores": scores} | found)


if __name__ == "__main__":
    main()
