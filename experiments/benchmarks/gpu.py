"""Steps a second on one CPU core, on a GPU eagerly, and on a GPU with CUDA graphs.

python experiments/benchmarks/gpu.py [--seconds=5] [--modes=cpu,eager,graphs] [CASE ...]

The clock starts at the first log point, and stops at the first one after `--seconds`. Run it on an
idle machine.
"""

import argparse
import tempfile
import time
from typing import Any

import lirpg

MODES = {
    "cpu": {"device": "cpu", "compile": True},
    "eager": {"device": "cuda", "compile": False},
    "graphs": {"device": "cuda", "compile": True},
}
WIDE = {"env.num_envs": 2048, "ppo.minibatch_size": 16_384, "network.hidden": [256, 256]}
# The preset, what is changed in it, and the number of seeds.
CASES: dict[str, tuple[str, dict[str, Any], int]] = {
    "small": ("terms/cartpole", {}, 1),
    "seeds": ("terms/cartpole", {}, 32),
    "wide": ("terms/cartpole", WIDE, 1),
    "sac": ("sac/pendulum", {"sac.warmup_steps": 100, "log_every": 200}, 1),
    "cnn": ("a2c/minatar", {}, 1),
    "lives": ("paper/lifetime-abc", {"log_every": 1}, 1),
}


def measure(case: str, mode: str, seconds: float) -> tuple[float, float]:
    """Steps a second over all seeds, and the seconds until the first log point."""
    preset, changes, seeds = CASES[case]
    settings = {"total_steps": 10**9, "eval_every": 0} | changes | MODES[mode]
    began, marks = time.perf_counter(), list[tuple[float, float]]()

    def mark(metrics: dict[str, float], agent: Any) -> None:
        if agent.config.seed == 0:
            marks.append((time.perf_counter(), metrics["step"]))
        if marks[-1][0] - marks[0][0] > seconds:
            raise lirpg.Stopped

    with tempfile.TemporaryDirectory() as folder:
        configs = [
            lirpg.load_config(preset, settings | {"seed": s, "run_dir": f"{folder}/{s}"})
            for s in range(seeds)
        ]
        lirpg.train_together(configs, mark) if seeds > 1 else lirpg.train(configs[0], mark)
    (start, first), (end, last) = marks[0], marks[-1]
    return seeds * (last - first) / (end - start), start - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--modes", default=",".join(MODES))
    args = parser.parse_args()
    modes = args.modes.split(",")
    if unknown := (set(args.cases) - set(CASES)) | (set(modes) - set(MODES)):
        parser.error(f"no case or mode is named {unknown.pop()}")
    for case in args.cases or CASES:
        for mode in modes:
            speed, start = measure(case, mode, args.seconds)
            print(f"{case}, {mode}: {speed:,.0f} steps a second, after {start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
