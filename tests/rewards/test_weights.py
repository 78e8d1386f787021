import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lirpg
from lirpg.config import group_name
from lirpg.config.rewards import TermSettings
from lirpg.rewards.evidence import Evidence
from lirpg.rewards.weighting import Weighting
from tests.tools import assert_same_run, metrics, tiny

HOME = "tests.rewards.games"
QUICK = {"env.num_envs": 32, "ppo.rollout_steps": 16, "ppo.minibatch_size": 256, "ppo.lr": 0.02}
QUICK |= {"total_steps": 4096, "log_every": 512, "intrinsic.extrinsic_weight": 0, "seed": 100}
LEARN = {"learn": True}


@pytest.fixture
def play(tmp_path):
    def train(game, terms, *layers):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        settings = QUICK | {"env.factory": f"{HOME}:{game}", "terms": terms, "run_dir": folder}
        return lirpg.train(tiny(settings, *layers))

    return train


def path_of(run, name):
    return np.array([row[f"terms/{name}/weight"] for row in metrics(run.path)])


def test_a_harmful_weight_falls_to_0_and_keeps_its_sign(play):
    run = play("Guess", {"right": LEARN, "wrong": LEARN | {"weight": 3}})
    assert run.summary["final_return"] > 3.5
    assert 0 <= path_of(run, "wrong").min() <= run.summary["weights"]["wrong"] < 0.1


@pytest.mark.parametrize("start", [{"min": "-inf"}, {"weight": 0}], ids=["no minimum", "from 0"])
def test_a_weight_changes_sign_where_that_is_allowed(start, play):
    run = play("Guess", {"wrong": LEARN | start, "right": {}}, {"ppo.lr": 0.005})
    assert run.summary["weights"]["wrong"] < -0.1
    json.loads((run.path / "summary.json").read_text(), parse_constant=pytest.fail)


def test_no_weight_is_lowered_while_the_whole_reward_ranks_episodes_well(play):
    run = play("Guess", {"right": LEARN, "wrong": LEARN | {"weight": 0.5}}, {"total_steps": 2048})
    assert metrics(run.path)[-1]["terms/wrong/correlation"] == pytest.approx(-1)
    assert run.summary["weights"] == {"right": 1, "wrong": 0.5}


def test_the_objectives_own_reward_does_not_shield_terms_that_outweigh_it(play):
    terms = {"right": {}, "one": LEARN | {"weight": 1.3}}
    keys = {"intrinsic.extrinsic_weight": 1, "meta.anchor": 0, "total_steps": 2048}
    assert play("Guess", terms, keys).summary["weights"]["one"] < 0.5


@pytest.mark.parametrize(("limit", "broken"), [(0.1, True), (0.9, False)])
def test_a_run_that_ends_beyond_its_limit_says_so(limit, broken, play, capsys):
    play("Guess", {"right": {}, "one": {"weight": 0, "at_most": limit}}, {"total_steps": 512})
    assert ("one has a mean of 0." in capsys.readouterr().err) == broken


def test_weights_that_all_start_at_0_are_found(play):
    run = play("Guess", dict.fromkeys(["right", "wrong"], LEARN | {"weight": 0}))
    assert run.summary["weights"]["right"] > 0 > run.summary["weights"]["wrong"]


@pytest.mark.parametrize("learn", [True, "regression"])
def test_a_weight_stays_between_min_and_max(learn, play):
    terms = {"right": {"weight": 0.01, "max": 0.02}, "wrong": {"min": 0.5}}
    run = play("Guess", {name: term | {"learn": learn} for name, term in terms.items()})
    assert 0.0199 < path_of(run, "right").max() <= 0.02
    assert 0.5 <= path_of(run, "wrong").min() < 0.501


@pytest.mark.parametrize(
    ("game", "names"), [("Cliff", ["alive", "leap"]), ("Meter", ["time", "refund"])]
)
def test_a_constant_term_at_its_true_weight_is_not_fitted_away(game, names, play):
    frozen, *learned = (
        play(game, {name: {"learn": learn} for name in names}).summary
        for learn in (False, True, "regression")
    )
    for summary in learned:
        assert summary["weights"][names[0]] > 0.9
        assert summary["final_return"] > frozen["final_return"] - 0.3


