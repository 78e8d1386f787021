import json
import sys

import pytest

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
