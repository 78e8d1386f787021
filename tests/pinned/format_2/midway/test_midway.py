"""Runs that were stored in the middle of gymnasium lives, and of an A2C unroll.

With release b14c78b, `python -m tests.pinned.format_2.midway.test_midway` wrote the files here,
which must not be written again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.lifetimes.families import MLP, OWN, TINY
from tests.pinned.second_format import SMALL, ending, write

FOLDER = Path(__file__).parent
LIVES = {"lifetime.parallel": 3, "lifetime.episodes": 20, "lifetime.width": 2, "log_every": 80}
LIVES |= {"a2c.optimizer": "adam", "a2c.lr": 0.05, "a2c.rollout_steps": 3, "meta.lr": 0.01}
UNROLL = {"algo": "a2c", "a2c.rollout_steps": 5, "meta.unroll": 3, "meta.lr": 0.01}
CASES = {
    "lives": ("lifetime/rooms", TINY | OWN | MLP | LIVES),
    "unroll": (None, SMALL | UNROLL | {"intrinsic.kind": "lirpg", "intrinsic.weight": 0.5}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_run_stored_midway_ends_as_it_did_in_the_release(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(FOLDER.parents[3])
    found = ending(shutil.copytree(FOLDER / name, tmp_path / name))
    assert "not exact" not in capsys.readouterr().err
    for key, values in json.loads((FOLDER / "endings.json").read_text())[name].items():
        np.testing.assert_allclose(found[key], values, 1e-4, 1e-6, err_msg=key)


if __name__ == "__main__":
    write(FOLDER, CASES)
