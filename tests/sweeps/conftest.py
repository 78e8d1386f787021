import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lirpg.cli import main
from lirpg.config import dump_yaml
from lirpg.sweeps.worker import ONE_THREAD

# A run that takes a fraction of a second.
TINY = """
algo: ppo
total_steps: 256
log_every: 64
checkpoint_every: 128
eval_every: 0
compile: false
ppo: {rollout_steps: 64, minibatch_size: 64, epochs: 1}
network.hidden: [8]
"""
COMMAND = ["${env}", "${interpreter}", "-m", "lirpg", "train", "tiny.yaml", "${args}"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A user's folder, with a tiny config and an environment of their own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # the command adds the current folder
    for name in ("WANDB_MODE", *ONE_THREAD):
        monkeypatch.setenv(name, "")  # so that whatever the command sets is undone
        monkeypatch.delenv(name)
    (tmp_path / "tiny.yaml").write_text(TINY)
    (tmp_path / "moody.py").write_text(Path(__file__).with_name("moody.py").read_text())
    return tmp_path


@pytest.fixture
def write_sweep(project):
    def write(parameters, method="grid", **more):
        data = {"method": method, "command": COMMAND, "parameters": parameters, **more}
        if method == "bayes":
            data.setdefault("metric", {"name": "final_return", "goal": "maximize"})
        (project / "sweep.yaml").write_text(dump_yaml(data), encoding="utf-8")
        return "sweep.yaml"

    return write


@pytest.fixture
def sweep(capsys):
    """Run `lirpg sweep` in this process, where every call shares one import of torch."""

    def run(*arguments):
        return main(["sweep", *arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def start():
    """Start `lirpg sweep` as a user would, in a process group of its own."""
    processes = []

    def launch(*arguments):
        command = [sys.executable, "-m", "lirpg", "sweep", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, text=True, start_new_session=True, **pipes))
        return processes[-1]

    yield launch
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, 9)
            process.wait()


@pytest.fixture
def wait_for():
    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.05)
        return result

    return wait
