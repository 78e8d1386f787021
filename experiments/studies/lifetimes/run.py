"""Train and score each arm of the study, and add it to results.jsonl.

    python experiments/studies/lifetimes/run.py runs/lifetimes [TASK/ARM ...]

The names may be patterns, such as 'rooms/*'. What results.jsonl has already is passed over.
"""

import json
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

import lirpg

HERE = Path(__file__).parent
RESULTS, SEEDS, LIVES = HERE / "results.jsonl", range(5), 2000
FIXED = {"total_steps": 1, "compile": False}  # a reward that learns nothing only needs scoring
PERMUTED = {"env.kwargs.permute_actions": True}


def arms(task, teacher):
    """Each arm's keys. `teacher` is the folder of the same seed's learned reward."""
    tuned = json.loads((HERE / "tuned.json").read_text())[task]
    found = {"learned": {}, "frozen": {"meta.frozen": True} | FIXED}
    found |= {name: keys | FIXED for name, keys in tuned.items()}
    if task == "rooms":
        taught = {"intrinsic.load_from": teacher} | FIXED
        found |= {
            "learned-permuted": taught | PERMUTED,
            "q-learned": tuned["q-learned"] | taught,
        }
    if task == "changing":
        found["no-memory"] = {"intrinsic.memory": False}
    return found | {"episode-objective": {"lifetime.objective": "episode"}}


def measure(task, arm, seed, root):
    folder = root / f"{task}-{arm}-{seed}"
    keys = arms(task, root / f"{task}-learned-{seed}")[arm] | {"seed": seed, "run_dir": folder}
    start = time.process_time()
    run = lirpg.train(lirpg.load_config(f"lifetime/{task}", keys))
    seconds, returns = time.process_time() - start, lirpg.load(run.path).lifetimes(LIVES)
    return {
        "task": task,
        "arm": arm,
        "seed": seed,
        "score": round(returns.mean(), 4),
        "steps": run.summary["steps"],
        "cpu_seconds": round(seconds),
        "episodes": returns.mean(0).round(3).tolist(),
    }


if __name__ == "__main__":
    root, patterns = Path(sys.argv[1]), sys.argv[2:] or ["*"]
    every = [(task, arm) for task in ("rooms", "abc", "changing") for arm in arms(task, "")]
    for pattern in patterns:
        for task, arm in (pair for pair in every if fnmatch("/".join(pair), pattern)):
            rows = map(json.loads, RESULTS.read_text().splitlines()) if RESULTS.exists() else []
            done = {row["seed"] for row in rows if (row["task"], row["arm"]) == (task, arm)}
            for seed in sorted(set(SEEDS) - done):
                row = measure(task, arm, seed, root)
                print(task, arm, seed, row["score"], flush=True)
                with RESULTS.open("a") as file:
                    print(json.dumps(row, separators=(",", ":")), file=file)
