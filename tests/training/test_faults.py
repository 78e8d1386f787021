import errno
import os
import resource
import signal
import sys

import pytest
import torch

import lirpg
from lirpg.cli import main
from lirpg.runs import checkpoint
from lirpg.runs.folder import RunFolder
from tests.tools import LIRPG, assert_same_run, flags, tiny

OFTEN = {"checkpoint_every": 32}


def status(path):
    return RunFolder(path).read_summary()["status"]


@pytest.mark.parametrize(
    ("fault", "subprocess", "words"),
    [
        ("raise", False, "ZeroDivisionError: the simulator broke"),
        ("raise", True, "ZeroDivisionError: the simulator broke"),
        ("die", True, "subprocess of tests.toys:Faulty died"),
        ("obs", False, "observation with a NaN"),
        ("reward", False, "a reward of inf"),
        ("huge", False, "diverged"),
    ],
)
def test_a_fault_gives_one_message_and_keeps_the_checkpoint(
    fault, subprocess, words, tmp_path, capfd
):
    cured, run = tmp_path / "cured", tmp_path / "run"
    settings = {"env.factory": "tests.toys:Faulty", "env.subprocess": subprocess}
    settings |= {"env.kwargs": {"fault": fault, "after": 45, "cured": str(cured)}}
    settings |= OFTEN | {"env.normalize_reward": False}
    assert main(["train", *flags(settings, {"run_dir": run})]) == 1
    _, message = capfd.readouterr().err.strip().splitlines()
    assert words in message and "step 64 is kept" in message
    assert status(run) == "failed"
    cured.touch()
    lirpg.resume(run)
    assert_same_run(run, lirpg.train(tiny(settings, run_dir=tmp_path / "healthy")).path)


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))

    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        with pytest.raises(lirpg.RunError, match=r"cannot write to .* step 32 is kept"):
            lirpg.train(tiny(OFTEN, run_dir=tmp_path / "a"), fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert status(tmp_path / "a") == "failed"
    assert not list((tmp_path / "a").glob("*partial"))
    lirpg.resume(tmp_path / "a")
    assert_same_run(tmp_path / "a", lirpg.train(tiny(OFTEN, run_dir=tmp_path / "b")).path)


def test_the_status_is_true_when_no_new_file_can_be_made(tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(lirpg.RunError, match="No space left"):
        lirpg.train(
            tiny(OFTEN, run_dir=tmp_path), lambda _: monkeypatch.setattr(os, "replace", no_space)
        )
    assert status(tmp_path) == "failed"


@pytest.mark.parametrize("damage", ["truncate", "flip"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(damage, tmp_path, capsys):
    whole = lirpg.train(tiny(OFTEN, run_dir=tmp_path / "a")).path
    run = lirpg.train(tiny(OFTEN, run_dir=tmp_path / "b")).path
    data = bytearray((run / "checkpoint.pt").read_bytes())
    weights = checkpoint.read(run / "checkpoint.pt")["learner"]["models"]["agent"]["weights"]
    data[data.index(weights["policy.0.weight"].numpy().tobytes())] ^= 1
    (run / "checkpoint.pt").write_bytes(data[:2000] if damage == "truncate" else data)
    with pytest.raises(lirpg.UsageError, match="cut short or damaged"):
        lirpg.load(run)
    lirpg.resume(run)
    assert "going on from checkpoint.previous.pt" in capsys.readouterr().err
    assert_same_run(whole, run)


def test_with_no_good_checkpoint_nothing_is_changed(tmp_path):
    run = lirpg.train(tiny(run_dir=tmp_path)).path
    (run / "checkpoint.pt").write_bytes(b"PK")
    episodes = (run / "episodes.csv").read_text()
    with pytest.raises(lirpg.UsageError, match="no good one before it"):
        lirpg.resume(run, total_steps=320)
    assert (run / "episodes.csv").read_text() == episodes


def test_wandb_failing_does_not_stop_training(tmp_path, monkeypatch, capsys):
    class Broken:
        def define_metric(self, *_, **__):
            pass

        def log(self, _):
            raise ConnectionError("no route")

    monkeypatch.setattr("wandb.init", lambda **_: Broken())
    run = lirpg.train(tiny({"wandb.mode": "offline"}, run_dir=tmp_path))
    assert run.summary["status"] == "finished"
    assert capsys.readouterr().err.count("wandb failed (ConnectionError: no route)") == 1


def test_a_callbacks_own_exception_reaches_its_owner(tmp_path):
    def stop(_):
        raise LookupError

    with pytest.raises(LookupError):
        lirpg.train(tiny(run_dir=tmp_path), stop)
    assert status(tmp_path) == "failed"


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_opening_a_run_unpickles_nothing(tmp_path):
    run = lirpg.train(tiny(run_dir=tmp_path / "run", total_steps=16)).path
    assert torch.load(run / "checkpoint.pt", weights_only=True)["format_version"] == 3
    torch.save({"format_version": 1, "x": Marker(str(tmp_path / "ran"))}, run / "checkpoint.pt")
    with pytest.raises(lirpg.UsageError, match="Python objects"):
        lirpg.load(run)
    assert not (tmp_path / "ran").exists()
    torch.save({"format_version": 99}, run / "checkpoint.pt")
    with pytest.raises(lirpg.UsageError, match="Upgrade lirpg"):
        lirpg.load(run)


@pytest.mark.parametrize("opening", [lirpg.load, lambda run: lirpg.resume(run, total_steps=32)])
def test_opening_a_run_imports_nothing_from_it(opening, tmp_path, monkeypatch):
    run = lirpg.train(tiny(LIRPG, run_dir=tmp_path, total_steps=16)).path
    (run / "planted.py").write_text("class Net: pass")
    RunFolder(run).write_config(tiny(LIRPG, {"intrinsic.network": "planted:Net"}, total_steps=16))
    monkeypatch.syspath_prepend(run)
    with pytest.raises(lirpg.UsageError, match="inside the run folder"):
        opening(run)
    assert "planted" not in sys.modules
