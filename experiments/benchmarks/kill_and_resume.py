"""SIGKILL runs at random moments, resume them, and compare each with one left alone.

python experiments/benchmarks/kill_and_resume.py OUT

Every third kill waits for a checkpoint to be half written. It prints one line of JSON for each
learner, and exits 1 if any run differs.
"""

import json
import multiprocessing
import os
import random
import sys
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch

from lirpg.cli import main

LEARNERS = {
    "PPO with LIRPG on Humanoid": (
        17,
        "mujoco-intrinsic --env.id=Humanoid-v5 --total_steps=10240 --ppo.rollout_steps=128"
        " --ppo.epochs=2 --checkpoint_every=128 --log_every=384",
    ),
    "A2C with LIRPG on Atari": (
        16,
        "paper/atari --total_steps=1500 --env.num_envs=2 --checkpoint_every=20 --log_every=50",
    ),
    "DDPG on Hopper": (
        17,
        "ddpg/mujoco --env.id=Hopper-v5 --total_steps=2400 --ddpg.warmup_steps=100 --ddpg.noise=ou"
        " --ddpg.buffer_size=1000 --checkpoint_every=30 --log_every=70",
    ),
}

# A fork of a process that has the imports saves several seconds on each start.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["lirpg.training", "matplotlib.figure"])


def _start(arguments: list[str]) -> BaseProcess:
    process = _CONTEXT.Process(target=main, args=(arguments,))
    process.start()
    return process


def _wait(process: BaseProcess, condition: Callable[[], bool]) -> None:
    while process.is_alive() and not condition():
        time.sleep(0.0005)


def _changed(path: Path) -> Callable[[], bool]:
    def stamp() -> int | None:
        try:
            return path.stat().st_mtime_ns
        except FileNotFoundError:
            return None

    before = stamp()
    return lambda: stamp() not in (before, None)


def _outcome(run: Path) -> tuple[Any, ...]:
    models = torch.load(run / "checkpoint.pt", weights_only=True)["learner"]["models"]
    weights = [x.numpy().tobytes() for model in models.values() for x in model["weights"].values()]
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    untimed = [{k: v for k, v in row.items() if not k.startswith("time/")} for row in rows]
    status = json.loads((run / "summary.json").read_text())["status"]
    return status, (run / "episodes.csv").read_text(), untimed, weights


def trial(options: list[str], kills: int, out: Path) -> dict[str, Any]:
    alone, killed, rng = out / "alone", out / "killed", random.Random(0)
    _start(["train", *options, f"--run_dir={alone}"]).join()
    # Short enough that the last kill comes before the run's end.
    longest = json.loads((alone / "summary.json").read_text())["wall_seconds"] / (2 * kills)
    command, partial = ["train", *options, f"--run_dir={killed}"], killed / ".checkpoint.pt.partial"
    landed = in_writes = 0
    for kill in range(kills):
        training, writing = _changed(killed / "summary.json"), _changed(partial)
        process = _start(command)
        _wait(process, training)
        time.sleep(rng.uniform(0, longest))
        if kill % 3 == 1:
            _wait(process, _changed(partial))
        process.kill()
        process.join()
        landed += process.exitcode == -9
        in_writes += writing()
        command = ["resume", os.fspath(killed)]
    _start(command).join()
    outcome = _outcome(alone)
    return {
        "kills": landed,
        "during_a_checkpoint_write": in_writes,
        "episodes": outcome[1].count("\n") - 1,
        "identical": outcome[0] == "finished" and _outcome(killed) == outcome,
    }


if __name__ == "__main__":
    results = []
    for index, (name, (kills, options)) in enumerate(LEARNERS.items()):
        arguments = [*options.split(), "--compile=false", "--eval_every=0"]
        results.append(trial(arguments, kills, Path(sys.argv[1], str(index))))
        print(json.dumps({"learner": name, **results[-1]}), flush=True)
    sys.exit(not all(result["identical"] for result in results))
