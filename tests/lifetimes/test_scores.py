"""A run over lifetimes scores what a run with one agent would."""

import gymnasium as gym
import numpy as np
import pytest

import lirpg
from tests.tools import trained


class Clock(lirpg.Task):
    """Pays 1 a step, so the return is the time limit."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)
    max_steps, reset_noise = 5, 1

    def reset(self, noise):
        return noise

    def step(self, state, action, noise):
        return state, 1 + 0 * state[..., 0], state[..., 0] < 0, {}


class Throttle(Clock):
    action_space, max_steps = gym.spaces.Box(-1, 1, (1,)), 1

    def step(self, state, action, noise):
        return state, action[..., 0].abs(), state[..., 0] < 0, {}


class Echo(Clock):
    """It shows the action that it was given."""

    observation_space = action_space = gym.spaces.Box(np.float32([0, -3]), np.float32([10, -1]))
    reset_noise = 2

    def reset(self, noise):
        return noise * noise.new_tensor([1, -1]) - noise.new_tensor([0, 1])

    def step(self, state, action, noise):
        return action, 0 * state[..., 0], state[..., 0] < 0, {}


lirpg.tasks.register("LifeEcho-v0", Echo)
lirpg.tasks.register("LifeClock-v0", Clock)
lirpg.tasks.register("LifeThrottle-v0", Throttle)


def final_return(folder, settings):
    lives = {"lifetime.episodes": 2, "lifetime.parallel": 2, "total_steps": 60, "compile": False}
    config = lirpg.load_config(None, lives | {"eval_every": 0, "run_dir": folder} | settings)
    return lirpg.train(config).summary["final_return"]


@pytest.mark.parametrize("limit", [3, 9])
def test_a_given_time_limit_replaces_the_tasks_own(tmp_path, limit):
    settings = {"env.id": "LifeClock-v0", "env.kwargs.max_episode_steps": limit}
    assert final_return(tmp_path, settings) == limit


def test_actions_are_clipped_to_their_bounds(tmp_path):
    assert (
        0.8 < final_return(tmp_path, {"env.id": "LifeThrottle-v0", "network.initial_std": 9}) <= 1
    )


@pytest.mark.parametrize("wrappers", [[], ["gymnasium.wrappers:RecordEpisodeStatistics"]])
@pytest.mark.parametrize("keys", [{"env.num_envs": 2}, {"lifetime.episodes": 99}])
def test_uneven_bounds_give_a_life_the_actions_that_they_give_a_run(keys, wrappers):
    settings = {"env.id": "LifeEcho-v0", "env.wrappers": wrappers, "algo": "a2c", "compile": False}
    _, rollout = trained(lirpg.load_config(None, settings | keys), 0, 20)
    assert (abs(rollout.action) > 1).any() and (abs(rollout.action) < 1).any()
    expected = [5, -2] + [5, 1] * rollout.action.clip(-1, 1)
    np.testing.assert_allclose(rollout.next_obs, expected, atol=1e-5)
