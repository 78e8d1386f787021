"""A script that trains one run after another does not pile up their simulators."""

import gc
import weakref

import gymnasium as gym
import pytest

import lirpg
from tests.tools import DDPG, tiny

ALIVE = weakref.WeakSet()
COUNTED = {"env.factory": "tests.training.test_memory:counted"}
LIVES = {"lifetime.episodes": 2, "lifetime.parallel": 2, "env.num_envs": 1}


def counted(**_):
    env = gym.make("Pendulum-v1", max_episode_steps=8)
    ALIVE.add(env.unwrapped)
    return gym.wrappers.MaxAndSkipObservation(env, 2)


@pytest.fixture(autouse=True)
def no_garbage_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("keys", [{"eval_every": 16}, DDPG, LIVES], ids=["ppo", "ddpg", "lives"])
def test_a_finished_run_keeps_no_environment(keys, tmp_path):
    during = []
    lirpg.train(tiny(COUNTED, keys, run_dir=tmp_path), callback=lambda _: during.append(len(ALIVE)))
    assert during[0] and not ALIVE


def test_a_finished_population_keeps_no_environment(tmp_path):
    lirpg.train_together([tiny(COUNTED, seed=s, run_dir=tmp_path / str(s)) for s in range(2)])
    assert not ALIVE
