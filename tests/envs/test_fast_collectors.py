"""The faster ways to collect must give what the plain one does."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lirpg
from lirpg.envs.accounts import Accounts
from lirpg.envs.factory import make
from lirpg.envs.native import Native
from lirpg.envs.on_tensors import OnTensors
from lirpg.members import Members
from lirpg.trees import mapped
from tests.envs.collecting import listed
from tests.tools import assert_same_run, tiny, trained


@given(st.integers(0, 1000), st.sampled_from([1, 3, "episode"]), st.integers(1, 19))
def test_the_accounts_equal_a_plain_loop(seed, delay, cut):
    rng = np.random.default_rng(seed)
    reward, over = rng.normal(size=(20, 2)), rng.random((20, 2)) < 0.15
    done = over | (rng.random((20, 2)) < 0.1)
    accounts = Accounts(Members([tiny({"env.reward_delay": delay, "gamma": 0.9})]), 2)
    ended, payments = [], []
    for part in (np.s_[None, :cut], np.s_[None, cut:]):
        ended += listed(accounts.episodes(reward[part], over[part]))
        payments.append(accounts.pay(reward[part], done[part])[0][0])
    paid, episodes, discounted = np.zeros((20, 2)), [], []
    for env in range(2):
        held, start, running = [], 0, 0
        for t in range(20):
            held.append(reward[t, env])
            if done[t, env] or len(held) == delay:
                paid[t, env], held = sum(held), []
            discounted.append(running := 0.9 * running + paid[t, env])
            running *= not done[t, env]
            if over[t, env]:
                episodes.append((2 * t + 2, env, reward[start : t + 1, env].sum(), t + 1 - start))
                start = t + 1
    np.testing.assert_allclose(np.concatenate(payments), paid, atol=1e-6)
    expected = [(step, total, length) for step, _, total, length in sorted(episodes)]
    np.testing.assert_allclose(ended, expected)
    assert accounts.returns.var[0] == pytest.approx(np.var(discounted))


def test_the_native_cartpole_gives_the_same_run_and_resumes(tmp_path, monkeypatch):
    settings = {"env.num_envs": 4, "total_steps": 320, "checkpoint_every": 64}
    assert isinstance(trained(tiny(settings), 0)[0].collector.envs.own[0].vector, Native)
    half = lirpg.train(tiny(settings, run_dir=tmp_path / "a", total_steps=96))
    native = lirpg.resume(half.path, total_steps=320)
    monkeypatch.setattr("lirpg.envs.copies.has_native_form", lambda *_: False)
    assert_same_run(native.path, lirpg.train(tiny(settings, run_dir=tmp_path / "b")).path)


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_a_tensor_rollout_is_what_gymnasium_would_have_done(name):
    config = tiny({"env.id": f"lirpg/{name}", "env.kwargs": {"max_episode_steps": 11}})
    state, rollout = trained(config, 1, 40)
    rollout = rollout.of(0)
    assert isinstance(state.collector.envs, OnTensors)
    env = make(tiny({"env.id": name}).env).unwrapped
    for t in range(40):
        obs = rollout.obs[t, 0].astype(float)
        env.reset()
        env.state = obs if name == "CartPole-v1" else np.array([np.arctan2(obs[1], obs[0]), obs[2]])
        after, reward, ended, *_ = env.step(state.spaces.decode_actions(rollout.action[t])[0])
        np.testing.assert_allclose(rollout.next_obs[t, 0], after, atol=1e-5)
        assert (rollout.reward[t, 0], rollout.terminated[t, 0]) == (
            pytest.approx(reward, 1e-4),
            ended,
        )
    goes_on = ~rollout.done[:-1]
    assert np.array_equal(rollout.obs[1:][goes_on], rollout.next_obs[:-1][goes_on])
    assert np.diff(np.flatnonzero(rollout.done[:, 0])).max() == 11


def test_the_compiled_step_acts_as_the_policy_does():
    state, rollout = trained(tiny({"env.id": "lirpg/Pendulum-v1"}), 2)
    learner, obs = state.learner, rollout.obs[0, 0]
    acting = mapped(lambda x: x[0], learner.acting_state())
    found, _ = learner.choosers[0](acting, torch.tensor(obs), torch.zeros(2, 1), None)
    np.testing.assert_allclose(found, learner.act(obs, None), atol=1e-7)


@pytest.mark.parametrize("wrappers", [[], ["gymnasium.wrappers:OrderEnforcing"]])
def test_a_family_keeps_its_task_across_a_resume(wrappers, tmp_path):
    settings = {"env.id": "lirpg/RandomABC-v0", "env.wrappers": wrappers}
    whole = lirpg.train(tiny(settings, run_dir=tmp_path / "a"))
    half = lirpg.train(tiny(settings, run_dir=tmp_path / "b", total_steps=48))
    assert_same_run(whole.path, lirpg.resume(half.path, total_steps=160).path)


def test_a_task_inside_a_registered_wrapper_keeps_that_wrapper(tmp_path):
    def wrapped():
        doubled = gym.wrappers.TransformReward(gym.make("lirpg/CartPole-v1"), lambda r: 2 * r)
        return gym.wrappers.TimeLimit(doubled, 5)

    gym.register("Doubled-v0", wrapped)
    run = lirpg.train(tiny({"env.id": "Doubled-v0"}, run_dir=tmp_path, total_steps=32))
    assert run.summary["final_return"] == 10
