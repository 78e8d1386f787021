"""Does a learned reward teach a new agent? HalfCheetah at delay 20, where living earns nothing.

python experiments/studies/reuse/run.py runs/reuse SEED TEACHER_STEPS
"""

import contextlib
import sys
from pathlib import Path
from typing import Any

import numpy as np

import lirpg


def train(name: str, seed: int, steps: int, **settings: Any) -> None:
    shared = {"env.id": "HalfCheetah-v5", "eval_every": 0, "seed": seed, "total_steps": steps}
    run = lirpg.train(lirpg.load_config("mujoco-intrinsic", shared | settings | {"run_dir": name}))
    print(name, run.summary["final_return"], flush=True)


def explain() -> None:
    """What the teacher's reward makes of five episodes of each of three players."""
    teacher = lirpg.load("teacher")
    for name in ("teacher", "untrained", "on-learned"):
        player = lirpg.load(name)
        episodes = [player.play(seed, deterministic=False) for seed in range(5)]
        reward = np.concatenate([teacher.intrinsic_reward(e.obs, e.action) for e in episodes])
        correlation = np.corrcoef(reward, np.concatenate([e.hidden for e in episodes]))[0, 1]
        print(
            f"on the steps of {name}: mean {reward.mean():.2f}, "
            f"correlation with the hidden reward {correlation:.2f}"
        )


if __name__ == "__main__":
    seed, teacher_steps = map(int, sys.argv[2:])
    folder = Path(sys.argv[1], str(seed))
    folder.mkdir(parents=True)
    # Every seed then has the same `load_from`, so a report puts the seeds in one group.
    with contextlib.chdir(folder):
        # The same seed would give a teacher and its pupil the same first weights.
        train("teacher", seed + 3, teacher_steps)
        train("untrained", seed + 3, 2048, meta={"lr": 1e-30})
        train("on-learned", seed, 300_000, intrinsic={"load_from": "teacher"})
        train("on-untrained", seed, 300_000, intrinsic={"load_from": "untrained"})
        constant = {"kind": "constant", "weight": 1, "extrinsic_weight": 0}
        train("on-constant", seed, 300_000, intrinsic=constant)
        explain()
