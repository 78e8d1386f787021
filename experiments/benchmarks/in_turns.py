"""Cases of peers.py beside the first of them, when a ratio is too close for that script.

python experiments/benchmarks/in_turns.py [--turns=30] CASE CASE[@CHECKOUT] ...

A virtual machine's speed drifts by a fifth within a minute. So here the processes take turns on
one core, a stretch of training each, and all of them meet the same drift. With @CHECKOUT, a case
runs from another copy of this repository. The cases must be of one algorithm.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve()


def take_turns(case: str, turns: int) -> None:
    """After each stretch, print its steps and seconds, and wait for a line."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    sys.path.insert(0, "experiments/benchmarks")
    import peers

    algo, run = peers.CASES[case]
    first, done, began = peers.STRETCHES[algo][0], 0, 0.0
    # A peer marks the end of each stretch, and ours mark every `first` steps.
    ours = getattr(run, "func", None) is peers.ours
    peers.STRETCHES[algo] = (first, first * turns) if ours else (first,) * (turns + 1)

    def mark(step: int) -> None:
        nonlocal done, began
        print("turn", step - done, time.perf_counter() - began, flush=True)
        sys.stdin.readline()
        done, began = step, time.perf_counter()

    run(algo, "CartPole-v1" if algo == "a2c" else "Hopper-v5", mark)


def started(name: str, turns: int) -> subprocess.Popen:
    case, _, checkout = name.partition("@")
    root = Path(checkout or HERE.parents[2]).resolve()
    variables = {"PYTHONPATH": str(root), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, HERE, case, f"--turns={turns}", "--child"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    return subprocess.Popen(command, cwd=root, env=os.environ | variables, **pipes)


def stretch(process: subprocess.Popen) -> tuple[float, float]:
    for line in process.stdout:
        if line.startswith("turn "):
            _, steps, seconds = line.split()
            return float(steps), float(seconds)
    sys.exit("a case ended before its last turn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", metavar="CASE")
    parser.add_argument("--turns", type=int, default=30)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return take_turns(args.cases[0], args.turns)
    processes = {name: started(name, args.turns) for name in args.cases}
    for process in processes.values():
        stretch(process)  # which holds the start-up
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in processes}
    for turn in range(args.turns):
        for name in list(processes)[:: -1 if turn % 2 else 1]:
            print(file=processes[name].stdin)
            results[name].append(stretch(processes[name]))
    for process in processes.values():
        process.communicate()
    speeds = {name: [steps / seconds for steps, seconds in each] for name, each in results.items()}
    base = speeds[args.cases[0]]
    for name, each in speeds.items():
        whole = statistics.harmonic_mean(each)
        low, _, high = statistics.quantiles([a / b for a, b in zip(each, base, strict=True)])
        print(
            f"{name}: {whole:,.1f} steps a second, {whole / statistics.harmonic_mean(base):.3f} of "
            f"the first; half of the turns lie between {low:.2f} and {high:.2f}"
        )


if __name__ == "__main__":
    main()
