"""Runs with reward terms, and metrics other than the return."""

import numpy as np
import pytest

from lirpg.cli import main
from tests.reports.synthetic import comparison_of, read_csv, with_terms, write_run, write_seeds

RAMP = np.arange(1, 501) / 500


def logs(seed, learned=True):
    """`speed` goes from 1 to 1000 + seed, `coin` from 1 to −1, and `cost` stays."""
    moved = RAMP * learned
    series = {
        "terms/speed/weight": 1 + (999 + seed) * moved,
        "terms/coin/weight": 1 - 2 * moved,
        "terms/cost/weight": 1 + 0 * moved,
        "terms/speed/share": 0.2 + 0.1 * (3 + seed) * moved,
        "terms/coin/share": 0.3 - 0.2 * moved,
        "terms/cost/share": 0.1 + 0 * moved,
        "success_rate": (0.7 + 0.1 * seed) * moved,
        "train/loss": seed + 2 - RAMP,
    }
    return {name: values.tolist() for name, values in series.items()}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("terms")
    for seed in range(3):
        write_run(root / "runs", seed=seed, logs={"success_rate": [0.1, 0.2]})
        for frozen in (False, True):
            edit = with_terms("speed", "coin", "cost", frozen=frozen)
            write_run(root / "runs", seed=seed, edit=edit, logs=logs(seed, not frozen))
    arguments = [f"--out={root}/out", "--metric=success_rate"]
    assert main(["report", f"{root}/runs", *arguments]) == 0
    assert main(["report", f"{root}/runs", f"--export={root}/runs.jsonl"]) == 0
    return root


def last(path, method, value):
    rows = [row for row in read_csv(path) if (row["method"], row["step"]) == (method, "1000")]
    return {row["term"]: pytest.approx(float(row[value])) for row in rows}


def test_a_metric_is_scored_by_its_last_value(study):
    means = {row["method"]: float(row["mean"]) for row in read_csv(study / "out/results.csv")}
    terms = "coin, cost, speed"
    assert means == {"PPO": 0.2, f"PPO + frozen {terms}": 0, f"PPO + learned {terms}": 0.8}
    assert "the last success_rate" in (study / "out/index.html").read_text()


def test_weights_that_change_and_all_shares_are_drawn(study):
    learned, frozen = (f"PPO + {how} coin, cost, speed" for how in ("learned", "frozen"))
    assert last(study / "out/weights.csv", learned, "weight") == {"speed": 1001, "coin": -1}
    assert last(study / "out/weights.csv", frozen, "weight") == {"speed": 1, "coin": 1}
    starts = {row["weight"] for row in read_csv(study / "out/weights.csv") if row["step"] == "0"}
    assert starts == {"1"}
    shares = {"speed": 0.6, "coin": 0.1, "cost": 0.1, "": 0.2}
    assert last(study / "out/shares.csv", learned, "share") == shares
    row = f"| {learned} | speed | 1 | 1001 | [1000, 1002] | 60% |"
    assert row in (study / "out/terms.md").read_text()
    for figure in (study / "out").glob("*.png"):
        assert read_csv(figure.with_suffix(".csv"))


def test_a_small_export_redraws_it_all(study, tmp_path):
    export = study / "runs.jsonl"
    assert max(map(len, export.read_text().splitlines())) < 6000
    assert main(["report", str(export), f"--out={tmp_path}", "--metric=success_rate"]) == 0
    for name in ("results.csv", "curves.png", "weights.png", "shares.png", "terms.tex"):
        assert (tmp_path / name).read_bytes() == (study / "out" / name).read_bytes()


def test_an_export_gains_the_metric_that_is_asked_for(study, tmp_path, capsys):
    runs, export = str(study / "runs"), tmp_path / "runs.jsonl"
    assert main(["report", runs, f"--export={export}"]) == 0
    assert main(["report", str(export), f"--out={tmp_path}/out", "--metric=train/loss"]) == 2
    assert "only if --metric named them" in capsys.readouterr().err
    assert main(["report", runs, f"--export={export}", "--metric=train/loss"]) == 0
    comparison = comparison_of(export, metric="train/loss")
    assert [r.scores.tolist() for r in comparison.of()[0].values()] == [[1, 2, 3]] * 2
    assert list(comparison.left_out.values()) == ["no train/loss"] * 3
    assert main(["report", runs, f"--out={tmp_path}/out", "--metric=train/los"]) == 2
    assert "Did you mean train/loss?" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("edits", "names"),
    [
        (
            [None, with_terms("a"), with_terms("b", learn=False)],
            ["PPO", "PPO + b", "PPO + learned a"],
        ),
        (
            [with_terms(*"abcd", learn="regression"), with_terms("a", learn="state")],
            ["PPO + 4 fitted terms", "PPO + state-weighted a"],
        ),
        (
            [with_terms("a"), *(with_terms("a", learn=False, weight=w) for w in (-0.5, 2))],
            ["PPO + a (a.weight=-0.5)", "PPO + a (a.weight=2)", "PPO + learned a"],
        ),
        (
            [with_terms(*"abcd"), with_terms(*"abce")],
            ["PPO + 4 learned terms (d.kind=info)", "PPO + 4 learned terms"],
        ),
    ],
)
def test_terms_make_and_name_methods(tmp_path, edits, names):
    for edit in edits:
        write_run(tmp_path, edit=edit)
    assert sorted(comparison_of(tmp_path).methods) == sorted(names)


def test_the_baseline_has_no_terms_and_pools_with_runs_from_before_them(tmp_path):
    write_seeds(tmp_path, [1, 2], edit=with_terms("a"))
    write_run(tmp_path, seed=0, edit=lambda flat: flat.pop("env.reward_from", None))
    write_run(tmp_path, seed=1, edit=with_terms())
    comparison = comparison_of(tmp_path, names=[["Ours", "terms.a.learn=true"]])
    assert (comparison.baseline, comparison.methods) == ("PPO", ["Ours", "PPO"])
    assert len(comparison.of()[0]["PPO"].scores) == 2


def test_inspect_draws_the_terms_of_a_run_with_no_intrinsic_reward(tmp_path, capsys):
    run = write_run(tmp_path, edit=with_terms("speed", "coin", "cost"), logs=logs(0))
    assert main(["inspect", str(run), f"--out={tmp_path}/out"]) == 0
    assert "coin ends with weight -1.00 and 10% of the reward" in capsys.readouterr().out
    assert last(tmp_path / "out/weights.csv", "", "weight") == {"speed": 1000, "coin": -1}
    assert sorted(path.stem for path in tmp_path.glob("out/*.png")) == ["shares", "weights"]
    (run / "metrics.jsonl").unlink()
    assert main(["inspect", str(run), f"--out={tmp_path}/out"]) == 2
    assert "has not logged its terms" in capsys.readouterr().err
