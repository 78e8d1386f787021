"""Sizes that no run could have."""

import re

import pytest

import lirpg
from lirpg.envs.factory import probe
from lirpg.trainers import sizes
from lirpg.training import validate
from tests.tools import DDPG, LIRPG, tiny, trained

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
    columns = trained(config, 1)[0].replay.columns.values()
    taken = sum(column.nbytes for column in columns)
    assert taken <= sizes.footprint(config, probe(config)) < 1.01 * taken
