"""Random ABC with the paper's networks and sizes, for a part of its 200,000 outer steps.

python experiments/studies/lifetimes/paper.py runs/paper-abc
"""

import json
import sys
from pathlib import Path

import lirpg

OUTER_STEPS, LIVES, RATES = 2000, 640, (0.03, 0.1, 0.3, 1.0)
EXTRINSIC = {"intrinsic.kind": "none", "total_steps": 1}


def trained(folder, keys):
    return lirpg.train(lirpg.load_config("paper/lifetime-abc", keys | {"run_dir": folder})).path


def row(arm, folder, **more):
    returns = lirpg.load(folder).lifetimes(LIVES)
    scores = {"score": returns.mean(), "error": returns.mean(1).std() / LIVES**0.5}
    episodes = {"episodes": returns.mean(0).round(3).tolist()}
    return {"arm": arm} | more | {k: round(float(x), 4) for k, x in scores.items()} | episodes


if __name__ == "__main__":
    root = Path(sys.argv[1])
    learned = trained(root / "learned", {"total_steps": OUTER_STEPS * 64 * 24})
    curve = lirpg.load_metrics(learned)[["step", "final_return"]].round(3).to_numpy().tolist()
    rows = [row("learned", learned, outer_steps=OUTER_STEPS, curve=curve)]
    for rate in RATES:
        folder = trained(root / f"extrinsic-{rate}", EXTRINSIC | {"a2c.lr": rate})
        rows.append(row("extrinsic", folder, rate=rate))
    text = "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in rows)
    Path(__file__).with_name("paper.jsonl").write_text(text)
