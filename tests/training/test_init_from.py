"""`init_from`: a new run starts from another's policy, critics and normalisers."""

import shutil

import numpy as np
import pytest
import torch

import lirpg
from lirpg.errors import UsageError
from lirpg.runs import checkpoint
from lirpg.training.preparing import state_for
from tests.tools import DDPG, LIRPG, assert_same_run, tiny

PENDULUM = DDPG | {"sac.hidden": [8], "sac.batch_size": 8, "sac.warmup_steps": 20}
# So slow that a run ends with the weights that it began with.
STILL = dict.fromkeys(
    ["ppo.lr", "a2c.lr", "meta.lr"]
    + [f"{algo}.{net}_lr" for algo in ("ddpg", "sac") for net in ("actor", "critic")],
    1e-12,
)


def saved(path):
    return checkpoint.read(path / "checkpoint.pt")


@pytest.mark.parametrize("algo", ["a2c", "ppo", "ddpg", "td3", "sac"])
def test_the_policy_critics_and_normalisers_carry_over(algo, tmp_path):
    own = PENDULUM, LIRPG, {"algo": algo, "total_steps": 32, "env.normalize_reward": True}
    lirpg.train(tiny(*own, {"env.normalize_obs": True}, run_dir=tmp_path / "a"))
    config = tiny(*own, STILL, seed=1, init_from=tmp_path / "a", run_dir=tmp_path / "b")

    obs = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    expected = lirpg.load(tmp_path / "a").predict(obs, deterministic=True)[0]
    learner = state_for(config).learner
    np.testing.assert_array_equal(learner.spaces.decode_actions(learner.act(obs, None)), expected)
    if algo in ("ddpg", "td3"):  # the warm-up follows the policy, with a noise of 0.1
        assert abs(2 * learner.explore(obs[None])[0] - expected).max() < 1

    assert lirpg.train(config).summary["steps"] == 32
    first, second = saved(tmp_path / "a"), saved(tmp_path / "b")
    for name, model in first["learner"]["models"].items():
        for key, weight in model["weights"].items():
            same = torch.allclose(
                weight, second["learner"]["models"][name]["weights"][key], 0, 1e-6
            )
            assert same or key.startswith("reward."), key
            assert not (same and key.startswith("reward.") and key.endswith("weight")), key
    for name, target in second["learner"].get("targets", {}).items():
        weights = second["learner"]["models"][name]["weights"].values()
        assert target.sum().item() == pytest.approx(sum(w.sum() for w in weights).item(), abs=1e-4)
    assert second["learner"]["normalizer"]["count"] == 64
    assert second["collector"]["accounts"]["returns"]["count"] == 64


def test_the_scale_of_the_same_terms_carries_over(tmp_path):
    own = {"terms.one": {"kind": "constant"}, "total_steps": 48}
    lirpg.train(tiny(own, run_dir=tmp_path / "a"))
    lirpg.train(tiny(own, algo="a2c", init_from=tmp_path / "a", run_dir=tmp_path / "b"))
    assert saved(tmp_path / "b")["learner"]["reward"]["statistics"]["returns"][0] == 96


def test_a_resume_is_exact_without_the_source(tmp_path):
    lirpg.train(tiny(DDPG, total_steps=48, run_dir=tmp_path / "source"))
    for name, steps in (("whole", 48), ("parts", 12)):  # the second stops within its warm-up
        own = {"total_steps": steps, "init_from": tmp_path / "source", "run_dir": tmp_path / name}
        lirpg.train(tiny(DDPG, own))
    shutil.rmtree(tmp_path / "source")
    lirpg.resume(tmp_path / "parts", total_steps=48)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return lirpg.train(tiny(DDPG, algo="ppo", run_dir=tmp_path_factory.mktemp("source"))).path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"algo": "sac"}, "has the networks of algo=ppo, not sac"),
        ({"env.id": "CartPole-v1"}, "has the observation_space"),
        ({"network.hidden": [9]}, r"Set network.hidden=\[8\]"),
        ({"network.activation": "relu"}, "Set network.activation=tanh"),
        ({"env.rescale_actions": False}, "Set env.rescale_actions=True"),
        ({"env.normalize_obs": False}, "Set env.normalize_obs=True"),
        ({"network.critic": "tests.training.test_init_from:Linear"}, "do not fit this run's"),
        ({"init_from": "nowhere"}, "init_from: .*nowhere"),
    ],
)
def test_a_mismatch_is_named_before_training(source, change, message, tmp_path):
    config = tiny(DDPG, {"algo": "ppo", "init_from": source}, change, run_dir=tmp_path / "run")
    with pytest.raises(UsageError, match=message):
        lirpg.train(config)
    assert not (tmp_path / "run").exists()


class Linear(torch.nn.Linear):
    def __init__(self, observation_space, action_space):
        super().__init__(observation_space.shape[0], 1)
