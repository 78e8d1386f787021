"""`lirpg sweep --export`: a file of results stands in for lost run folders."""

import json
import shutil
from pathlib import Path

import pytest

from lirpg.reports.compact import read_compact

KEPT = Path("results/kept.jsonl")
EXPORT = f"--export={KEPT}"


def folders():
    return sorted(path.parent.name for path in Path("out").glob("*/summary.json"))


def test_only_the_runs_that_the_file_lacks_are_made(write_sweep, sweep):
    file = write_sweep({"seed": {"values": [0, 1]}})
    assert sweep(file, "--out=out", "--seed=0")[0] == 0
    assert sweep(file, "--out=out", "--seed=0", EXPORT)[0] == 0  # finished before it was asked for
    first = KEPT.read_text()
    shutil.rmtree("out")

    code, output, errors = sweep(file, "--out=out", "--log_every=128", EXPORT)
    assert code == 0 and "1 already finished" in errors and "2 of 2 runs finished" in output
    assert [name[-5:] for name in folders()] == ["seed1"]
    assert KEPT.read_text().startswith(first)
    assert [record.seed for record in read_compact(KEPT)] == [0, 1]
    summary = json.loads(Path("out", folders()[0], "summary.json").read_text())
    assert read_compact(KEPT)[1].final_return == summary["final_return"]

    def statuses(*settings):
        return [line.split()[0] for line in sweep(file, "--dry-run", *settings)[1].splitlines()[:2]]

    assert statuses(EXPORT) == ["finished", "finished"]
    assert statuses(EXPORT, "--ppo.lr=0.5") == ["new", "new"]
    KEPT.write_text(KEPT.read_text().replace('"finished"', '"interrupted"', 1))
    assert statuses(EXPORT) == ["new", "finished"]


def test_a_failed_run_is_not_exported(write_sweep, sweep):
    file = write_sweep(
        {"env.id": {"value": "moody:Moody-v0"}, "env.kwargs.name": {"values": ["raises", "fine"]}}
    )
    Path("raises.raise").touch()
    assert sweep(file, "--out=out", EXPORT)[0] == 1
    assert [record.config["env"]["kwargs"]["name"] for record in read_compact(KEPT)] == ["fine"]


def test_the_best_of_a_random_search_may_be_an_exported_run(write_sweep, sweep):
    file = write_sweep({"ppo.lr": {"min": 0.001, "max": 0.01}}, "random", run_cap=1)
    best = [line for line in sweep(file, "--out=out", EXPORT)[1].splitlines() if "Best" in line]
    shutil.rmtree("out")
    assert best[0] in sweep(file, "--out=out", EXPORT)[1]
    assert folders() == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("notes.txt", "ends in .jsonl"),
        ("", "ends in .jsonl"),
        ("notes.jsonl", "is not a run"),
        ("notes.txt/kept.jsonl", "cannot write"),
    ],
)
def test_a_bad_file_is_refused_before_any_run(write_sweep, sweep, name, message):
    for notes in ("notes.txt", "notes.jsonl"):
        Path(notes).write_text("mine\n")
    file = write_sweep({"seed": {"values": [0]}})
    code, _, errors = sweep(file, "--out=out", f"--export={name}")
    assert code == 2 and message in errors
    assert folders() == []
    assert Path("notes.txt").read_text() == Path("notes.jsonl").read_text() == "mine\n"


@pytest.mark.parametrize("metric", ["success_rate", "episode_length"])
def test_an_exported_sweep_over_a_weight_is_scored_on_its_own_metric(write_sweep, sweep, metric):
    parameters = {
        "env.id": {"value": "lirpg/AdvisedCartPole-v0"},
        "terms.good.weight": {"values": [0.5, 2]},
    }
    file = write_sweep(parameters, "random", run_cap=2, metric={"name": metric, "goal": "maximize"})
    code, output, errors = sweep(file, "--out=out", EXPORT)
    assert code == 0, errors
    (best,) = [line for line in output.splitlines() if "Best" in line]
    logs = [Path("out", name, "metrics.jsonl").read_text().splitlines() for name in folders()]
    scores = sorted(json.loads(rows[-1])[metric] for rows in logs)
    shutil.rmtree("out")
    assert sorted(record.score(metric) for record in read_compact(KEPT)) == scores
    assert metric in best and best in sweep(file, "--out=out", EXPORT)[1]
    assert folders() == []
