import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lirpg
from lirpg.cli import main
from lirpg.tuning import stages
from lirpg.tuning.result import finding, interval
from tests.rewards.games import SIMULATORS
from tests.tools import flags, tiny

GUESS = {"env.factory": "tests.rewards.games:Guess", "intrinsic.extrinsic_weight": 0}
GUESS |= {"env.num_envs": 16, "ppo.rollout_steps": 32, "ppo.minibatch_size": 256, "ppo.lr": 0.03}
GUESS |= {"total_steps": 2048, "log_every": 512}
TERMS = {"terms.right": {}, "terms.wrong.weight": 3, "terms.steady.weight": 0.1}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    return lirpg.tune(tiny(GUESS, TERMS), tmp_path_factory.mktemp("tuned"))


def test_a_harmful_term_is_found_and_the_written_config_does_better(tuned, tmp_path):
    result = json.loads((tuned.path / "tune.json").read_text())
    assert result["verdict"] == "better" and result["weights"]["wrong"] < result["weights"]["right"]
    assert result["steps"] == 12 * 2048 == lirpg.load_runs(tuned.path)["steps"].sum()
    assert result["scores"]["candidate"]["low"] > result["scores"]["own"]["high"]
    effects = [result["terms"][name]["effect"] for name in ("right", "wrong", "steady")]
    assert effects == ["helps", "harms", "cannot be told from noise"]
    config = lirpg.load_config(tuned.path / "config.yaml")
    assert config.run_dir is None and not config.learns_by_meta_gradient
    assert {name: term.weight for name, term in config.terms.items()} == result["weights"]
    config.run_dir, config.seed = str(tmp_path), 50
    assert lirpg.train(config).summary["final_return"] > 2 > result["scores"]["own"]["mean"]
    assert "Use the new weights" in (tuned.path / "index.html").read_text()


def test_the_search_tries_what_the_meta_gradient_asked_for_and_then_the_opposite(tmp_path):
    tuned = lirpg.tune(tiny(GUESS, TERMS, {"terms.wrong.weight": 0.5}), tmp_path, budget=7)
    assert tuned.terms["wrong"].lowest == 0.5
    along, against = (weights["wrong"] / weights["right"] for weights, _ in tuned.search)
    assert along < 0.1 and against > 2.5 and tuned.candidate == tuned.search[0][0]


def test_a_learning_run_can_be_inspected_for_the_weight_that_moved(tuned, tmp_path):
    assert main(["inspect", str(tuned.path / "learn/learned-seed0"), f"--out={tmp_path}"]) == 0
    wrong = pd.read_csv(tmp_path / "weights.csv").query("term == 'wrong'")["weight"]
    assert wrong.iloc[0] == 3 > wrong.iloc[-1] and (tmp_path / "weights.png").exists()


def test_a_term_harms_though_that_stops_showing_once_its_weight_has_fallen():
    weights, errors = pd.DataFrame([[2, 2], [0.3, 0.1]]), pd.DataFrame(np.full((2, 2), 0.1))
    found = finding(2, weights, pd.DataFrame([[-0.3, -0.5], [0.1, 0]]), errors)
    assert (found.effect, found.lowest, found.highest) == ("harms", 0.1, 0.3)
    assert (found.correlation, found.significance) == pytest.approx((-0.4, -0.8 / 0.02**0.5))


def test_the_test_has_seeds_of_its_own_which_both_weights_share(tuned):
    seeds = {
        s: lirpg.load_runs(tuned.path / s)["seed"].tolist() for s in ("learn", "search", "test")
    }
    assert not set(seeds["test"]) & {*seeds["learn"], *seeds["search"]}
    assert sorted(seeds["test"]) == sorted(2 * tuned.seeds)


def test_it_goes_on_after_a_stop_and_repeats_no_finished_run(tuned, tmp_path, monkeypatch):
    out = shutil.copytree(tuned.path, tmp_path / "out")
    for name in ("index.html", "tune.json", "config.yaml"):
        (out / name).unlink()
    shutil.rmtree(out / "test")
    trained, real = [], stages.train_group
    monkeypatch.setattr(stages, "train_group", lambda *all: (trained.extend(all[0]), real(*all)))
    assert main(["tune", *flags(GUESS, TERMS), f"--out={out}"]) == 0
    assert {trial.path.parent.name for trial in trained} == {"test"}
    assert (out / "tune.json").read_text() == (tuned.path / "tune.json").read_text()


