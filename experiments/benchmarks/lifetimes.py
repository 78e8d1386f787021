"""The speed of lifetime training, and its memory over 10,000 outer steps.

    python experiments/benchmarks/lifetimes.py [eager] [compiled] [memory]

Speeds are steps of living agents for each second of processor time, after the first log point.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import lirpg

SMALL = {"lifetime.parallel": 8, "a2c.rollout_steps": 2, "meta.unroll": 1}  # 32 steps at once


def samples(steps, keys):
    """(step, processor seconds, resident MB) at ten log points."""
    found = []

    def measure(metrics):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        found.append((metrics["step"], time.process_time(), pages * resource.getpagesize() / 1e6))

    with tempfile.TemporaryDirectory() as folder:
        keys = keys | {"total_steps": steps, "log_every": steps // 10, "run_dir": f"{folder}/run"}
        lirpg.train(lirpg.load_config("lifetime/rooms", keys), measure)
    return found


for case in sys.argv[1:] or ("eager", "compiled", "memory"):
    if case == "memory":
        sizes = [round(row[2], 1) for row in samples(320_000, SMALL | {"compile": True})]
        print(f"resident MB at each 1,000 outer steps: {sizes}")
    else:
        compiled = case == "compiled"
        first, *_, last = samples(2_000_000 if compiled else 400_000, {"compile": compiled})
        print(f"{case}: {(last[0] - first[0]) / (last[1] - first[1]):,.0f} steps a second")