def test_a_bonus_for_staying_alive_is_not_lowered_only_because_it_has_yet_to_pay():
    """Episodes of random length, whose score is the sum of a second term."""
    rng = np.random.default_rng(0)
    terms = [TermSettings(learn=True), TermSettings(learn=True, weight=0.1)]
    one, speed = np.ones(1), rng.normal(size=(1, 32, 64))
    weighting = Weighting(terms, np.array([[1, 0.1]]), 64, 0.99 * one)
    values = np.stack([np.ones_like(speed), speed], 1)
    due = weighting.observe(values, speed, rng.random(speed.shape) < 0.1)
    assert due[0]
    weighting.learn(due, np.array([[-1, 1]]), 0.4 * one, one, np.ones((1, 2)), np.ones(2, bool))
    assert weighting.weights[0, 0] == 1 and weighting.weights[0, 1] > 0.2


def test_a_weight_stays_while_its_term_is_0_or_tells_no_episode_from_another(play):
    run = play("Guess", dict.fromkeys(["right", "wrong", "once", "steady"], LEARN))
    assert run.summary["weights"]["wrong"] < 0.1
    assert set(path_of(run, "steady")) == {1} and len(set(path_of(run, "once"))) == 1
    assert run.summary["weights"]["once"] > 0.9


def test_an_objective_of_noise_moves_no_weight_and_the_run_says_so(play, capsys):
    settings = {"env.kwargs.noise": True, "intrinsic.extrinsic_weight": 1}
    run = play("Guess", dict.fromkeys(["right", "wrong", "one"], LEARN), settings)
    assert set(run.summary["weights"].values()) == {1}
    assert "no evidence" in capsys.readouterr().err


def test_the_units_of_a_term_change_only_its_weight(play):
    def path(size):
        terms = {"right": LEARN, "wrong": LEARN | {"weight": 1 / size}}
        settings = {"env.kwargs.size": size, "total_steps": 2048, "meta.anchor": 0}
        return size * path_of(play("Guess", terms, settings), "wrong")

    usual = path(1)
    np.testing.assert_allclose(path(1024), usual, rtol=1e-3, atol=1e-6)
    assert usual[-1] < 0.5


@pytest.mark.parametrize(("loss", "moves"), [("unclipped", True), ("upside_down", False)])
def test_without_the_anchor_a_weight_moves_only_where_the_meta_gradient_agrees(loss, moves, play):
    settings = {"meta.anchor": 0, "meta.outer_loss": f"tests.rewards.ideas:{loss}"}
    run = play("Guess", {"right": LEARN, "wrong": LEARN}, settings, {"total_steps": 2048})
    assert (run.summary["weights"]["wrong"] < 1) == moves


@pytest.mark.parametrize(
    ("term", "limit"),
    [
        ({"weight": -0.1, "at_most": 0.25}, 0.25),
        ({"weight": -20, "at_most": 0.25}, 0.25),
        ({"key": "speed", "weight": -3, "at_least": 0.3}, None),
    ],
    ids=["too weak", "too strong", "at least"],
)
def test_a_limit_moves_the_weight_until_it_holds(term, limit, play):
    settings = {"intrinsic.extrinsic_weight": 1, "total_steps": 25_600, "gamma": 0}
    terms = {"it": {"key": "effort"} | term} | ({} if limit else {"effort": {"weight": -1}})
    run = play("Pedal", terms, settings, {"network.initial_std": 0.3, "ppo.lr": 0.01})
    mean = np.mean([row["terms/it/mean"] for row in metrics(run.path)[-12:]])
    assert mean == pytest.approx(limit or 0.3, rel=0.1)
    # With no noise, the best speed for an effort of 1/4 is 1/2, on each of four steps.
    assert not limit or run.summary["final_return"] > 0.75 * 2


