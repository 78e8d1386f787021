"""Time one sweep with one worker and with two. About 3 minutes; run it on an idle machine.

    python experiments/benchmarks/sweep_scaling.py [--total_steps=N]

The times are those of the whole command, start-up included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def time_sweep(workers: int, total_steps: int, out: Path) -> float:
    command = [sys.executable, "-m", "lirpg", "sweep", "tutorial", f"--out={out}"]
    start = time.perf_counter()
    subprocess.run(
        [*command, f"--workers={workers}", f"--total_steps={total_steps}"],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return time.perf_counter() - start


def episodes(out: Path) -> dict[str, bytes]:
    return {path.parent.name: path.read_bytes() for path in out.glob("*/episodes.csv")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--total_steps", type=int, default=51_200, help="of each run")
    steps = parser.parse_args().total_steps
    with tempfile.TemporaryDirectory() as scratch:
        one, two = Path(scratch, "one"), Path(scratch, "two")
        # Two workers go first, so that a cold disk cache cannot flatter them.
        parallel, serial = time_sweep(2, steps, two), time_sweep(1, steps, one)
        result = {
            "cores": os.cpu_count(),
            "runs": len(episodes(one)),
            "total_steps": steps,
            "seconds_one_worker": round(serial, 1),
            "seconds_two_workers": round(parallel, 1),
            "ratio": round(parallel / serial, 3),
            "same_episodes": episodes(one) == episodes(two),
        }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
