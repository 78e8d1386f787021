"""`--launcher=slurm` on a real one-node Slurm, which the test starts on loopback."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey")
pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, PROGRAMS)) or os.geteuid() != 0,
    reason="needs root, and Debian's slurmctld, slurmd, slurm-client and munge",
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def call(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def cluster(monkeypatch, wait_for):
    home = Path(tempfile.mkdtemp())  # pytest's folders are too deep for a socket
    home.chmod(0o755)
    settings = {
        "ClusterName": "lirpg",
        "SlurmUser": "root",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        # A requeued job is held until its credential has expired, two minutes by default.
        "AuthInfo": f"socket={home}/munge,cred_expire=5",
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
        "SlurmdParameters": "config_overrides",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "StateSaveLocation": home,
        "SlurmdSpoolDir": home,
        "SlurmctldPidFile": home / "controller.pid",
        "SlurmdPidFile": home / "node.pid",
        "NodeName": "localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000",
        "PartitionName": "main Nodes=localhost Default=YES",
    }
    (home / "slurm.conf").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
    call("mungekey", "--create", f"--keyfile={home}/key")
    files = [f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed")]
    daemons = [subprocess.Popen(["munged", "--foreground", "-f", f"--socket={home}/munge", *files])]
    try:
        wait_for((home / "munge").exists, 20)
        daemons.append(subprocess.Popen(["slurmctld", "-D"]))
        daemons.append(subprocess.Popen(["slurmd", "-D", "-N", "localhost"]))
        wait_for(lambda: "idle" in call("sinfo"), 60)
        yield
        call("scancel", f"--user={getpass.getuser()}")
        wait_for(lambda: not call("squeue", "--noheader"), 60)
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()
        shutil.rmtree(home)


def test_requeued_jobs_end_like_one_left_alone(cluster, write_sweep, start, wait_for):
    names = ["preempted", "timed-out", "alone", "broken"]
    file = write_sweep(
        {
            "env.id": {"value": "moody:Moody-v0"},
            "env.kwargs.name": {"values": names},
            "total_steps": {"value": 2048},
            "checkpoint_every": {"value": 0},  # so only the signal can have left one
        }
    )
    out = Path("it's my $HOME; runs")
    arguments = (file, f"--out={out}", "--launcher=slurm", "--mem=2", "--sbatch=comment=a b")
    for marker in ("preempted.slow", "timed-out.slow", "broken.raise"):
        Path(marker).touch()
    first = start(*arguments)
    wait_for(lambda: all(Path(f"{name}.reached").exists() for name in names[:2]))
    jobs = json.loads((out / "slurm" / "jobs.json").read_text())
    folders = dict(zip(names, (out / name for name in jobs), strict=True))
    preempted, timed_out, *_ = jobs.values()
    details = call("scontrol", "show", "job", preempted)
    assert "MinMemoryNode=2G" in details and "Comment=a b" in details and "ArrayTaskId" in details

    # The jobs outlive the command, and the next one watches them instead of submitting again.
    first.send_signal(signal.SIGINT)
    assert "scancel" in first.communicate()[1]
    second = start(*arguments)

    def summary(name):
        return json.loads((folders[name] / "summary.json").read_text())

    call("scontrol", "requeue", preempted)
    call("scancel", "--signal=USR2", timed_out)  # what Slurm sends as the time limit nears
    for name in names[:2]:
        wait_for(lambda name=name: summary(name)["status"] == "interrupted")
        assert 0 < summary(name)["steps"] < 2048
        assert (folders[name] / "checkpoint.pt").exists()
        Path(f"{name}.slow").unlink()

    output, errors = second.communicate(timeout=240)
    assert second.returncode == 1 and "3 of 4 runs finished" in output, errors
    assert "the simulator broke" in errors
    assert list(json.loads((out / "slurm" / "jobs.json").read_text()).values())[:2] == [
        preempted,
        timed_out,
    ]
    expected = (folders["alone"] / "episodes.csv").read_text()
    assert expected.count("\n") > 20
    for name in names[:2]:
        assert (folders[name] / "output.log").read_text().count("lirpg: starting") == 2
        assert (folders[name] / "episodes.csv").read_text() == expected


def test_a_refusal_by_slurm_is_one_message(cluster, write_sweep, sweep):
    file = write_sweep({"seed": {"values": [0, 1]}})
    code, _, errors = sweep(file, "--out=out", "--launcher=slurm", "--partition=nowhere")
    (message,) = [line for line in errors.splitlines() if "error" in line]
    assert code == 2 and "nowhere" in message and "--partition" in message
