"""Sizes that no run could have."""

import re

import pytest
import torch

import lirpg
from lirpg.cli import main
from lirpg.engine import sizes
from lirpg.envs.factory import probe
from lirpg.training import validate
from tests.lifetimes import families
from tests.tools import DDPG, LIRPG, tiny, trained, weights

A2C = {"algo": "a2c"}


@pytest.mark.parametrize(
    ("base", "key", "value"),
    [
        ({}, "network.hidden", [1e6, 1e6]),
        ({}, "network.hidden", [8] * 5000),
        ({}, "env.num_envs", 1e6),
        ({}, "ppo.rollout_steps", 1e12),
        ({}, "ppo.rollout_steps", 10**400),
        ({}, "ppo.epochs", 1e9),
        ({}, "threads", 1e10),
        ({}, "total_steps", 10**400),
        ({}, "ppo.lr", 1e300),
        ({}, "ppo.max_grad_norm", 1e300),
        (LIRPG, "meta.reward_every", 10**400),
        (LIRPG, "intrinsic.weight", -1e300),
        (DDPG, "ddpg.update_every", 1e12),
        ({}, "eval_episodes", 1e9),
        (A2C, "a2c.rollout_steps", 1e12),
        (A2C | LIRPG, "meta.unroll", 10_000),
        (DDPG | LIRPG, "meta.unroll", 10_000),
        (DDPG | LIRPG, "network.hidden", [1e6, 1e6]),
        (DDPG, "ddpg.hidden", [1e6, 1e6]),
        (DDPG, "ddpg.batch_size", 1e12),
        (DDPG, "ddpg.buffer_size", 1e13),
        (DDPG | {"ddpg.buffer_size": 1e6}, "ddpg.n_step", 1e5),
        (DDPG | {"algo": "td3"}, "td3.policy_delay", 1e9),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_key_to_blame_is_named_before_any_folder(tmp_path, base, key, value):
    with pytest.raises(lirpg.UsageError, match=rf"^(with )?{key}\b"):
        lirpg.train(tiny(base, {key: value}, run_dir=tmp_path / "run"))
    assert not (tmp_path / "run").exists()


def test_the_size_that_is_suggested_is_the_largest_that_fits(monkeypatch):
    monkeypatch.setattr(sizes, "memory_limit", lambda: 1e7)
    with pytest.raises(lirpg.UsageError) as refusal:
        validate(tiny(DDPG, {"ddpg.buffer_size": 1_000_000}))
    most = int(re.search(r"buffer_size to ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    validate(tiny(DDPG, {"ddpg.buffer_size": most}))
    with pytest.raises(lirpg.UsageError):
        validate(tiny(DDPG, {"ddpg.buffer_size": most + 1}))


def test_a_size_that_the_learner_does_not_read_is_no_obstacle():
    validate(tiny(A2C, {"ppo.epochs": 1e9, "ddpg.buffer_size": 1e13, "meta.unroll": 1e6}))


def test_the_footprint_is_near_what_a_replay_buffer_takes():
    config = tiny(DDPG, {"ddpg.buffer_size": 1_000_000})
    columns = trained(config, 1)[0].learner.replay[0].columns.values()
    taken = sum(column.nbytes for column in columns)
    assert taken <= sizes.footprint(config, probe(config)) < 1.01 * taken


def test_a_huge_limit_on_the_gradient_is_no_limit(tmp_path):
    huge, none = (
        lirpg.train(tiny({"ppo.max_grad_norm": norm}, run_dir=tmp_path / str(norm), total_steps=16))
        for norm in (1e30, None)
    )
    torch.testing.assert_close(weights(huge), weights(none))


def test_the_number_of_lives_that_is_suggested_fits(monkeypatch):
    monkeypatch.setattr(sizes, "memory_limit", lambda: 1e7)
    with pytest.raises(lirpg.UsageError, match=r"^with lifetime\.parallel") as refusal:
        validate(families.tiny({"lifetime.parallel": 16_000}))
    most = re.search(r"parallel to ([\d,]+)", str(refusal.value))[1].replace(",", "")
    validate(families.tiny({"lifetime.parallel": int(most)}))


def test_tables_are_not_refused_for_the_size_of_a_network():
    validate(families.tiny({"network.hidden": [1e6, 1e6]}))


@pytest.mark.parametrize("seeds", ["2000", "1e308"])
def test_too_many_seeds_are_refused_even_if_they_train_in_turn(
    seeds, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("lirpg.training.population.memory_limit", lambda: 2e8)
    settings = families.TINY | {"lifetime.parallel": 16_000, "run_dir": tmp_path / "new"}
    words = [f"--{key}={value}" for key, value in settings.items()]
    assert main(["train", "lifetime/rooms", f"--seeds={seeds}", *words]) == 2
    assert "or fewer at a time" in capsys.readouterr().err and not (tmp_path / "new").exists()
