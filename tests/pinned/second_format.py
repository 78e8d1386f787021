"""Runs with all that format 2 added, stored halfway, and how each ends.

`python -m tests.pinned.second_format` wrote format_2/, which must not be written again.
"""

import json
import shutil
import tempfile
from pathlib import Path

import lirpg
from lirpg.cli import main
from lirpg.config import flatten
from tests.lifetimes.families import TINY
from tests.pinned.cases import BASE, HERE, PENDULUM

FOLDER = HERE / "format_2"
TERMS = {
    "terms.good.learn": "state",
    "terms.bad.learn": True,
    "terms.left.learn": "regression",
    "terms.own.kind": "lirpg",
    "terms.novelty.kind": "rnd",
}
SAC = {"algo": "sac", "sac.hidden": [4], "sac.batch_size": 8, "sac.warmup_steps": 20}
SMALL = flatten(BASE)
CASES = {
    "terms": (None, SMALL | TERMS | {"env.id": "lirpg/AdvisedCartPole-v0"}),
    "sac": (None, SMALL | PENDULUM | SAC | {"intrinsic.kind": "redistribute"}),
    "lifetimes": ("lifetime/rooms", TINY | {"log_every": 80}),
    "population": (None, SMALL | {"env.id": "lirpg/CartPole-v1"}),
}


def ending(folder):
    """The last metrics of each run, once it has been resumed."""
    assert main(["resume", str(folder), "--total_steps=160"]) == 0
    last = lirpg.load_metrics(folder).groupby("seed").last().select_dtypes("number")
    return {name: last[name].tolist() for name in last if not name.startswith("time/")}


def write(home, cases):
    endings = {}
    for name, (preset, keys) in cases.items():
        folder = (home / name).relative_to(Path.cwd())
        keys = keys | {"total_steps": 80, "run_dir": str(folder)}
        flags = [f"--{key}={value}" for key, value in keys.items()]
        flags += ["--seeds=2"] * (name == "population")
        assert main(["train", *filter(None, [preset]), *flags]) == 0
        for path in [*folder.rglob("curve.png"), *folder.rglob(".lock")]:
            path.unlink()
        with tempfile.TemporaryDirectory() as scratch:
            endings[name] = ending(shutil.copytree(folder, Path(scratch, name)))
    (home / "endings.json").write_text(json.dumps(endings) + "\n")


if __name__ == "__main__":
    write(FOLDER, CASES)
