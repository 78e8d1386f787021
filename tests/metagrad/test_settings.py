"""`meta.learn`: the learner's γ, λ and entropy weight as parts of η."""

import numpy as np
import pytest
import torch

import lirpg
from lirpg.checks.check import check
from lirpg.checks.finite_differences import float64
from tests.tools import DDPG, LIRPG, assert_same_run, metrics, tiny, trained, weights

START = {"gamma": 0.6, "gae_lambda": 0.7, "entropy_coef": 0.02}


def config(names, *layers, algo="ppo", **keys):
    own = {key if key == "gamma" else f"{algo}.{key}": value for key, value in START.items()}
    return tiny(own, {"meta.learn": names, "algo": algo}, *layers, **keys)


@pytest.mark.parametrize("name", START)
@pytest.mark.parametrize(
    ("algo", "more"),
    [("ppo", {}), ("ppo", {"meta.reward_every": 2}), ("a2c", {"meta.unroll": 2})],
    ids=["ppo", "every", "a2c"],
)
def test_each_setting_passes_the_check(name, algo, more):
    report = check(config(name, more, algo=algo))
    assert report.ok and "finite differences" in str(report), str(report)
    assert f"settings.{name}" in str(report) and f"settings.{name}" not in report.flow.problems


@pytest.mark.parametrize("algo", ["ppo", "a2c"])
def test_they_are_logged_and_resume_exactly_beside_a_learned_reward(algo, tmp_path):
    more = LIRPG | {"meta.unroll": 3}
    whole = lirpg.train(config([*START], more, algo=algo, run_dir=tmp_path / "a"))
    half = lirpg.train(config([*START], more, algo=algo, run_dir=tmp_path / "b", total_steps=80))
    assert_same_run(whole.path, lirpg.resume(half.path, total_steps=160).path)
    for name, start in START.items():
        last = metrics(whole.path)[-1][f"meta/{name}"]
        assert last == whole.summary[f"meta/{name}"] == pytest.approx(start, rel=0.3)
        assert last != pytest.approx(start, rel=1e-5)


@pytest.mark.parametrize("unroll", [1, 3])
def test_the_learner_trains_on_their_present_values(unroll):
    """With 3, the last two steps on each rollout are outside any unroll."""
    fixed = {"env.normalize_reward": False, "meta.unroll": unroll, "meta.frozen": True}
    wanted = {"gamma": 0.9, "ppo.gae_lambda": 0.2, "ppo.entropy_coef": 0.5}
    with float64():
        state, rollout = trained(config([*START], fixed), 0)
        plain, _ = trained(tiny(fixed, wanted), 0)
        params = state.meta.eta.state.params.clone()
        params[0, -3:] = torch.tensor([np.log(9), np.log(0.25), np.log(0.5)])
        state.meta.eta.state = state.meta.eta.state._replace(params=params)
        for each in state, plain:
            each.meta.update(rollout)
    torch.testing.assert_close(state.learner.actor.state, plain.learner.actor.state)


@pytest.mark.parametrize("seed", range(3))
def test_noise_cannot_carry_them_out_of_bounds(seed, tmp_path):
    keys = {"meta.learn_lr": 300, "meta.gamma": 0.9, "log_every": 16}
    rows = metrics(lirpg.train(config([*START], keys, seed=seed, run_dir=tmp_path)).path)
    gamma, entropy = ([row[f"meta/{name}"] for row in rows] for name in ("gamma", "entropy_coef"))
    assert {0.5, 0.9} & set(np.round(gamma, 5).tolist()), "no bound was reached"
    assert min(gamma) > 0.4999 and max(gamma) < 0.9001 and max(entropy) < 0.2001


def test_frozen_settings_stay(tmp_path):
    run = lirpg.train(config([*START], {"meta.frozen": True}, run_dir=tmp_path))
    assert {name: run.summary[f"meta/{name}"] for name in START} == pytest.approx(START)


def test_the_objective_keeps_its_own_discount():
    env = {"env.id": "tests.toys:Counter-v0", "env.num_envs": 1, "env.normalize_reward": False}
    state, rollout = trained(config("gamma", env, {"meta.gae_lambda": 1}), 0, 8)
    data = state.meta.data(rollout)
    np.testing.assert_allclose(
        (data.judged + data.samples.advantage)[0, :3], [2.9701, 1.99, 1], 1e-5
    )


def test_a_short_sight_grows(tmp_path):
    settings = {"meta.learn": "gamma", "gamma": 0.5, "total_steps": 10_240, "compile": False}
    run = lirpg.train(lirpg.load_config("terms/cartpole-plain", settings | {"run_dir": tmp_path}))
    assert run.summary["meta/gamma"] > 0.8


def test_members_with_their_own_starts_learn_as_they_do_alone(tmp_path):
    with float64():
        own = [config([*START], gamma=g, run_dir=tmp_path / str(g)) for g in (0.5, 0.8)]
        together = lirpg.train_together(own)[1]
        alone = lirpg.train(config([*START], gamma=0.8, run_dir=tmp_path / "alone"))
    torch.testing.assert_close(weights(together), weights(alone))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"meta.learn": "lr"}, "gamma.*gae_lambda.*entropy_coef"),
        ({"meta.learn": "entropy_coef"}, "Set ppo.entropy_coef"),
        (DDPG | {"meta.learn": "gamma"}, "needs algo=ppo"),
    ],
)
def test_what_cannot_be_learned_is_refused(settings, reason):
    with pytest.raises(lirpg.UsageError, match=reason):
        tiny(settings)
