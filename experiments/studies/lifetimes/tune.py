"""Tune the agents of each baseline, and write their settings to tuned.json.

    python experiments/studies/lifetimes/tune.py rooms abc changing
    lirpg train lifetime/rooms --seed=100 --total_steps=4e6 --run_dir=runs/teacher
    python experiments/studies/lifetimes/tune.py q-learning

Optuna tries 40 settings on 300 lives each, and the best four are scored again on 1,000 more. All
seeds are from 100 up, so none is a reported one. Q-learning, with fewer settings, has 20 tries.
"""

import json
import sys
from pathlib import Path

import numpy as np
import optuna

import lirpg
from lirpg.engine import new_lives
from lirpg.training.launch import isolated
from lirpg.training.preparing import state_for

TUNED = Path(__file__).with_name("tuned.json")
BASELINES = ("extrinsic", "constant", "count", "redistribution")
PLAIN = {"intrinsic.kind": "none"}
Q_LEARNERS = ("q-extrinsic", "q-learned")


def suggest(trial, baseline):
    def between(name, low, high):
        return float(f"{trial.suggest_float(name, low, high, log=True):.2g}")

    if baseline in Q_LEARNERS:
        keys = {
            "lifetime.learner": "q_learning",
            "lifetime.epsilon": between("epsilon", 0.01, 0.7),
            "gamma": trial.suggest_categorical("gamma", [0.3, 0.6, 0.9, 0.99]),
            "a2c.rollout_steps": 2,
            "a2c.lr": 2 * between("step", 0.1, 1),
        }
        taught = baseline == "q-learned"
        return keys | {"intrinsic.load_from": "runs/teacher"} if taught else keys | PLAIN
    rollout = trial.suggest_categorical("rollout", [4, 8, 16])
    step = between("step", 0.1, 20)  # of a logit, for each unit of advantage
    critic = between("critic", 0.02, 1) * trial.suggest_categorical("has_critic", [0, 1])
    keys = PLAIN | {
        "gamma": trial.suggest_categorical("gamma", [0.6, 0.8, 0.9, 0.99]),
        "a2c.rollout_steps": rollout,
        "a2c.lr": round(step * rollout, 3),
        "a2c.value_coef": round(critic / step, 5),
        "a2c.entropy_coef": between("entropy", 0.003, 0.5),
    }
    if baseline in ("constant", "count"):
        weight = round(trial.suggest_float("constant", -0.2, 0.05), 3)
        keys |= {"terms.constant": {"kind": "constant", "weight": weight}}
    if baseline == "count":
        keys |= {"intrinsic.kind": "count", "intrinsic.weight": between("count", 0.005, 0.5)}
    if baseline == "redistribution":
        keys |= {"intrinsic.kind": "redistribute", "intrinsic.lr": between("rate", 0.05, 1)}
    return keys


def score(task, keys, seed, lives):
    config = lirpg.load_config(f"lifetime/{task}", keys | {"seed": seed})
    with isolated(config):
        found = np.mean([life.returns for life in new_lives.score(state_for(config), lives)])
    return float(found)


def tune(task, baseline, start):
    """The best keys, and their trial's parameters, from which the next baseline starts."""
    sampler = optuna.samplers.TPESampler(seed=100, multivariate=True)
    study, tried = optuna.create_study(direction="maximize", sampler=sampler), []
    if start:
        study.enqueue_trial(start)

    def objective(trial):
        tried.append(suggest(trial, baseline))
        return score(task, tried[-1], 100, 300)

    study.optimize(objective, n_trials=20 if baseline in Q_LEARNERS else 40)
    leaders = sorted(study.trials, key=lambda trial: -trial.value)[:4]
    again = {trial.number: score(task, tried[trial.number], 101, 1000) for trial in leaders}
    best = max(again, key=again.get)
    print(task, baseline, round(again[best], 3), tried[best], flush=True)
    return tried[best], study.trials[best].params


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tuned = json.loads(TUNED.read_text()) if TUNED.exists() else {}
    for name in sys.argv[1:]:
        task, baselines = ("rooms", Q_LEARNERS) if name == "q-learning" else (name, BASELINES)
        start = {}
        for baseline in baselines:
            tuned.setdefault(task, {})[baseline], start = tune(task, baseline, start)
        TUNED.write_text(json.dumps(tuned, indent=1) + "\n")
