"""A folder's files stay true to each other, and nothing in it is lost."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch

import lirpg
from lirpg.cli import main
from lirpg.runs.folder import RunFolder
from tests.tools import LIRPG, assert_same_run, edit, tiny

OPENINGS = {
    "load": lirpg.load,
    "resume": lirpg.resume,
    "extend": lambda path: lirpg.resume(path, total_steps=112),
    "borrow": lambda path: lirpg.train(tiny({"intrinsic.load_from": path}, run_dir=path / "b")),
}


def assert_refused(opening, path, words):
    def contents():
        return {file: file.is_file() and file.read_bytes() for file in path.rglob("*")}

    before = contents()
    with pytest.raises(lirpg.UsageError, match=words):
        opening(path)
    assert contents() == before


@pytest.mark.parametrize("opening", OPENINGS.values(), ids=OPENINGS)
@pytest.mark.parametrize(
    ("key", "old", "new"),
    [("kind", "lirpg", "none"), ("activation", "tanh", "relu"), ("reward_delay", 1, 9)],
)
def test_an_edited_setting_is_refused_by_name(run, opening, key, old, new):
    edit(run.config, f"{key}: {old}", f"{key}: {new}")
    run.summary.unlink()
    assert_refused(opening, run.path, f'{key} is "?{new}')


def test_an_older_run_is_checked_as_far_as_it_can_be(tmp_path):
    run = RunFolder(
        shutil.copytree(Path(__file__).parents[1] / "agent/format_1/ppo-lirpg", tmp_path / "a")
    )
    edit(run.config, "activation: tanh", "activation: relu")
    assert_refused(lirpg.load, run.path, "network.activation")
    edit(run.config, "activation: relu", "activation: tanh")
    versions = run.read_summary()["versions"]
    first, second = lirpg.resume(run.path, total_steps=64).summary["legs"]
    assert (first["versions"], second["step"]) == (versions, 32)


def test_a_resume_keeps_the_users_comments_and_bookkeeping(run):
    edit(run.config, "eval_episodes: 1", "eval_episodes: 2  # mine")
    run.summary.unlink()
    assert len(lirpg.resume(run.path).summary["legs"]) == 2
    assert "# mine" in run.config.read_text()


def test_changed_code_is_named_and_code_from_a_script_may_move(tmp_path, monkeypatch, capsys):
    code = "import gymnasium\ndef make():\n    return gymnasium.make('CartPole-v1')\n"
    (tmp_path / "moved_task.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    make = lambda: __import__("gymnasium").make("CartPole-v1")  # noqa: E731
    config = tiny({"env.factory": make}, run_dir=tmp_path / "a", total_steps=16)
    run = RunFolder(lirpg.train(config).path)
    run.write_config(tiny({"env.factory": "moved_task:make"}, total_steps=16))
    lirpg.resume(run.path, total_steps=32)
    assert "has changed" not in capsys.readouterr().err
    (tmp_path / "moved_task.py").write_text(code + "LIMIT = 1\n")
    *_, before, after = lirpg.resume(run.path, total_steps=48).summary["legs"]
    assert "code of moved_task has changed" in capsys.readouterr().err
    assert before["code"]["moved_task"] != after["code"]["moved_task"]


def test_an_earlier_checkpoint_does_not_pass_for_the_last(run):
    early = run.checkpoint.read_bytes()
    lirpg.resume(run.path, total_steps=112)
    run.checkpoint.write_bytes(early)
    assert_refused(lirpg.load, run.path, "from step 96")


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda run: run.metrics.unlink(), "shorter"),
        (lambda run: edit(run.episodes, ".0,", ".5,"), "not as it was"),
    ],
)
def test_a_refusal_changes_nothing(run, harm, words):
    shutil.copy(run.checkpoint, run.previous)
    run.checkpoint.write_bytes(b"PK")
    harm(run)
    assert_refused(OPENINGS["extend"], run.path, words)


@pytest.mark.parametrize("other", ["notes.txt", "summary.json", "checkpoint.pt"])
def test_someone_elses_folder_is_not_resumed(other, tmp_path):
    for name, text in {"config.yaml": "seed: 1", "metrics.jsonl": "mine", other: "{}"}.items():
        (tmp_path / name).write_text(text)
    if other == "checkpoint.pt":
        torch.save({}, tmp_path / other)
    assert_refused(lirpg.resume, tmp_path, "not a run folder|not written by lirpg")


@pytest.mark.parametrize("name", ["curve.png", "rewards/100.pt", "checkpoint.previous.pt"])
def test_training_overwrites_no_file_of_the_users(name, tmp_path):
    (tmp_path / "rewards").mkdir()
    (tmp_path / name).write_text("mine")
    assert_refused(lambda path: lirpg.train(tiny(run_dir=path)), tmp_path, "would overwrite")


def test_a_run_copied_without_its_checkpoints_keeps_its_logs(run, original):
    for number in (1, 2):
        run.checkpoint.unlink()
        run.summary.write_text(json.dumps(run.read_summary() | {"status": "interrupted"}))
        logs = run.episodes.read_text(), run.metrics.read_text()
        lirpg.resume(run.path)
        names = f"episodes.old-{number}.csv", f"metrics.old-{number}.jsonl"
        assert tuple((run.path / name).read_text() for name in names) == logs
    assert_same_run(original, run.path)


@pytest.mark.parametrize("removed", [False, True])
def test_a_run_never_writes_to_the_new_owner_of_its_name(removed, original, tmp_path):
    first, moved = tmp_path / "r", tmp_path / "r_old"

    def replace(row):
        if row["step"] == 48:
            shutil.rmtree(first) if removed else first.rename(moved)
            first.mkdir()

    config = tiny(LIRPG, run_dir=first, total_steps=96)
    if removed:
        with pytest.raises(lirpg.RunError, match="was removed"):
            lirpg.train(config, replace)
    else:
        assert lirpg.train(config, replace).path == moved
        assert_same_run(original, moved)
    assert not list(first.iterdir())


@pytest.mark.parametrize("command", ["resume", "eval", "train --run_dir"])
def test_a_name_that_the_file_system_refuses_is_one_line(command, capsys):
    assert main([*command.split(), "x" * 300]) == 2
    assert capsys.readouterr().err.endswith("(File name too long).\n")


@pytest.mark.parametrize(
    "name", [".", "checkpoint.pt", "config.yaml", "summary.json", "episodes.csv"]
)
def test_an_unreadable_file_is_not_called_damaged(run, name):
    (run.path / name).chmod(0)
    if os.access(run.path / name, os.R_OK):
        pytest.skip("root may read anything")
    try:
        with pytest.raises(lirpg.UsageError, match="Permission denied") as refusal:
            lirpg.resume(run.path, total_steps=112)
    finally:
        (run.path / name).chmod(0o700)
    assert "elete" not in str(refusal.value)
