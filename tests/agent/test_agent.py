import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import lirpg
from lirpg.cli import main
from lirpg.plain import unpack
from lirpg.runs import checkpoint
from lirpg.training.preparing import state_for
from tests.tools import DDPG, LIRPG, assert_same_run, comparable, metrics, tiny

PENDULUM = {"env.id": "Pendulum-v1", "env.kwargs": {"max_episode_steps": 13}}
OBS, ACTION = np.float32([[1, 0, 3], [0, -1, -2]]), np.float32([[1.5], [-0.5]])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"run_dir": tmp_path_factory.mktemp("run"), "env.reward_delay": 5, "eval_every": 160}
    return lirpg.train(tiny(LIRPG, PENDULUM, settings))


def test_a_loaded_agent_acts_as_it_did_in_training_and_changes_no_statistic(run):
    agent = lirpg.load(run.path)
    before = comparable(agent._state.learner.normalizer.state_dict(0))
    assert before["count"] == 160
    assert agent.evaluate(1) == [(run.summary["eval_return"], 13)]
    assert comparable(agent._state.learner.normalizer.state_dict(0)) == before


def test_predict_takes_one_observation_or_a_batch(run):
    agent = lirpg.load(run.path)
    actions, _ = agent.predict(OBS, deterministic=True)
    np.testing.assert_allclose(agent.predict(OBS[1], deterministic=True)[0], actions[1], atol=1e-6)
    assert not np.array_equal(agent.predict(OBS)[0], agent.predict(OBS)[0])
    with pytest.raises(lirpg.UsageError, match="does not fit"):
        agent.predict(np.zeros(6))


def test_the_reward_metrics_are_logged(run):
    names = "reward/mean reward/std reward/saturation reward/hidden_correlation meta/grad_norm"
    assert {*names.split(), "meta/gain", "final_return"} <= set(metrics(run.path)[0])
    assert (run.path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_the_rewards_history_ends_at_the_present_reward(run):
    agent = lirpg.load(run.path)
    (start, first), *_, (end, last) = agent.reward_history()
    assert (start, end) == (0, 160)
    assert np.array_equal(last(OBS, ACTION), agent.intrinsic_reward(OBS, ACTION))
    assert not np.array_equal(first(OBS, ACTION), last(OBS, ACTION))


@pytest.mark.filterwarnings("ignore:Evaluation environment")
def test_stable_baselines_evaluates_the_agent_and_trains_on_its_reward(run):
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    agent, env = lirpg.load(run.path), gym.make("Pendulum-v1", max_episode_steps=13)
    assert evaluate_policy(agent, env, 2, return_episode_rewards=True)[1] == [13, 13]
    model = PPO("MlpPolicy", lirpg.RewardWrapper(env, run.path), n_steps=8, batch_size=8).learn(8)
    seen = model.rollout_buffer
    expected = agent.intrinsic_reward(seen.observations, seen.actions.clip(-2, 2))
    np.testing.assert_allclose(seen.rewards.flatten(), expected, atol=1e-5)
    with pytest.raises(lirpg.UsageError, match="observation_space"):
        lirpg.RewardWrapper(gym.make("CartPole-v1"), run.path)


@pytest.mark.parametrize("learner", [PENDULUM | {"env.rescale_actions": False}, DDPG])
@pytest.mark.parametrize("frozen", [True, False])
def test_a_saved_reward_trains_a_new_agent(run, learner, frozen, tmp_path):
    lender = shutil.copytree(run.path, tmp_path / "lender")
    settings = learner | {"intrinsic.load_from": lender, "intrinsic.frozen": frozen, "seed": 1}
    whole = lirpg.train(tiny(settings, run_dir=tmp_path / "a", total_steps=64)).path
    half = lirpg.train(tiny(settings, run_dir=tmp_path / "b", total_steps=32)).path
    shutil.rmtree(lender)
    assert_same_run(whole, lirpg.resume(half, total_steps=64).path)
    agent, original = lirpg.load(whole), lirpg.load(run.path).intrinsic_reward(OBS, ACTION)
    assert np.array_equal(agent.reward_history()[0][1](OBS, ACTION), original)
    assert np.array_equal(agent.intrinsic_reward(OBS, ACTION), original) == frozen


def test_a_saved_reward_for_other_spaces_is_refused(run, tmp_path):
    with pytest.raises(lirpg.UsageError, match="spaces of Pendulum-v1"):
        lirpg.train(tiny({"intrinsic.load_from": run.path}, run_dir=tmp_path / "new"))
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("suffix", ["mp4", "gif"])
def test_eval_records_a_video_with_no_display(run, suffix, tmp_path, monkeypatch, capsys):
    import imageio.v2 as imageio

    monkeypatch.delenv("DISPLAY", raising=False)
    assert main(["eval", str(run.path), "--episodes=2", f"--video={tmp_path}/a.{suffix}"]) == 0
    assert "over 2 episodes" in capsys.readouterr().out
    frames = imageio.mimread(tmp_path / f"a.{suffix}")
    assert len(frames) == 13 and not np.array_equal(frames[0], frames[-1])


@pytest.mark.parametrize("name", ["ppo-lirpg", "a2c-redistribute", "td3-lirpg"])
def test_runs_in_format_1_still_open(name, tmp_path):
    fixture = Path(__file__).parent / "format_1" / name
    run = shutil.copytree(fixture, tmp_path / name)
    agent, expected = lirpg.load(run), torch.load(fixture / "expected.pt")
    np.testing.assert_allclose(agent.predict(OBS, deterministic=True)[0], expected[0], atol=1e-5)
    np.testing.assert_allclose(agent.intrinsic_reward(OBS, ACTION), expected[1], atol=1e-5)
    assert len(agent.reward_history()) == 1
    assert lirpg.resume(run, total_steps=64).summary["steps"] == 64


def test_observations_that_were_stored_normalised_mean_the_same_on_resuming():
    fixture = Path(__file__).parent / "format_1/a2c-redistribute"
    saved = checkpoint.read(fixture / "checkpoint.pt")["learner"]
    stored = unpack(torch.load(fixture / "checkpoint.pt"))["learner"]["intrinsic"]["memory"]["obs"]
    state = state_for(lirpg.load_config(fixture / "config.yaml"))
    state.load_state_dict(0, saved)
    source = state.reward.components["intrinsic"].term
    np.testing.assert_allclose(source.normalize(source.obs), stored, atol=1e-5)
