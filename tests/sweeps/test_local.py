"""`lirpg sweep` on this machine, with real training."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from lirpg.runs.folder import RunFolder
from lirpg.sweeps.driver import claim


def moody(*names):
    return {"env.id": {"value": "moody:Moody-v0"}, "env.kwargs.name": {"values": list(names)}}


def runs(out="out"):
    """Each run's folder, by the name of its environment."""
    folders = [path.parent for path in Path(out).glob("*/config.yaml")]
    return {RunFolder(folder).read_config().env.kwargs["name"]: folder for folder in folders}


def status(folder):
    return json.loads((folder / "summary.json").read_text())["status"]


def touched(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_a_sweep_killed_half_way_completes_and_repeats_nothing(write_sweep, start, sweep, wait_for):
    file = write_sweep(moody("a", "b", "c"))
    Path("b.slow").touch()
    first = start(file, "--out=out")
    wait_for(Path("b.reached").exists)
    os.killpg(first.pid, signal.SIGKILL)
    first.communicate()
    assert Path("b.reached").read_text() == "1"  # threads
    assert {name: status(run) for name, run in runs().items()} == {"a": "finished", "b": "running"}
    before = touched(runs()["a"])

    Path("b.slow").unlink()
    Path("b.reached").unlink()
    code, output, errors = sweep(file, "--out=out", "--workers=2")
    assert code == 0, errors
    assert "1 already finished" in errors and "3 of 3 runs finished" in output
    assert touched(runs()["a"]) == before
    assert not Path("b.reached").exists()  # it took fewer than 150 more steps, so it resumed
    assert len({(run / "episodes.csv").read_text() for run in runs().values()}) == 1


def test_failures_stop_no_other_run_and_are_retried(write_sweep, sweep):
    file = write_sweep(moody("raises", "dies", "[bold]fine"))
    Path("raises.raise").touch()
    Path("dies.die").touch()
    code, output, errors = sweep(file, "--out=out")
    assert code == 1
    assert "1 of 3 runs finished" in output
    raised, died, fine = errors.splitlines()[-3:]
    assert "FAILED env.kwargs.name=raises" in raised and "the simulator broke" in raised
    assert "FAILED env.kwargs.name=dies" in died and "signal 9" in died
    assert "name=[bold]fine: final_return" in fine
    assert "moody.py" in (runs()["raises"] / "output.log").read_text()  # the traceback

    Path("raises.raise").unlink()
    Path("dies.die").unlink()
    assert sweep(file, "--out=out", "--workers=2")[0] == 0
    assert {status(run) for run in runs().values()} == {"finished"}


def hang_up(group, number):
    """The shell and the system each send one."""
    os.killpg(group, number)
    time.sleep(0.2)
    os.killpg(group, number)


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.kill, 9),
        (hang_up, signal.SIGHUP),
    ],
    ids=["ctrl-c", "terminated", "orphaned", "hung-up"],
)
def test_workers_checkpoint_when_the_sweep_is_stopped(write_sweep, start, wait_for, send, number):
    file = write_sweep(moody("a", "b", "c") | {"total_steps": {"value": 100_000}})
    for name in "ab":
        Path(f"{name}.slow").touch()
    sweep = start(file, "--out=out", "--workers=2")
    wait_for(lambda: Path("a.reached").exists() and Path("b.reached").exists())  # side by side
    sweep.stdout.close()  # as when `tee` goes first
    sweep.stderr.close()
    send(sweep.pid, number)
    assert sweep.wait(60) == -number
    wait_for(lambda: all(status(run) != "running" for run in runs().values()), 30)
    assert {name: status(run) for name, run in runs().items()} == dict.fromkeys("ab", "interrupted")


def test_a_sweep_whose_reader_has_gone_runs_to_its_end(write_sweep, start):
    sweep = start(write_sweep(moody("a", "b")), "--out=out", "--export=kept.jsonl")
    sweep.stdout.close()
    sweep.stderr.close()
    sweep.wait(120)
    assert {name: status(run) for name, run in runs().items()} == dict.fromkeys("ab", "finished")
    assert len(Path("kept.jsonl").read_text().splitlines()) == 2


def test_workers_leave_no_temporary_files(write_sweep, sweep):
    for name in ("ends.litter", "dies.litter", "dies.die"):
        Path(name).touch()
    sweep(write_sweep(moody("ends", "dies")), "--out=out")
    left = [Path(note.read_text()) for note in Path().glob("*.litter")]
    assert [(path.is_absolute(), path.exists()) for path in left] == [(True, False)] * 2


def test_a_second_sweep_cannot_share_the_folder(write_sweep, sweep):
    with claim(Path("out")):
        code, _, errors = sweep(write_sweep(moody("a")), "--out=out")
    assert code == 2 and "a sweep is running" in errors and not runs()


def test_a_bad_last_point_keeps_the_first_from_starting(write_sweep, sweep):
    file = write_sweep({"env.id": {"values": ["CartPole-v1", "Nowhere-v0"]}})
    code, _, errors = sweep(file, "--out=out")
    assert code == 2 and "at env.id=Nowhere-v0" in errors and not Path("out").exists()


def test_a_bayesian_search_reports_its_best_run(write_sweep, sweep):
    parameters = {"ppo.lr": {"min": 0.001, "max": 0.1}, "seed": {"values": [1, 2, 3]}}
    file = write_sweep(parameters, "bayes", run_cap=3)
    _, output, errors = sweep(file, "--out=out", "--workers=2")
    summaries = [json.loads(path.read_text()) for path in Path("out").glob("*/summary.json")]
    assert len(summaries) == 3, errors
    assert f"Best final_return: {max(s['final_return'] for s in summaries):.1f}" in output
    assert sweep(file, "--out=out", "--dry-run")[1].count("finished") == 3


def test_spawned_workers_find_the_users_code_and_get_wandb_runs_of_their_own(
    write_sweep, sweep, monkeypatch
):
    monkeypatch.setattr("multiprocessing.get_all_start_methods", lambda: ["spawn"])
    monkeypatch.setenv("WANDB_RUN_ID", "outer")
    file = write_sweep(moody("a") | {"seed": {"values": [0, 1]}})
    code, output, errors = sweep(file, "--out=out", "--together=2", "--wandb.mode=offline")
    assert code == 0 and "2 of 2 runs finished" in output, errors
    summaries = (json.loads(path.read_text()) for path in Path("out").glob("*/summary.json"))
    assert len({summary["wandb"]["id"] for summary in summaries} - {"outer"}) == 2
