"""The pages of results say what the committed runs of the reproduction say."""

import re
from pathlib import Path

import pytest

from experiments.reproduction import draw
from lirpg.reports.compact import export, read_compact
from lirpg.reports.records import Curve, Record

SWEEPS = sorted(draw.SWEEPS.glob("*.yaml"))


def pages(root):
    return "\n".join((root / name).read_text("utf-8") for name in draw.PAGES)


def test_the_pages_have_each_table_once_and_up_to_date():
    page = pages(draw.ROOT)
    blocks = [
        "aggregate",
        "arms",
        "curves",
        "leads",
        "means",
        "official",
        "progress",
        "returns",
        "tuning",
    ]
    assert sorted(re.findall(r"<!-- (?!end)(\w+) -->", page)) == blocks
    assert draw.filled(page, draw.load(draw.RESULTS), draw.RESULTS) == page, "run `make figures`"


def test_each_committed_run_is_a_point_of_its_sweep_and_names_a_clean_commit():
    files = sorted(draw.RESULTS.iterdir())
    assert files
    for file in files:
        records, trials = (
            read_compact(file),
            draw.points(draw.SWEEPS / f"{file.stem}.yaml", file.parent),
        )
        assert sum(trial.exported is not None for trial in trials) == len(records)
        assert all(re.fullmatch("[0-9a-f]{40}", record.git_commit) for record in records)


def test_make_reproduce_runs_every_sweep():
    listed = re.search(r"SWEEPS \?= (.*)", (Path(__file__).parents[1] / "Makefile").read_text())
    assert sorted(listed[1].split()) == sorted(sweep.stem for sweep in SWEEPS)


def invent(sweep, folder, score):
    records = []
    for trial in draw.points(draw.SWEEPS / f"{sweep}.yaml", folder):
        value, config = score(trial.config), trial.config.model_dump()
        curve = Curve(steps=[1, 2], returns=[0, value])
        records.append(Record(status="finished", final_return=value, config=config, curve=curve))
    export(records, folder / f"{sweep}.jsonl")


def test_a_whole_reproduction_has_a_place_for_every_run(tmp_path):
    def score(config):
        size = 10 if config.env.id == "Hopper-v5" else 1
        if config.env.reward_delay == 1:
            return size * 400
        if config.seed >= 100:  # each task's best bonus is the one that has really been run
            return 50 + (config.intrinsic.weight == chosen.get(config.env.id, 0.01))
        return size * (100 if config.intrinsic.kind == "none" else 200 + 10 * config.seed)

    reruns = [trial.config for trial in draw.points(draw.SWEEPS / "bonus.yaml", tmp_path)]
    chosen = {config.env.id: config.intrinsic.weight for config in reruns}
    for sweep in SWEEPS:
        invent(sweep.stem, tmp_path / "results", score)
    for folder in ("docs/figures", "experiments/reproduction"):
        (tmp_path / folder).mkdir(parents=True)
    for name in draw.PAGES:
        text = (draw.ROOT / name).read_text("utf-8")
        blocks = re.findall(r"<!-- \w+ -->.*?<!-- end -->", text, re.S)
        (tmp_path / name).write_text("\n".join(blocks), "utf-8")
    draw.redraw(tmp_path / "results", tmp_path)

    page = re.sub(r" \[.*?\]", "", pages(tmp_path))
    assert len(re.findall(r"^\| \S+-v\d \| [A-Z]", page, re.M)) == 3 * 10 + 4 * 2 + 1 + len(chosen)
    assert "| Walker2d-v5 | 50 | 50 | 51 | 50 | 0.1 |" in page
    assert "| Walker2d-v5 | 145 | 25 |" in page
    assert page.count("| Walker2d-v5, delay 40 |") == page.count(", episode's end |") == 4
    assert "| Walker2d-v5, delay 40 | Our mujoco | 200, 210, 220 |" in page
    assert "| Walker2d-v5 | LIRPG, mixed | 200, 210, 220, 230, 240 | 220 |" in page
    assert "| Walker2d-v5 | 100 (430) | 220 (790) | 220 (2020) | 245 (2080) |" in page
    assert "| Humanoid-v5 | 100 (480) | not run (470) | not run (580) | 210 (580) |" in page
    # The middle nine of 15: 210, 220, 220, 230, 230, 240, 240, 2000 and 2100.
    assert "| LIRPG, mixed | 15 | 632 | 2.20 | 0.55 | 1.00 |" in page
    assert all(
        done == planned for *_, done, planned in draw.progress_table(tmp_path / "results").rows
    )
    assert len(list(tmp_path.glob("docs/figures/*.png"))) == page.count("figures/") == 5
    results = draw.load(tmp_path / "results")
    drawn = {(t, m) for shown in draw.figures(results).values() for t in shown for m in shown[t]}
    untuned = {(task, "Live bonus of 0.01") for task in chosen}
    assert drawn == {(task, method) for task in results for method in results[task]} - untuned


@pytest.mark.parametrize("sweep", ["delays", "paper"])
@pytest.mark.parametrize("finished", [0, 1])
def test_a_sweep_that_was_stopped_early_can_be_drawn(tmp_path, sweep, finished):
    invent(sweep, tmp_path, lambda config: 777.0)
    file = tmp_path / f"{sweep}.jsonl"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:finished]))
    page = draw.filled("<!-- returns --><!-- end -->", draw.load(tmp_path), tmp_path)
    assert len(re.findall(r"^\|.* 777 ", page, re.M)) == finished


def test_a_task_with_more_seeds_weighs_no_more_in_the_aggregate(tmp_path):
    invent("paper", tmp_path, lambda config: 900.0 if config.env.id == "Walker2d-v5" else 5.0)
    file = tmp_path / "paper.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(x for x in lines if "Walker2d" in x or re.search('"seed":[0-3],', x)))
    # Walker2d counts as 6 of the 18 runs. Four are cut from each end, so it is 2 of the other 10.
    for _, runs, iqm, *_ in draw.aggregate_table(draw.load(tmp_path)).rows:
        assert (runs, iqm.split()[0]) == (18, "184")


def test_a_repeated_seed_stops_the_redraw(tmp_path):
    invent("undelayed", tmp_path / "first", lambda config: 1.0)
    invent("undelayed", tmp_path / "second", lambda config: 2.0)
    with pytest.raises(SystemExit, match="no place for"):
        draw.load(tmp_path)
