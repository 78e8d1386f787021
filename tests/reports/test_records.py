import errno
import json
import shutil
from pathlib import Path

import pytest

from lirpg.errors import UsageError
from lirpg.reports.compact import export, read_compact
from lirpg.reports.discovery import find_runs
from tests.reports.synthetic import comparison_of, write_run, write_seeds


def runs(*paths):
    return find_runs(paths)[0]


def test_a_curve_is_the_mean_of_the_last_hundred_episodes(tmp_path):
    write_run(tmp_path, returns=range(200))  # episode i ends at step 5(i + 1)
    (run,) = runs(tmp_path)
    curve = dict(zip(run.curve.steps, run.curve.returns, strict=True))
    assert (len(curve), curve[10], curve[500], curve[1000]) == (100, 0.5, 49.5, 149.5)


def test_a_curve_starts_with_the_first_episode(tmp_path):
    write_run(tmp_path, returns=[3, 5])
    assert runs(tmp_path)[0].curve.steps[0] == 500


def test_torn_last_lines_are_ignored(tmp_path):
    folder = write_run(tmp_path, returns=[123, 123])
    with (folder / "episodes.csv").open("a") as file:
        file.write("1000,1")
    (folder / "metrics.jsonl").write_text('{"step": 5, "eval/return": 2}\n{"eval/return": 1, "st')
    (run,) = runs(tmp_path)
    assert (run.curve.returns[-1], run.eval_curve.returns) == (123, [2])


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("summary.json", None, "summary.json"),
        ("summary.json", "{", "summary.json"),
        ("summary.json", "[]", "summary.json"),
        ("summary.json", '{"status": "finished", "final_return": "high"}', "final_return"),
        ("summary.json", '{"status": "finished", "format_version": 99}', "Upgrade"),
        ("config.yaml", "a: [", "config.yaml"),
        ("config.yaml", "a: 1", "env.id"),
        ("episodes.csv", "step,return,length\n1,x,1\n", "episodes.csv"),
        ("metrics.jsonl", '{"eval/return": \n', "metrics.jsonl"),
    ],
)
def test_a_damaged_folder_is_named_and_stops_no_other(tmp_path, name, content, says):
    _, bad = write_seeds(tmp_path, [1, 2])
    (bad / name).unlink() if content is None else (bad / name).write_text(content)
    records, (warning,) = find_runs([tmp_path])
    assert [record.final_return for record in records] == [1]
    assert str(bad) in warning and says in warning


@pytest.mark.parametrize("method", ["iterdir", "read_bytes"])
def test_an_unreadable_folder_is_named_and_stops_no_other(tmp_path, monkeypatch, method):
    _, bad = write_seeds(tmp_path, [1, 2])
    original = getattr(Path, method)

    def refuse(path):  # since root, as in a container, may read whatever the permissions say
        if path.is_relative_to(bad):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return original(path)

    monkeypatch.setattr(Path, method, refuse)
    for paths in ([tmp_path], sorted(tmp_path.iterdir())):
        (record,), (warning,) = find_runs(paths)
        assert record.seed == 0 and str(bad) in warning and "Permission denied" in warning


def test_a_damaged_line_of_an_export_is_named_and_stops_no_other(tmp_path):
    write_seeds(tmp_path / "runs", [1, 2, 3])
    export(runs(tmp_path / "runs"), path := tmp_path / "runs.jsonl")
    first, second, third = path.read_text().splitlines()
    path.write_text("\n".join([first, second[:200], third]))
    records, (warning,) = find_runs([path])
    assert [run.seed for run in records] == [0, 2] and "runs.jsonl:2" in warning


def test_a_sweeps_run_that_failed_before_its_first_step_is_named(tmp_path):
    write_run(tmp_path)
    (tmp_path / "seed1").mkdir()
    (tmp_path / "seed1/output.log").write_text("out of memory")
    assert "seed1 has no config.yaml" in find_runs([tmp_path])[1][0]


def test_a_run_counts_once_however_it_is_reached(tmp_path):
    first, _ = write_seeds(tmp_path / "deep" / "er", [1, 2])
    export(runs(tmp_path), tmp_path / "all.jsonl")
    shutil.copytree(first, tmp_path / "copy")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    (tmp_path / "other.jsonl").write_text('{"something": "else"}\n')
    assert [run.seed for run in runs(tmp_path, first)] == [0, 1]


def test_an_export_is_small_and_keeps_the_run(tmp_path):
    facts = {"eval_return": 2.5, "wall_seconds": 9.25, "git_commit": "abc123", "compiled": True}
    write_run(tmp_path, 1 / 3, returns=[i / 7 for i in range(1000)], **facts)
    (run,) = runs(tmp_path)
    path = tmp_path / "new" / "runs.jsonl"
    export([run], path)
    assert read_compact(path)[0].model_dump() == run.model_dump()
    assert json.loads(path.read_text()).items() >= (facts | {"final_return": 1 / 3}).items()
    assert path.stat().st_size < 5000 and str(tmp_path) not in path.read_text()
    assert list(path.parent.iterdir()) == [path]


def test_exporting_again_adds_runs_and_replaces_only_overtaken_ones(tmp_path):
    path = tmp_path / "runs.jsonl"
    write_run(tmp_path / "a", 1, seed=0)
    early = write_run(tmp_path / "a", 2, seed=1, status="interrupted", steps=500)
    write_run(tmp_path / "a", 3, seed=2, status="failed", steps=500)
    export(runs(tmp_path / "a"), path)
    path.write_text(path.read_text().replace('"status"', '"later_field":1,"status"', 1))
    write_seeds(tmp_path / "b", [10, 20])
    for again in (tmp_path / "b", tmp_path / "b", early):
        assert export(runs(again), path) == 4
    assert [run.final_return for run in read_compact(path)] == [1, 3, 10, 20]
    assert "later_field" in path.read_text()


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"step": 1}\n', "mine.jsonl:1 is not a run"),
        ('\n{"format": "lirpg-run", "format_version": 2}\n', "mine.jsonl:2 has format version 2"),
        ('{"format": "lirpg-run", "format_version": 1}\n', "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_not_written_over(tmp_path, text, says):
    records = runs(write_run(tmp_path))
    (path := tmp_path / "mine.jsonl").write_text(text)
    with pytest.raises(UsageError, match=says):
        export(records, path)
    assert path.read_text() == text


def test_the_first_version_of_the_compact_form_still_opens():
    # Real runs, as first exported. Never regenerate this file: add one for each new version.
    comparison = comparison_of(Path(__file__).parent / "data" / "version1.jsonl")
    results = comparison.results["CartPole-v1"]
    scores = {method: result.scores.tolist() for method, result in results.items()}
    assert scores == {"PPO": [411.28, 154.15], "PPO + LIRPG": [343.59, 119.08]}
    steps, curve = results["PPO"].curve()
    assert (steps[-1], curve.value[-1]) == (51_200, pytest.approx(282.715))
    run = results["PPO"].group.runs[0]
    assert (run.eval_return, run.wall_seconds, run.git_commit[:7]) == (418.2, 20.09, "acf3fea")