def test_another_config_is_refused_and_the_result_is_kept(tuned):
    before = (tuned.path / "tune.json").read_text()
    with pytest.raises(lirpg.UsageError, match=r"gamma is .* \(here it is 0.5\).*another --out"):
        lirpg.tune(tiny(GUESS, TERMS, gamma=0.5), tuned.path)
    assert (tuned.path / "tune.json").read_text() == before


def test_with_an_objective_of_noise_the_users_weights_stand(tmp_path, capsys):
    keys = {"env.kwargs.noise": True, "total_steps": 512, "terms.wrong.learn": "state"}
    options = [f"--out={tmp_path}", "--budget=6", "--workers=2"]
    assert main(["tune", *flags(GUESS, TERMS, keys), *options]) == 0
    assert capsys.readouterr().out.startswith("keep: wrong 3, steady 0.1, right 1\n")
    result = json.loads((tmp_path / "tune.json").read_text())
    assert list(result["terms"]) == ["wrong"] and result["search"][0]["weights"]["wrong"] != 3
    assert lirpg.load_config(tmp_path / "config.yaml").terms["wrong"].weight == 3


def test_a_weight_that_is_fitted_by_regression_may_be_tried_with_the_other_sign(tmp_path):
    terms = {"terms.wrong.learn": "regression", "terms.steady": {}, "total_steps": 512}
    tuned = lirpg.tune(tiny(GUESS, terms), tmp_path, budget=6)
    assert tuned.candidate["wrong"] < -0.1


def test_a_candidate_that_wins_by_breaking_a_limit_is_not_recommended(tuned):
    breach = "effort has a mean of 3, against at_most=1"
    cheating = replace(tuned, broken={"own": [], "candidate": [breach]})
    assert (cheating.verdict, cheating.weights) == ("keep", tuned.own)
    assert breach in cheating.reason


def test_a_misspelled_key_can_be_corrected(tmp_path):
    keys = GUESS | {"total_steps": 512, "terms.right.learn": True}
    with pytest.raises(lirpg.RunError, match="Did you mean right"):
        lirpg.tune(tiny(keys, {"terms.right.key": "rihgt"}), tmp_path, budget=6)
    assert lirpg.tune(tiny(keys), tmp_path, budget=6).steps == 6 * 512


def test_episodes_that_began_too_late_for_a_long_one_to_end_are_not_scored(tmp_path):
    """Of two copies, one always lasts 40 steps. The other does too, and then falls at once."""
    rows = "step,return,length\n80,40,40\n80,40,40\n82,1,1\n84,1,1\n100,8,8\n"
    (tmp_path / "episodes.csv").write_text(rows)
    config = tiny({"env.num_envs": 2}, total_steps=100)
    trial = SimpleNamespace(path=tmp_path, config=config, summary=lambda: {"steps": 100})
    assert stages.score(trial) == 40


def test_each_run_of_a_batched_simulator_has_a_process_of_its_own(tmp_path):
    keys = {"env.vector_factory": "tests.rewards.games:guesses", "terms.right": {}}
    config = lirpg.load_config(None, keys | {"total_steps": 64, "ppo.rollout_steps": 64})
    assert len(lirpg.tune(config, tmp_path, budget=6).scores["own"]) == 2 and not SIMULATORS


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({}, {}, "no weight to tune"),
        ({"terms.one": {"learn": True, "at_most": 1}, "terms.right": {}}, {}, "no weight to tune"),
        (TERMS, {"budget": 5}, "from 6 up"),
        (TERMS, {"workers": 0}, "from 1 up"),
        (TERMS | {"env.factory": "tests.rewards.games:Nothing"}, {}, "Nothing"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(keys, options, words, tmp_path):
    config = tiny(GUESS, keys, {"intrinsic.extrinsic_weight": 1})
    with pytest.raises(lirpg.UsageError, match=words):
        lirpg.tune(config, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_users_own_config_file_is_never_replaced(tmp_path):
    (tmp_path / "config.yaml").write_text("seed: 3\n")
    with pytest.raises(lirpg.UsageError, match=r"config\.yaml exists"):
        lirpg.tune(tiny(GUESS, TERMS), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]


def test_the_intervals_are_scipys():
    ours, theirs = np.random.default_rng(0).normal([[1], [0]], [[1], [3]], (2, 4)).tolist()
    gain, own = interval(ours, theirs, 0.9), interval(ours)
    expected = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval(0.9)
    assert (gain.low, gain.high) == pytest.approx(expected)
    assert (own.low, own.high) == pytest.approx(stats.ttest_1samp(ours, 0).confidence_interval())
