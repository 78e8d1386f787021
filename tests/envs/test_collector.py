from contextlib import closing
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lirpg.envs.collector import Collector
from lirpg.envs.copies import Copies
from lirpg.envs.factory import make, probe
from lirpg.envs.normalizers import Normalizer
from lirpg.members import Members
from tests.envs.collecting import unstacked
from tests.tools import tiny


def collect(settings, *lengths, seed=0):
    config = tiny({"env.id": "tests.toys:Counter-v0"}, settings, seed=seed)
    spaces = probe(config)
    idle = SimpleNamespace(memory=None, choosers=[])
    idle.explore = lambda obs, _: spaces.zero_actions(*obs.shape[:2])
    with closing(Collector(Copies(Members([config]), spaces, {}))) as collector:
        collector.envs.start(0)
        return [unstacked(collector.collect(idle, n)) for n in lengths]


@pytest.mark.parametrize("subprocess", [False, True])
def test_every_stored_transition_happened(subprocess):
    ((rollout, _, episodes, _),) = collect({"env.subprocess": subprocess}, 7)
    assert rollout.obs[:, 1, 0].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert rollout.next_obs[:, 1, 0].tolist() == [1, 2, 3, 1, 2, 3, 1]
    assert (rollout.reward == 1).all()
    assert episodes == [(6, 3, 3)] * 2 + [(12, 3, 3)] * 2


@given(
    st.lists(st.integers(-9, 9), min_size=1, max_size=12),
    st.integers(1, 6) | st.just("episode"),
    st.booleans(),
    st.integers(1, 2),
)
def test_a_delay_neither_loses_nor_leaks(rewards, delay, truncate, first):
    settings = {"env.kwargs": {"rewards": rewards, "truncate": truncate}, "env.reward_delay": delay}
    parts = collect(settings, first, 3 * len(rewards) - first)
    paid = np.concatenate([part.rollout.reward[:, 0] for part in parts])
    size, expected = len(rewards) if delay == "episode" else delay, np.zeros(len(rewards))
    for start in range(0, len(rewards), size):
        expected[min(start + size, len(rewards)) - 1] = sum(rewards[start : start + size])
    assert paid.tolist() == expected.tolist() * 3


def test_only_before_delay_lets_the_scale_see_the_hidden_reward():
    def scale(rewards, mode):
        settings = {"env.kwargs": {"rewards": rewards}, "env.reward_delay": 3, "gamma": 0.5}
        return collect(settings | {"env.normalize_reward": mode}, 6)[0].rollout.scale

    assert scale([1, 1, 1], True) == scale([5, -4, 2], True) == pytest.approx(1 / np.std([0, 0, 3]))
    assert scale([1, 1, 1], "before_delay") == pytest.approx(1 / np.std([1, 1.5, 1.75]))


def test_rewards_are_clipped_for_training_and_raw_in_the_log():
    settings = {"env.kwargs": {"rewards": [7, 0, -0.5]}, "env.clip_reward": True}
    ((rollout, _, episodes, _),) = collect(settings, 3)
    assert rollout.reward[:, 0].tolist() == [1, 0, -1]
    assert episodes[0] == (6, 6.5, 3)


def test_seeds_share_no_episode():
    starts = [
        collect({"env.id": "CartPole-v1"}, 40, seed=seed)[0].rollout.obs for seed in (0, 1, 0)
    ]
    assert np.array_equal(starts[0], starts[2])
    assert len(np.unique(np.reshape(starts[:2], (-1, 4)), axis=0)) == 160


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_the_normalizer_has_the_statistics_of_all_that_it_saw(sizes):
    rows = np.random.default_rng(0).normal(50, 3, (sum(sizes), 2)).astype(np.float32)
    normalizer = Normalizer(1, (2,), enabled=True)
    for part in np.split(rows, np.cumsum(sizes)[:-1]):
        normalizer.observe(part[None])
    np.testing.assert_allclose(normalizer.mean[0], rows.mean(0), rtol=1e-5)
    np.testing.assert_allclose(normalizer.var[0], rows.astype(float).var(0), atol=1e-9)
    assert normalizer(np.float32([[1e6, -1e6]])).tolist() == [[10, -10]]


def test_atari_trains_on_lives_and_reports_whole_games():
    settings = {"env.id": "BreakoutNoFrameskip-v4", "env.terminal_on_life_loss": True}
    ((rollout, _, episodes, _),) = collect(settings | {"env.num_envs": 1}, 200)
    assert rollout.obs.shape[2:] == (4, 84, 84) and rollout.obs.dtype == np.uint8
    ((_, _, length),) = episodes
    assert rollout.terminated[:length].sum() == 5


def test_a_minatar_episode_does_not_depend_on_the_one_before():
    env = make(tiny({"env.id": "MinAtar/Breakout-v1"}).env, sticky_action_prob=1.0)

    def first_step(last_action):
        env.unwrapped.game.last_action = last_action
        env.reset(seed=0)
        return env.step(0)[0]

    assert np.array_equal(first_step(1), first_step(3))


def test_wrappers_take_kwargs():
    wrapper = {"name": gym.wrappers.TimeLimit, "kwargs": {"max_episode_steps": 2}}
    assert collect({"env.wrappers": [wrapper]}, 2)[0].episodes == [(4, 2, 2)] * 2
