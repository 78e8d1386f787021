"""Time and peak memory of `lirpg report` over 1,000 synthetic run folders.

Usage: python experiments/benchmarks/report_scale.py [TASKS METHODS SEEDS]    (default: 10 10 10)

Each folder is as large as a real run of a million steps: 3,000 episodes and 489 log points.
"""

import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lirpg.config import dump_yaml, load_config
from lirpg.runs.folder import RunFolder
from lirpg.runs.identity import config_hash

STEPS, EPISODES, LOG_EVERY, METRICS = 1_000_000, 3000, 2048, 20


def metrics_text(rng: np.random.Generator) -> str:
    lines = []
    for index, step in enumerate([*range(LOG_EVERY, STEPS, LOG_EVERY), STEPS]):
        row = {"step": step, "episodes": EPISODES * step // STEPS}
        row |= {f"train/metric_{i}": rng.normal() for i in range(METRICS)}
        row |= {"eval/return": rng.normal()} if index % 25 == 24 else {}
        lines.append(json.dumps(row) + "\n")
    return "".join(lines)


def write_runs(root: Path, tasks: int, methods: int, seeds: int) -> None:
    rng = np.random.default_rng(0)
    metrics = metrics_text(rng)
    config = load_config("paper/mujoco").model_dump(exclude={"run_dir"})
    for task, method, seed in itertools.product(range(tasks), range(methods), range(seeds)):
        folder = root / f"{task}-{method}-{seed}"
        folder.mkdir(parents=True)
        config["seed"], config["env"]["id"] = seed, f"Task{task}-v0"
        config["meta"]["reward_every"] = method + 1
        ends = np.sort(rng.choice(STEPS, EPISODES, replace=False)) + 1
        ceiling = (task + 1) * (200 + 30 * method) * rng.lognormal(0, 0.2)
        returns = ceiling * (np.tanh(3 * ends / STEPS) + rng.normal(0, 0.2, EPISODES))
        rows = zip(ends.tolist(), returns.tolist(), np.diff(ends, prepend=0).tolist(), strict=True)
        episodes = "".join(f"{end},{value},{length}\n" for end, value, length in rows)
        summary = {"status": "finished", "steps": STEPS, "final_return": returns[-100:].mean()}
        (folder / "config.yaml").write_text(dump_yaml(config))
        (folder / "episodes.csv").write_text("step,return,length\n" + episodes)
        (folder / "metrics.jsonl").write_text(metrics)
        summary |= {"format_version": 1, "episodes": EPISODES, "legs": [{"step": 0}]}
        summary |= {"settings": config, "config_hash": config_hash(RunFolder(folder))}
        (folder / "summary.json").write_text(json.dumps(summary))


def main(tasks: int = 10, methods: int = 10, seeds: int = 10) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_runs(Path(scratch, "runs"), tasks, methods, seeds)
        command = [sys.executable, "-m", "lirpg", "report", f"{scratch}/runs", f"--out={scratch}/o"]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        counted = Path(scratch, "o/scores.csv").read_text().splitlines()[1:]
        assert len(counted) == tasks * methods * seeds
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(
        f"{tasks} tasks × {methods} methods × {seeds} seeds: {seconds:.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of CPU), {megabytes:.0f} MB at the peak"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
