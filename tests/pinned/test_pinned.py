import json
import shutil

import numpy as np
import pytest

import lirpg
from tests.pinned import second_format, third_format
from tests.pinned.cases import CASES, HERE, STORED, outcome, train

PINNED = json.loads((HERE / "runs.json").read_text())


@pytest.fixture(autouse=True)
def at_the_root(monkeypatch):
    monkeypatch.chdir(HERE.parents[1])


def assert_pinned(name, folder):
    found = outcome(folder)
    for key, expected in PINNED[name].items():
        size = np.abs(expected).max()
        np.testing.assert_allclose(found[key], expected, 0, 2e-4 * size + 1e-6, err_msg=key)


@pytest.mark.parametrize("name", CASES)
def test_a_run_of_the_first_release_is_reproduced(name, tmp_path):
    assert_pinned(name, train(name, tmp_path))


@pytest.mark.parametrize("name", STORED)
def test_a_run_stored_halfway_in_format_1_ends_as_it_would_have(name, tmp_path):
    folder = shutil.copytree(HERE / "format_1" / name, tmp_path / name)
    assert len(lirpg.load(folder).reward_history()) == 1
    assert_pinned(name, lirpg.resume(folder, total_steps=160).path)


def test_weights_that_were_learned_in_format_2_go_on_from_where_they_were(tmp_path):
    """They were moved by another rule, so only their start can be the same."""
    folder = shutil.copytree(second_format.FOLDER / "terms", tmp_path / "terms")
    stored = json.loads((folder / "summary.json").read_text())["weights"]
    assert {name: lirpg.load(folder).weights[name] for name in stored} == stored
    ended = lirpg.resume(folder, total_steps=160).summary
    assert ended["steps"] == 160 and ended["weights"]["bad"] == stored["bad"] != 1


def test_a_report_keeps_the_two_rules_for_learned_weights_apart(tmp_path):
    old = shutil.copytree(second_format.FOLDER / "terms", tmp_path / "old")
    lirpg.train(lirpg.load_config(old / "config.yaml", {"seed": 1, "run_dir": tmp_path / "new"}))
    assert [name[-14:] for name in lirpg.load_runs(tmp_path).method.sort_values()] == [
        "weight_rule=1)",
        "weight_rule=2)",
    ]


LATER = [f"format_2/{name}" for name in second_format.CASES if name != "terms"]
LATER += [f"format_3/{name}" for name in third_format.CASES]


@pytest.mark.parametrize("name", LATER)
def test_a_run_stored_halfway_in_a_later_format_ends_as_it_would_have(name, tmp_path):
    stored = HERE / name
    expected = json.loads((stored.parent / "endings.json").read_text())[stored.name]
    found = second_format.ending(shutil.copytree(stored, tmp_path / name))
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, 1e-3, 1e-4, err_msg=key)
