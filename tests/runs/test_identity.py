import json
import sys

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec

import lirpg
from lirpg.runs.identity import code_hashes, damage, lender_id
from tests.tools import LIRPG, assert_same_run, edit, tiny


def test_code_is_hashed_without_being_run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "pack").mkdir()
    for name in ("pack/__init__.py", "pack/nets.py", "wraps.py", "data.py"):
        (tmp_path / name).write_text("raise SystemExit\n")
    names = {"env.id": "pack:Task-v0", "network.policy": "pack.nets:Net", "env.wrappers": "wraps:W"}
    config = tiny(names, {"env.kwargs": {"split": "data:train"}})
    before = code_hashes(config)
    assert set(before) == {"pack", "pack.nets", "wraps"} and "pack" not in sys.modules
    (tmp_path / "wraps.py").write_bytes(b"raise SystemExit\r\n")
    (tmp_path / "pack/nets.py").write_text("raise SystemExit(1)\n")
    assert [k for k, v in code_hashes(config).items() if v != before[k]] == ["pack", "pack.nets"]


@pytest.mark.parametrize(
    ("source", "covered"),
    [
        ("import os, numpy, lirpg, missing", set()),
        ("from blocks import layers", {"blocks", "sizes"}),
        ("def build():\n    from kit import parts", {"kit.__init__", "kit.parts", "kit.bolts"}),
        ("import importlib\nimportlib.import_module('sizes')", {"sizes"}),
        ("register('Mine-v0', entry_point='sizes:Env')", {"sizes"}),
        ("if __name__ == '__main__':\n    import blocks", set()),
    ],
)
def test_the_hash_follows_imports_of_the_users_own(tmp_path, monkeypatch, source, covered):
    (tmp_path / "kit").mkdir()
    files = {"top": source, "blocks": "import sizes, top", "sizes": "N = 1"}
    files |= {"kit/__init__": "#", "kit/parts": "from . import bolts", "kit/bolts": "#"}
    for name, text in (files | {"kit/unused": "#"}).items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert set(code_hashes(tiny({"network.policy": "top:Net"}))) == {"top", *covered}


def test_an_environment_that_a_script_registered_is_hashed(monkeypatch):
    monkeypatch.setitem(gym.registry, "Own-v0", EnvSpec("Own-v0", "tests.toys:Env"))
    assert "tests.toys" in code_hashes(tiny({"env.id": "Own-v0"}))
    assert code_hashes(tiny()) == {}


TERM = """import lirpg, {0}
class Bonus(lirpg.Term):
    def forward(self, steps):
        return {0}.SIZE * steps.obs[..., 0]
"""


@pytest.mark.parametrize("term", ["bonus", "key", "kwargs"])
def test_runs_on_either_side_of_an_edit_are_not_pooled(tmp_path, monkeypatch, term):
    (tmp_path / f"{term}_term.py").write_text(TERM.format(f"{term}_size"))
    monkeypatch.syspath_prepend(tmp_path)
    for seed, size in enumerate([1, 1, 2]):
        (tmp_path / f"{term}_size.py").write_text(f"SIZE = {size}")
        keys = {f"terms.{term}.source": f"{term}_term:Bonus"}
        lirpg.train(tiny(keys, seed=seed, total_steps=16, run_dir=tmp_path / f"runs/{seed}"))
    first, second, third = lirpg.load_runs(tmp_path / "runs").method
    assert first == second != third and f"code.{term}_size=" in third


@pytest.mark.parametrize(
    ("schedule", "extended"), [("linear", "PPO (first_planned=16)"), ("constant", "PPO")]
)
def test_an_extended_run_is_pooled_only_if_its_rates_were_the_same(tmp_path, schedule, extended):
    for seed, steps in enumerate([32, 16, 16]):
        keys = {"ppo.lr_schedule": schedule, "seed": seed, "total_steps": steps}
        lirpg.resume(lirpg.train(tiny(keys, run_dir=tmp_path / str(seed))).path, total_steps=32)
    assert list(lirpg.load_runs(tmp_path).method) == ["PPO", extended, extended]


def test_a_borrower_remembers_its_lender_as_it_was(run, tmp_path):
    config = tiny({"intrinsic.load_from": run.path}, run_dir=tmp_path / "b", total_steps=16)
    lent = lirpg.train(config).summary["lender"]
    assert lent and lent == lender_id(config)
    lirpg.resume(run.path, total_steps=112)
    assert lender_id(config) not in (lent, None)
    assert lirpg.resume(tmp_path / "b", total_steps=32).summary["lender"] == lent


def test_every_legs_versions_are_kept(run, monkeypatch):
    monkeypatch.setattr("lirpg.runs.provenance.__version__", "9")
    legs = lirpg.resume(run.path, total_steps=112).summary["legs"]
    assert [(x["step"], x["versions"]["lirpg"]) for x in legs] == [
        (0, lirpg.__version__),
        (96, "9"),
    ]
    assert [leg["total_steps"] for leg in legs] == [96, 112]


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("config.yaml", "seed: 0", "seed: 1", "seed is 1 (it was 0)"),
        ("config.yaml", "total_steps: 96", "total_steps: 960", "total_steps is 960"),
        ("config.yaml", "kwargs: {}", "kwargs: {a: 1}", "env.kwargs.a is 1"),
        ("episodes.csv", "length\n", "length\n1,1.0,1\n", "episodes.csv has"),
        ("episodes.csv", ".0,", ".5,", "final_return"),
        ("metrics.jsonl", '"step": 96', '"step": 95', "metrics.jsonl"),
    ],
)
def test_files_that_disagree_are_damage(run, file, old, new, words):
    assert damage(run) is None
    edit(run.path / file, old, new)
    assert words in damage(run)


def test_bookkeeping_and_keys_added_since_are_no_damage(run):
    summary = run.read_summary()
    del summary["settings"]["network"]["initial_std"]
    run.summary.write_text(json.dumps(summary))
    edit(run.config, "threads: 1", "threads: 2  # mine")
    assert damage(run) is None


def test_a_callback_stops_a_run_that_can_go_on(original, tmp_path):
    def stop(_):
        raise lirpg.Stopped

    run = lirpg.train(tiny(LIRPG, run_dir=tmp_path, total_steps=96), stop)
    assert (run.summary["status"], run.summary["steps"]) == ("stopped", 48)
    assert lirpg.resume(run.path).summary["status"] == "finished"
    assert_same_run(original, run.path)
