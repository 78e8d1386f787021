import pytest

import lirpg
from lirpg.cli import main
from tests.reports.synthetic import LIRPG, write_run


@pytest.fixture
def runs(tmp_path):
    logs = {"success_rate": [0.25, 0.5], "train/loss": [3.0, 1 / 3]}
    write_run(tmp_path / "runs", 5, logs=logs, versions={"torch": "2.0"}, episodes=10)
    write_run(tmp_path / "runs", 7, LIRPG | {"meta.lr": 0.5}, seed=1, status="failed", logs=logs)
    return tmp_path / "runs"


def test_a_row_for_each_run(runs, capsys):
    (write_run(runs, seed=2) / "summary.json").write_text("{")
    table = lirpg.load_runs(str(runs), runs / "run0000")
    assert table[["method", "seed", "meta.lr", "status", "final_return"]].values.tolist() == [
        ["PPO", 0, 1e-4, "finished", 5],
        ["PPO + LIRPG", 1, 0.5, "failed", 7],
    ]
    first = table.loc[0, ["path", "versions.torch", "episodes"]].tolist()
    assert first == [str(runs / "run0000"), "2.0", 10]
    assert "run0002" in capsys.readouterr().err


def test_a_row_for_each_log_point(runs):
    table = lirpg.load_metrics(runs).merge(lirpg.load_runs(runs)[["path", "status"]])
    assert table[["status", "seed", "step", "train/loss"]].values.tolist() == [
        ["finished", 0, 500, 3],
        ["finished", 0, 1000, 1 / 3],
        ["failed", 1, 500, 3],
        ["failed", 1, 1000, 1 / 3],
    ]


def test_an_export_gives_the_points_that_it_kept(runs, tmp_path):
    assert main(["report", str(runs), f"--export={tmp_path}/runs.jsonl"]) == 0
    table = lirpg.load_metrics(tmp_path / "runs.jsonl").query("step == 1000")
    assert table[["final_return", "success_rate"]].values.tolist() == [[5, 0.5], [7, 0.5]]


@pytest.mark.parametrize("paths", [(), (["runs"],), ("nowhere",)])
def test_bad_paths(paths):
    with pytest.raises(lirpg.UsageError, match=r"expected one path|does not exist"):
        lirpg.load_runs(*paths)
