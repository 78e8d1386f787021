"""Train, and print the memory and the processor time per step for each tenth of the run.

python experiments/benchmarks/long_run.py a2c/cartpole --total_steps=1e7
"""

import json
import resource
import sys
import time
from pathlib import Path

import lirpg
from lirpg.config import parse_overrides

config = lirpg.load_config(sys.argv[1], parse_overrides(sys.argv[2:]))
last: dict[str, float] = {}


def measure(metrics: dict[str, float]) -> None:
    step, now = metrics["step"], time.process_time()
    if last and step * 10 // config.total_steps == last["step"] * 10 // config.total_steps:
        return
    if last:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        row = {
            "step": step,
            "resident_mb": round(pages * resource.getpagesize() / 1e6),
            "peak_mb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6),
            "cpu_us_per_step": round((now - last["time"]) / (step - last["step"]) * 1e6, 1),
        }
        print(json.dumps(row), flush=True)
    last.update(step=step, time=now)


print(lirpg.train(config, measure))
