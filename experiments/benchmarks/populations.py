"""Steps a second of many seeds of PPO on CartPole, ours and rejax's, on one core.

python experiments/benchmarks/populations.py [--seeds=32] [--rounds=3] [CASE ...]

Each measurement is a new process, the cases alternate, and the medians are printed. The clock
leaves out start-up and compilation, and ours write their logs. Run it on an idle machine.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from typing import Any

STEPS = 40_960
PLAIN = {"env.id": "lirpg/CartPole-v1", "terms": None}


def ours(settings: dict[str, Any], seeds: int) -> float:
    import lirpg

    marks: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        shared = {"total_steps": STEPS, "compile": True} | settings
        configs = [
            lirpg.load_config("terms/cartpole", shared | {"seed": s, "run_dir": f"{folder}/{s}"})
            for s in range(seeds)
        ]

        def mark(metrics: dict[str, float]) -> None:
            marks.append(time.perf_counter())

        lirpg.train_together(configs, mark) if seeds > 1 else lirpg.train(configs[0], mark)
    return seeds * (STEPS - configs[0].log_every) / (marks[-1] - marks[seeds - 1])


def rejax(seeds: int) -> float:
    import jax
    from rejax import PPO

    batches = {"num_envs": 16, "num_steps": 32, "num_epochs": 2, "num_minibatches": 2}
    learner = PPO.create(
        env="CartPole-v1",
        total_timesteps=STEPS,
        eval_freq=STEPS,
        skip_initial_evaluation=True,
        learning_rate=3e-3,
        agent_kwargs={"hidden_layer_sizes": (32, 32), "activation": "tanh"},
        **batches,
    ).replace(eval_callback=lambda *_: 0.0)
    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    train = jax.jit(jax.vmap(learner.train)).lower(keys).compile()
    began = time.perf_counter()
    jax.block_until_ready(train(keys))
    return seeds * STEPS / (time.perf_counter() - began)


CASES = {
    "rejax": rejax,
    "ppo": partial(ours, PLAIN),
    "weights": partial(ours, {}),
    "lirpg": partial(ours, PLAIN | {"intrinsic.kind": "lirpg"}),
    "ppo-eager": partial(ours, PLAIN | {"compile": False}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case is named {unknown.pop()}; choose from {', '.join(CASES)}")
    if args.once:
        if hasattr(os, "sched_setaffinity"):  # JAX has no setting for one thread
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        speed = CASES[args.cases[0]](args.seeds)
        print(json.dumps([speed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6]))
        return
    results: dict[str, list[list[float]]] = {case: [] for case in args.cases or CASES}
    for _ in range(args.rounds):
        for case, rounds in results.items():
            command = [sys.executable, __file__, case, f"--seeds={args.seeds}", "--once"]
            done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
            rounds.append(json.loads(done.stdout.splitlines()[-1]))
    for case, rounds in results.items():
        speeds, sizes = zip(*rounds, strict=True)
        print(
            f"{case}: {statistics.median(speeds):,.0f} steps a second, "
            f"{statistics.median(sizes):,.0f} MB; each round {[round(x) for x in speeds]}"
        )


if __name__ == "__main__":
    main()
