"""Random ABC with the paper's networks and sizes, for a part of its 200,000 outer steps.

python experiments/studies/lifetimes/paper.py runs/paper-abc
"""

import json
import sys
from pathlib import Path

import numpy as np

import lirpg
from lirpg.engine.new_lives import lived_out, new_lives
from lirpg.trees import joined, mapped

LIVES, RATES, STEPS_IN_AN_OUTER_STEP = 640, (0.03, 0.1, 0.3, 1.0), 64 * 24
# The outer loss's entropy weight, the outer steps and the seed. The first weight is the paper's.
LEARNED = [(0.01, 20_000, 0), *((0.1, 7000, seed) for seed in range(3))]
FIXED = {"total_steps": 1}  # a reward that learns nothing only needs scoring


def trained(folder, keys):
    return lirpg.train(lirpg.load_config("paper/lifetime-abc", keys | {"run_dir": folder})).path


def lives(agent, batch):
    """Each episode's return and whether it ended at A, and whether A is the life's best object."""
    with new_lives(agent._state, 64, batch) as state:
        a, _, c = state.collector.envs.carry[0][0, :, 3:].numpy().T
        rollouts = [mapped(lambda x: x[0], lived[:2]) for lived, _ in lived_out(state)]
        returns = state.meta.cohort.returns
    steps, left = joined(rollouts)
    planes = steps.next_obs.numpy()  # the agent, the walls, and then each object
    at_a = (planes[..., 0] * planes[..., 2]).any((-2, -1))
    ends = (steps.done & (left > 0)).numpy()
    return returns, at_a.T[ends.T].reshape(returns.shape), a > c


def row(arm, folder, **more):
    agent = lirpg.load(folder)
    batches = (lives(agent, batch) for batch in range(LIVES // 64))
    returns, took_a, a_is_best = map(np.concatenate, zip(*batches, strict=True))
    scores = {"score": returns.mean(), "error": returns.mean(1).std() / LIVES**0.5}
    curves = {"episodes": returns, "a_if_best": took_a[a_is_best], "a_if_not": took_a[~a_is_best]}
    found = {name: round(float(x), 4) for name, x in scores.items()}
    found |= {name: x.mean(0).round(3).tolist() for name, x in curves.items()}
    return {"arm": arm} | more | found


def rows(root):
    for entropy, outer_steps, seed in LEARNED:
        steps = outer_steps * STEPS_IN_AN_OUTER_STEP
        keys = {"lifetime.entropy_coef": entropy, "total_steps": steps, "seed": seed}
        folder = trained(root / f"learned-{entropy}-{seed}", keys)
        curve = lirpg.load_metrics(folder)[["step", "final_return"]].round(3).to_numpy().tolist()
        yield row(
            "learned", folder, entropy=entropy, seed=seed, outer_steps=outer_steps, curve=curve
        )
    yield row("frozen", trained(root / "frozen", FIXED | {"meta.frozen": True}))
    for rate in RATES:
        keys = FIXED | {"intrinsic.kind": "none", "a2c.lr": rate}
        yield row("extrinsic", trained(root / f"extrinsic-{rate}", keys), rate=rate)


if __name__ == "__main__":
    lines = [json.dumps(each, separators=(",", ":")) + "\n" for each in rows(Path(sys.argv[1]))]
    Path(__file__).with_name("paper.jsonl").write_text("".join(lines))