@pytest.mark.parametrize("algo", ["ppo", "a2c"])
def test_moving_weights_resume_exactly(algo, play):
    terms = {"right": LEARN, "wrong": LEARN, "one": {"weight": 0, "at_most": 0.2}}
    settings = {"algo": algo, "a2c.rollout_steps": 3, "log_every": 384, "meta.weight_lr": 0.1}
    whole, half = (play("Guess", terms, settings, {"total_steps": n}) for n in (3072, 1536))
    assert_same_run(whole.path, lirpg.resume(half.path, total_steps=3072).path)
    assert 0 > whole.summary["weights"]["one"] != half.summary["weights"]["one"]
    assert 1 > half.summary["weights"]["wrong"] != whole.summary["weights"]["wrong"]


@pytest.mark.parametrize("learns_too", [False, True])
def test_a_borrowed_weight_is_the_one_that_its_lender_ended_with(learns_too, play):
    short = {"total_steps": 1024}
    first = play("Guess", {"right": {}, "wrong": {"learn": not learns_too}}, short)
    own = {"load_from": first.path, "frozen": not learns_too, "learn": True}
    second = play("Guess", {"right": {}, "wrong": own}, short)
    third = play("Guess", {"right": {}, "wrong": {"load_from": second.path}}, short)
    assert lirpg.load(third.path).weights["wrong"] == lirpg.load(second.path).weights["wrong"] < 1


def test_keys_that_are_not_set_name_no_new_group():
    config = lirpg.load_config(None, {"terms.a.weight": 2}).model_dump()
    assert not {"min", "max", "at_most", "at_least"} & set(config["terms"]["a"])
    bounded = lirpg.load_config(None, {"terms.a": {"weight": 2, "at_most": 1}}).model_dump()
    assert group_name(bounded) != group_name(config)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ({"min": 2}, "not between min=2"),
        ({"min": "nan"}, "not between"),
        ({"at_most": 1, "at_least": 2}, "no policy meets both"),
        ({"at_most": "inf"}, "finite"),
        ({"at_most": 1, "learn": "regression"}, "Remove one"),
    ],
)
def test_bounds_that_cannot_hold_are_refused(term, words):
    with pytest.raises(lirpg.UsageError, match=words):
        lirpg.load_config(None, {"terms.a": term})


def told(evidence, values, paid, done):
    """For its only member, with the terms on the last axis."""
    return evidence.update(np.moveaxis(values, -1, 0)[None], paid[None], done[None])[0]


@given(st.integers(0, 1000), st.integers(1, 5))
def test_the_evidence_equals_a_plain_loop_over_episodes(seed, cut):
    rng = np.random.default_rng(seed)
    values, paid = rng.normal(size=(24, 3, 2)), rng.normal(size=(24, 3))
    done = (rng.random((24, 3)) < 0.3) | (np.arange(24) % 8 == 7)[:, None]
    done[:cut, 1:] = False  # so that the first part is too few episodes for a batch
    evidence = Evidence(2, 3, np.array([0.9]))
    parts = [told(evidence, values[p], paid[p], done[p]) for p in (slice(cut), slice(cut, None))]
    episodes = []
    for env in range(3):
        total = 0
        for t in range(24):
            total = total + np.array([paid[t, env], *values[t, env]])
            if done[t, env]:
                episodes.append(total)
                total = 0
    assert parts == [False, True]
    np.testing.assert_allclose(evidence.correlation[0], np.corrcoef(np.transpose(episodes))[0, 1:])
    np.testing.assert_allclose(evidence.deviation[0], np.std(episodes, 0)[1:])
    score, reward = np.array(episodes)[:, 0], np.array(episodes)[:, 1:] @ [2, -3]
    (agreement,) = evidence.agreement(np.array([[2, -3]]))
    assert agreement == pytest.approx(np.corrcoef(score, reward)[0, 1])


@pytest.mark.parametrize("rare", [False, True])
def test_unrelated_terms_seldom_look_related_even_while_all_rise_with_training(rare):
    rng, evidence, largest = np.random.default_rng(0), Evidence(200, 32, np.array([0.99])), 0
    for rollout in range(60):
        drawn = rng.random((1, 32, 201)) < 0.03 if rare else rng.normal(size=(1, 32, 201))
        told(evidence, drawn[..., 1:] + rollout, drawn[..., 0] + rollout, np.ones((1, 32), bool))
        largest = np.maximum(largest, abs(evidence.significance))
    assert (largest > 3.5).mean() <= 0.02
    assert 0.6 < evidence.significance.std() < 1.2
