"""Steady steps per second of ours and of Stable-Baselines3, with the same sizes, on one core.

python experiments/benchmark.py [--env=Hopper-v5] [--rounds=5] [CASE ...]

Each measurement is a new process, the cases alternate, and the median is printed. The clock
starts after a first stretch of training, so it leaves out start-up and compilation. Run it on an
idle machine. The peer needs the `benchmark` extra.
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
from collections.abc import Callable
from functools import partial
from typing import Any

STARTED = time.perf_counter()
# Steps before the clock starts, and steps that it times.
STRETCHES = {"ppo": (2048, 4 * 2048), "ddpg": (200, 1000), "a2c": (800, 24_000)}

Mark = Callable[[int], None]


def ours(preset: str, overrides: dict[str, Any], algo: str, env: str, mark: Mark) -> None:
    import lirpg

    first, timed = STRETCHES[algo]
    settings = {"total_steps": first + timed, "log_every": first, "eval_every": 0, "compile": True}
    settings |= {"env.id": env, "ddpg.warmup_steps": 100}
    with tempfile.TemporaryDirectory() as folder:
        config = lirpg.load_config(preset, settings | overrides | {"run_dir": folder})
        lirpg.train(config, lambda metrics: mark(int(metrics["step"])))


def stable_baselines(algo: str, env: str, mark: Mark) -> None:
    import stable_baselines3 as sb3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = make_vec_env(env, 16 if algo == "a2c" else 1, seed=0)
    if algo == "ddpg":
        model = sb3.DDPG("MlpPolicy", envs, batch_size=64, learning_starts=100, device="cpu")
    else:  # its defaults are the sizes of our presets
        model = getattr(sb3, algo.upper())("MlpPolicy", VecNormalize(envs), device="cpu")
    for steps in STRETCHES[algo]:
        model.learn(steps, reset_num_timesteps=False)
        mark(model.num_timesteps)


def bare(algo: str, env: str, mark: Mark) -> None:
    import gymnasium as gym

    game, (first, timed) = gym.make(env), STRETCHES[algo]
    actions = [game.action_space.sample() for _ in range(first + timed)]
    game.reset(seed=0)
    for step, action in enumerate(actions, start=1):
        if any(game.step(action)[2:4]):
            game.reset()
        if step in (first, first + timed):
            mark(step)


CASES: dict[str, tuple[str, Callable[[str, str, Mark], None]]] = {
    "environment": ("ppo", bare),
    "sb3-ppo": ("ppo", stable_baselines),
    "ppo": ("ppo", partial(ours, "paper/mujoco-ppo", {})),
    "lirpg-paper": ("ppo", partial(ours, "paper/mujoco", {})),
    "lirpg-fast": ("ppo", partial(ours, "mujoco", {})),
    "sb3-ddpg": ("ddpg", stable_baselines),
    "ddpg": ("ddpg", partial(ours, "ddpg/mujoco", {})),
    "sb3-a2c": ("a2c", stable_baselines),
    "lirpg-a2c": ("a2c", partial(ours, "a2c/cartpole", {})),
}


def measure(case: str, env: str) -> dict[str, float]:
    (algo, run), marks = CASES[case], []
    env = "CartPole-v1" if algo == "a2c" else env
    run(algo, env, lambda step: marks.append((step, time.perf_counter())))
    (first, began), (last, ended) = marks[0], marks[-1]
    return {
        "steps per second": (last - first) / (ended - began),
        "seconds to the end of the first stretch": began - STARTED,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--env", default="Hopper-v5")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case is named {unknown.pop()}; choose from {', '.join(CASES)}")
    if args.once:
        print(json.dumps(measure(args.cases[0], args.env)))
        return
    results: dict[str, list[dict[str, float]]] = {case: [] for case in args.cases or CASES}
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for _ in range(args.rounds):
        for case, rounds in results.items():
            command = [sys.executable, __file__, case, f"--env={args.env}", "--once"]
            done = subprocess.run(command, env=one_thread, stdout=subprocess.PIPE, check=True)
            rounds.append(json.loads(done.stdout.splitlines()[-1]))
    for case, rounds in results.items():
        medians = (f"{statistics.median(r[key] for r in rounds):,.1f} {key}" for key in rounds[0])
        speeds = [round(r["steps per second"]) for r in rounds]
        print(f"{case}: {', '.join(medians)}; each round {speeds}")


if __name__ == "__main__":
    main()
