"""Sweeping again, after something that a run was made from has changed."""

from pathlib import Path

import pytest

import lirpg
from lirpg.sweeps.slurm import SlurmLauncher

MOODY = {"env.id": {"value": "moody:Moody-v0"}}
SEEDS = {"seed": {"values": [0, 1]}}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: lirpg.resume(run, total_steps=320), "total_steps was changed to 320"),
        (
            lambda run: edit(run / "config.yaml", "n: tanh", "n: relu"),
            'network.activation is "relu"',
        ),
        (lambda run: (run / "episodes.csv").write_text("step\n"), "episodes.csv has 0"),
    ],
    ids=["extended", "edited", "damaged"],
)
def test_a_changed_run_is_named_and_left_alone(write_sweep, sweep, change, message):
    file = write_sweep(SEEDS)
    sweep(file, "--out=out", "--count=1", "--export=kept.jsonl")
    (run,) = Path("out").glob("*seed0")
    change(run)
    before = contents(run)
    code, output, _ = sweep(file, "--out=out")
    assert code == 1 and "1 of 2 runs finished" in output
    assert "Different: seed=0" in output and message in output
    assert contents(run) == before
    assert sweep(file, "--out=out", "--dry-run", "--export=kept.jsonl")[1].startswith("different")


def test_an_edited_module_is_named_unless_the_run_had_failed(write_sweep, sweep):
    file = write_sweep(MOODY | {"env.kwargs.name": {"values": ["fine", "broken"]}})
    Path("broken.raise").touch()
    assert sweep(file, "--out=out")[0] == 1
    edit(Path("moody.py"), 'raise OSError("the simulator broke")', "pass")
    code, output, errors = sweep(file, "--out=out")
    assert code == 1 and "Different: env.kwargs.name=fine: the module moody has changed" in output
    assert "trying env.kwargs.name=broken again" in errors and "1 of 2 runs finished" in output
    _, output, errors = sweep(file, "--out=out", "--dry-run")
    assert [line.split()[0] for line in output.splitlines()[:2]] == ["different", "finished"]
    assert "name=broken began under other code" in errors


def test_a_lender_that_has_trained_further_is_named(write_sweep, sweep):
    lirpg.train(lirpg.load_config("tiny.yaml", {"intrinsic.kind": "lirpg", "run_dir": "lender"}))
    file = write_sweep({"intrinsic.load_from": {"value": "lender"}})
    assert sweep(file, "--out=out", "--export=kept.jsonl")[0] == sweep(file, "--out=out")[0] == 0
    lirpg.resume("lender", total_steps=320)
    code, output, _ = sweep(file, "--out=out")
    assert code == 1 and "intrinsic.load_from, lender, has changed" in output
    assert "since it ran (in the export)" in sweep(file, "--out=new", "--export=kept.jsonl")[1]


@pytest.mark.parametrize("name", ["search.json", "slurm/jobs.json"])
def test_files_that_are_not_ours_stay_as_they_are(write_sweep, sweep, monkeypatch, name):
    for step in ("connect", "check"):  # the refusal comes before any job
        monkeypatch.setattr(SlurmLauncher, step, lambda *_: None)
    mine = Path("out", name)
    mine.parent.mkdir(parents=True)
    mine.write_text('{"mine": 1}')
    code, _, errors = sweep(write_sweep(SEEDS, "bayes"), "--out=out", "--launcher=slurm")
    assert code == 2 and name in errors and mine.read_text() == '{"mine": 1}'


def test_a_folder_of_the_users_under_a_runs_name_is_not_trained_in(write_sweep, sweep):
    file = write_sweep({"seed": {"value": 0}})
    folder = Path("out", sweep(file, "--dry-run")[1].split()[1])
    folder.mkdir(parents=True)
    (folder / "metrics.jsonl").write_text("mine\n")
    code, output, _ = sweep(file, "--out=out")
    assert code == 1 and "not a run" in output
    assert contents(folder) == {folder / "metrics.jsonl": b"mine\n"}
