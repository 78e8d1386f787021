"""The classic tasks against gymnasium's own."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import lirpg  # noqa: F401 (registers the ids)

# The states to step from, which reach every wall, speed limit and ending.
RANGES = {
    "CartPole-v1": ([-2.6, -3, -0.25, -3], [2.6, 3, 0.25, 3]),
    "Pendulum-v1": ([-10, -8], [10, 8]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Acrobot-v1": ([-3.14, -3.14, -12.5, -28], [3.14, 3.14, 12.5, 28]),
}
ARGUMENTS = [
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("Pendulum-v1", {"g": 3.7}),
    ("MountainCar-v0", {"goal_velocity": 0.04}),
]


@pytest.mark.parametrize(("name", "kwargs"), [(name, {}) for name in RANGES] + ARGUMENTS)
def test_a_step_from_the_same_state_is_the_same(name, kwargs):
    ours, theirs = (gym.make(prefix + name, **kwargs).unwrapped for prefix in ("lirpg/", ""))
    rng, space, endings = np.random.default_rng(0), theirs.action_space, set()
    for state in rng.uniform(*RANGES[name], (500, len(RANGES[name][0]))):
        action = rng.uniform(-3, 3, 1) if space.shape else rng.integers(space.n)
        theirs.reset()
        ours.state, theirs.state = torch.tensor(state), state
        got, expected = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(ours.state, theirs.state, rtol=1e-8, atol=1e-10)
        np.testing.assert_allclose(got[0], expected[0], atol=1e-6)
        assert got[1] == pytest.approx(expected[1], abs=1e-12) and got[2:] == expected[2:]
        endings.add(got[2])
    assert endings == {False, name != "Pendulum-v1"}


@pytest.mark.parametrize("name", RANGES)
def test_one_seed_gives_the_same_starts_and_the_same_episode(name):
    ours, theirs = gym.make(f"lirpg/{name}"), gym.make(name)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    for seed in range(50):
        np.testing.assert_allclose(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0], atol=1e-7)
    # gymnasium rounds Acrobot's start to float32, and a chaotic system would amplify that.
    theirs.unwrapped.state = ours.unwrapped.state.numpy().copy()
    theirs.action_space.seed(0)
    done = False
    while not done:
        action = theirs.action_space.sample()
        action = action.astype(float) if action.shape else action
        got, expected = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(got[0], expected[0], atol=1e-5)
        assert got[1] == pytest.approx(expected[1]) and got[2:] == expected[2:]
        done = got[2] or got[3]


def test_gymnasiums_own_argument_lengthens_an_episode():
    env = gym.make("lirpg/MountainCar-v0", max_episode_steps=210)
    env.reset(seed=0)
    assert [env.step(1)[3] for _ in range(210)] == [False] * 209 + [True]
