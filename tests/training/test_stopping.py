"""No signal to stop, and no failure of the output, loses work."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

import lirpg
from lirpg.cli import main
from lirpg.runs import checkpoint
from lirpg.runs.folder import RunFolder
from tests.tools import flags, tiny
from tests.training.unruly import unruly


def state(path):
    folder = RunFolder(path)
    return folder.read_summary()["status"], checkpoint.load(folder)["learner"]["steps"]


@contextmanager
def handled(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


@contextmanager
def command(path, *settings, **options):
    words = flags({"total_steps": 10**9, "run_dir": path, "env.subprocess": True}, *settings)
    line = [sys.executable, "-m", "lirpg", "train", *words]
    with subprocess.Popen(line, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("name", ["SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGINT"])
def test_a_signal_saves_even_if_a_launcher_repeats_it(name, tmp_path, monkeypatch):
    monkeypatch.setattr("lirpg.training.signals._ECHO_SECONDS", 60)
    number = signal.Signals[name]
    with handled(number, signal.SIG_DFL), pytest.raises(lirpg.Interrupted, match=name):
        lirpg.train(tiny(run_dir=tmp_path), lambda _: [signal.raise_signal(number) for _ in "12"])
    assert state(tmp_path) == ("interrupted", 48)


@pytest.mark.parametrize(
    ("number", "handler"), [(signal.SIGHUP, signal.SIG_IGN), (signal.SIGUSR2, lambda *_: None)]
)
def test_nohup_and_a_launchers_own_handler_are_respected(number, handler, tmp_path):
    with handled(number, handler):
        lirpg.train(tiny(run_dir=tmp_path, total_steps=64), lambda _: signal.raise_signal(number))
    assert state(tmp_path) == ("finished", 64)


@pytest.mark.parametrize("error", [SystemExit, LookupError, KeyboardInterrupt])
def test_what_a_callback_raises_waits_for_a_checkpoint(error, tmp_path):
    def stop(_):
        raise error

    with pytest.raises(error):
        lirpg.train(tiny(run_dir=tmp_path), stop)
    assert state(tmp_path)[1] == 48


@pytest.mark.parametrize("way", ["pipe", "full", "closed", "absent"])
def test_a_run_finishes_when_nothing_can_be_printed(way, tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full, monkeypatch.context() as patch:
        if way == "closed":
            pipe.close()
        stream = {"pipe": pipe, "full": full, "closed": pipe, "absent": None}[way]
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        assert main(["train", *flags(unruly(way="chatty"), {"run_dir": tmp_path})]) == 0
    assert state(tmp_path) == ("finished", 160)


def test_a_terminal_that_vanishes_leaves_a_saved_run(tmp_path):
    ours, theirs = pty.openpty()
    with command(tmp_path, unruly(way="chatty"), stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        seen = b""
        while b"steps/s" not in seen:
            seen += os.read(ours, 4096)
        os.close(ours)
        os.killpg(process.pid, signal.SIGHUP)
        assert process.wait(60) == -signal.SIGHUP
    status, steps = state(tmp_path)
    assert status == "interrupted" and steps == RunFolder(tmp_path).read_summary()["steps"] > 0


def test_a_second_ctrl_c_ends_an_environment_that_hangs(tmp_path):
    with command(tmp_path, unruly(way="hang"), stderr=subprocess.PIPE) as process:
        while b"hanging" not in (line := process.stderr.readline()):
            assert line
        os.killpg(process.pid, signal.SIGINT)
        time.sleep(0.5)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)


def test_a_platform_with_only_the_signals_of_windows_can_train(tmp_path):
    code = """if True:
        import signal, sys
        for name in "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU":
            delattr(signal, name)
            del signal.Signals._member_map_[name]
        import lirpg.sweeps.driver, lirpg.sweeps.local
        from lirpg.cli import main
        sys.exit(main())"""
    words = flags({"run_dir": tmp_path, "total_steps": 16, "seeds": 2})
    subprocess.run([sys.executable, "-c", code, "train", *words], check=True)
    assert state(tmp_path / "seed-1") == ("finished", 16)
