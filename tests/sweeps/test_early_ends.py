"""Hyperband, `metric.target`, other metrics, and searches with no `run_cap`."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from lirpg.errors import Stopped
from lirpg.reports.compact import read_compact
from lirpg.sweeps.history import History
from lirpg.sweeps.hyperband import Hyperband, Pruner, name_rivals
from lirpg.sweeps.sweep_file import load_sweep

MOODY = {"env.id": {"value": "moody:Moody-v0"}}
RETURN = {"name": "final_return", "goal": "maximize"}
RATE = {"ppo.lr": {"min": 0.001, "max": 0.01}}


def summaries():
    return [json.loads(path.read_text()) for path in Path("out").glob("*/summary.json")]


@pytest.mark.parametrize(
    ("rule", "brackets"),
    [
        ({"min_iter": 3}, (3, 9, 27, 81)),
        ({"min_iter": 3, "eta": 2, "s": 3}, (3, 6, 12, 24)),
        ({"min_iter": 2, "eta": 1.5}, (2, 3, 4, 6)),
        ({"max_iter": 27, "s": 2}, (3, 9)),
        ({"max_iter": "1e2", "s": 9, "eta": 10}, (1, 10)),
        ({"min_iter": 2, "max_iter": 10}, (2, 6)),
    ],
)
def test_brackets(write_sweep, rule, brackets):
    file = write_sweep(RATE, "random", metric=RETURN, early_terminate={"type": "hyperband"} | rule)
    assert load_sweep(file).hyperband.brackets[:4] == brackets


def log(name, *values):
    Path(name).mkdir(exist_ok=True)
    rows = [json.dumps({"step": step, "m": value}) + "\n" for step, value in enumerate(values, 1)]
    Path(name, "metrics.jsonl").write_text("".join(rows) + '{"step": 9, "m": 1')  # half written


def stops(pruner, step, value):
    try:
        pruner({"step": step, "m": value})
    except Stopped:
        return True
    return False


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("own", "strict", "stopped"),
    [
        ([0], False, False),  # before the bracket
        ([0, 5.5], False, False),  # fourth of nine
        ([0, 4.5], False, True),  # fifth
        ([9, 4.5], False, True),  # a lucky start counts for nothing
        ([0, 4.5, 9], False, False),  # it has improved since
        ([0, 4.5, 9], True, True),
        ([0, 0, 0, 0], False, False),  # its last step
    ],
)
def test_the_best_third_goes_on(sign, own, strict, stopped):
    for rival in range(1, 9):
        log(f"r{rival}", 0, sign * rival, sign * 100)
    log("stranger", 0, sign * 100)
    log("own", *(sign * value for value in own[:-1]))  # as after a resume
    name_rivals(Path(), ["own", "unborn", *(f"r{rival}" for rival in range(1, 9))])
    pruner = Pruner(Hyperband("m", sign > 0, (2, 6), 3, strict), Path("own"), total_steps=4)
    assert stops(pruner, len(own), sign * own[-1]) == stopped


@pytest.mark.parametrize(
    ("eta", "runs", "kept"), [(3, 1, 1), (3, 2, 1), (3, 3, 2), (3, 9, 4), (2, 2, 2), (2, 7, 4)]
)
def test_as_many_go_on_as_under_wandb(eta, runs, kept):
    names = [str(score) for score in range(runs)]
    name_rivals(Path(), names)
    for name in names:
        log(name, int(name))
    rule = Hyperband("m", True, (1, 9), eta, False)
    going = [name for name in names if not stops(Pruner(rule, Path(name), 99), 2, int(name))]
    assert going == names[-kept:]


def test_the_first_run_at_a_bracket_is_judged_when_a_rival_arrives():
    name_rivals(Path(), ["own", "equal", "better", "best"])
    pruner = Pruner(Hyperband("m", True, (1, 9), 3, False), Path("own"), total_steps=99)
    assert not stops(pruner, 1, 5)
    log("equal", 5)
    assert not stops(pruner, 2, 5)
    log("better", 6)
    assert not stops(pruner, 3, 5)  # the second of three sets the bar
    log("best", 7)
    assert stops(pruner, 4, 5)


def test_a_log_that_a_resume_rewrites_loses_no_value():
    history = History(Path("run"), "m")
    log("run", 1, 2.00000001)
    history.values()
    log("run", 1, 2, 3, 4)
    assert history.values() == [1, 2, 3, 4]


def test_hyperband_stops_a_poor_run_which_stays_stopped(write_sweep, sweep):
    kwargs = {"values": [{"name": "poor", "pay": 0.01}, {"name": "good"}]}
    file = write_sweep(
        MOODY | {"env.kwargs": kwargs, "total_steps": {"value": 1024}},
        metric=RETURN,
        early_terminate={"type": "hyperband", "min_iter": 2},
    )
    Path("poor.slow").touch()  # so that it cannot finish before its rival starts
    arguments = file, "--out=out", "--workers=2", "--export=kept.jsonl"
    code, output, errors = sweep(*arguments)
    assert code == 0 and "1 of 2 runs finished, and 1 stopped early" in output, errors
    assert "stopped env.kwargs={'name': 'poor'" in errors and "FAILED" not in errors
    kept = {r.config["env"]["kwargs"]["name"]: r for r in read_compact(Path("kept.jsonl"))}
    assert (kept["good"].status, kept["poor"].status) == ("finished", "stopped")
    assert kept["poor"].steps < 1024

    before = summaries()
    assert sweep(file, "--out=out")[:2] == (0, output.replace("kept.jsonl", "out"))
    assert summaries() == before
    shutil.rmtree("out")
    listed = sweep(*arguments, "--dry-run")[1].splitlines()
    assert [line.split()[0] for line in listed[:2]] == ["stopped", "finished"]


def test_a_bracket_that_no_run_reaches_is_named(write_sweep, sweep):
    file = write_sweep(RATE, "random", metric=RETURN, early_terminate={"min_iter": 100})
    assert "will stop nothing" in sweep(file, "--dry-run")[2]


@pytest.mark.parametrize(
    ("goal", "target", "pays"), [("maximize", 200, [1, 100, 2]), ("minimize", 1, [1, 0.001, 2])]
)
def test_a_target_ends_the_sweep(write_sweep, sweep, goal, target, pays):
    metric = {"name": "final_return", "goal": goal, "target": target}
    file = write_sweep(MOODY | {"env.kwargs.pay": {"values": pays}}, metric=metric)
    for _ in range(2):
        code, output, _ = sweep(file, "--out=out")
        assert code == 0 and f"target of {target} at env.kwargs.pay={pays[1]}" in output
        assert len(summaries()) == 2


def test_any_logged_metric_can_be_the_objective(write_sweep, sweep):
    metric = {"name": "episode_length", "goal": "minimize"}
    file = write_sweep(
        MOODY | {"seed": {"min": 0, "max": 99}, "env.kwargs.pay": {"value": -2}},
        "bayes",
        metric=metric,
    )
    code, output, _ = sweep(file, "--out=out", "--count=2")
    shortest = min(summary["final_return"] / -2 for summary in summaries())
    assert code == 0 and f"Best episode_length: {shortest:.1f}" in output


def test_an_export_alone_remembers_that_the_target_was_met(write_sweep, sweep):
    file = write_sweep(RATE, "random", metric={"name": "episodes", "goal": "maximize", "target": 2})
    first = sweep(file, "--out=out", "--export=kept.jsonl", "--count=3")[:2]
    shutil.rmtree("out")
    assert "met its target" in first[1]
    assert sweep(file, "--out=out", "--export=kept.jsonl", "--count=3")[:2] == first
    assert not summaries()


def test_a_metric_that_no_run_logs_ends_the_search(write_sweep, sweep):
    file = write_sweep(RATE, "bayes", metric={"name": "time/wall_second", "goal": "minimize"})
    code, _, errors = sweep(file, "--out=out")
    assert code == 1 and "Did you mean time/wall_seconds?" in errors and len(summaries()) == 3


def test_a_search_with_no_cap_runs_until_it_is_stopped(write_sweep, start, sweep, wait_for):
    file = write_sweep(RATE, "random")
    process = start(file, "--out=out")
    wait_for(lambda: len(summaries()) > 2)
    process.send_signal(signal.SIGINT)
    assert "Best final_return" in process.communicate()[0]
    assert process.returncode == -signal.SIGINT
    assert sweep(file, "--out=out", "--dry-run")[1].count("finished") >= 2
    assert "2 already finished" in sweep(file, "--out=out", "--count=2")[2]


def test_a_search_with_no_cap_does_not_fail_for_ever(write_sweep, sweep):
    Path("calm.raise").touch()
    code, _, errors = sweep(write_sweep(MOODY | RATE, "random"), "--out=out")
    assert code == 1 and "first 5 runs all failed" in errors
