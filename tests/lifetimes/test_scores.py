"""A run over lifetimes scores what a run with one agent would."""

import gymnasium as gym
import pytest

import lirpg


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
