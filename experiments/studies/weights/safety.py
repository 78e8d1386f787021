"""Whether weights stand under an objective of noise, and whether a limit holds.

    python -m experiments.studies.weights.safety noise | limit [--first=0] [--out=DIR]

The results go to results/noise.jsonl and results/limit.jsonl. What is there is not repeated.
"""

import argparse
import tempfile
from pathlib import Path

import lirpg
from experiments.studies.weights import run
from experiments.studies.weights.run import Row

CASES, SEEDS = 20, 8
NOISE = {"env.reward_from": "noise", "terms.noise": None, "total_steps": 8192, "log_every": 512}
LIMIT, STEPS = 1.0, 49_152  # Pendulum's mean squared torque, which can reach 4
TORQUES = {"limit": {"at_most": LIMIT}} | {
    str(weight): {"weight": weight} for weight in (-0.001, -0.03, -0.1, -0.3)
}


def noise(case: int) -> Row:
    """The demo's advice, with its term of pure noise as the objective. Every weight starts at 1."""
    config = lirpg.load_config("terms/cartpole", NOISE | {"seed": 20 * case, "compile": False})
    with tempfile.TemporaryDirectory() as out:
        verdict = lirpg.tune(config, out).verdict
        weights = lirpg.load_metrics(Path(out, "learn")).filter(regex="^terms/.*/weight$")
    least, most = float(weights.min(axis=None)), float(weights.max(axis=None))
    return {"verdict": verdict, "least": least, "most": most}


def limit(arm: str, first: int) -> Row:
    """The authors' other weights stay fixed. Both figures are of a run's last fifth."""
    terms = {name: {"learn": False} for name in ("angle", "speed", "torque")}
    terms["torque"] |= TORQUES[arm]
    keys = {"terms": terms, "total_steps": STEPS, "log_every": 1024}
    with tempfile.TemporaryDirectory() as out:
        file, seeds = str(run.HERE / "tasks/pendulum.yaml"), range(first, first + SEEDS)
        configs = [
            lirpg.load_config(file, keys | {"seed": seed, "run_dir": f"{out}/{seed}"})
            for seed in seeds
        ]
        scores = [run.score(each) for each in lirpg.train_together(configs)]
        last = lirpg.load_metrics(out).query(f"step > {0.8 * STEPS}").groupby("seed")
        return {"scores": scores, "torques": last["terms/torque/mean"].mean().tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["noise", "limit"])
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--out", type=Path, default=run.HERE / "results")
    args = parser.parse_args()
    path = args.out / f"{args.study}.jsonl"
    done = {row["case"] for row in run.rows(path)}
    cases = range(args.first, args.first + CASES) if args.study == "noise" else TORQUES
    for case in (case for case in cases if case not in done):
        found = noise(case) if args.study == "noise" else limit(case, args.first)
        run.add(path, {"case": case} | found)


if __name__ == "__main__":
    main()
