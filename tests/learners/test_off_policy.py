"""What DDPG, TD3 and SAC share: the ratio of updates, and observations of any size."""

import warnings

import gymnasium as gym
import numpy as np
import pytest

import lirpg
from lirpg.config.settings import group_name
from tests.tools import LIRPG, assert_same_run, tiny, trained

ALGOS = ["ddpg", "td3", "sac"]
SAC = {"sac.hidden": [8], "sac.batch_size": 8, "sac.warmup_steps": 20, "sac.buffer_size": 100}


class Aim(gym.Env):
    """The best action is a target, which is seen times `scale`."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, scale=1.0, bound=np.inf, shift=1):
        self.shift = shift
        self.scale, self.observation_space = scale, gym.spaces.Box(-bound, bound, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1)
        return np.float32([self.scale * (self.target + self.shift) / 2]), {}

    def step(self, action):
        return np.zeros(1, np.float32), -((action[0] - self.target) ** 2), True, False, {}


def aim(algo, *layers, **keys):
    env = {"env.factory": "tests.learners.test_off_policy:Aim", "algo": algo}
    return tiny(env, SAC if algo == "sac" else {}, *layers, **keys)


@pytest.mark.parametrize(("every", "updates"), [(0.5, 24), (1.5, 8), (1 / 3, 36)])
@pytest.mark.parametrize("algo", ALGOS)
def test_a_fraction_of_a_transition_earns_an_update(algo, every, updates):
    config = aim(algo, {f"{'sac' if algo == 'sac' else 'ddpg'}.update_every": every})
    learner = trained(config, 16)[0].learner  # 32 transitions, of which 20 are the warm-up
    assert learner.critic.state.moments[0].item() == updates


def test_a_whole_ratio_names_the_same_group_however_it_is_written():
    with warnings.catch_warnings(action="error"):
        stored = aim("ddpg", {"ddpg.update_every": 2.0}).model_dump()
    assert repr(stored["ddpg"]["update_every"]) == "2"
    assert group_name(stored) == group_name(aim("ddpg", {"ddpg.update_every": 2}).model_dump())


@pytest.mark.parametrize("algo", ALGOS)
def test_the_size_of_the_observations_does_not_change_what_is_learned(algo, tmp_path):
    def actions(scale, normalize):
        settings = {"env.kwargs.scale": scale, "env.normalize_obs": normalize, "total_steps": 60}
        run = lirpg.train(aim(algo, settings, run_dir=tmp_path / str(scale)))
        seen = scale * np.linspace(0, 1, 5, dtype=np.float32)[:, None]
        return lirpg.load(run.path).predict(seen, deterministic=True)[0]

    expected = actions(1, True)
    for scale in (1000, 2, 0.01):
        np.testing.assert_allclose(actions(scale, "auto"), expected, atol=2e-3)


@pytest.mark.parametrize(("bound", "normalized"), [(1, False), (1000, True), (3e38, False)])
def test_observations_that_may_grow_large_are_normalised(bound, normalized):
    config = aim("ddpg", {"env.kwargs": {"bound": bound, "shift": 0}})
    assert trained(config, 10)[0].learner.normalizer.enabled == normalized


@pytest.mark.parametrize("scale", [100, 0.01])
def test_observations_around_zero_are_normalised_for_their_size(scale):
    config = aim("ddpg", {"env.kwargs": {"scale": scale, "shift": 0}})
    assert trained(config, 10)[0].learner.normalizer.enabled


@pytest.mark.parametrize("stop", [10, 30])
def test_both_resume_exactly(tmp_path, stop):
    keys = LIRPG | {"env.kwargs.scale": 1000, "ddpg.update_every": 0.75, "log_every": 10}
    whole = lirpg.train(aim("td3", keys, total_steps=40, run_dir=tmp_path / "whole"))
    cut = lirpg.train(aim("td3", keys, total_steps=stop, run_dir=tmp_path / "cut"))
    assert_same_run(whole.path, lirpg.resume(cut.path, total_steps=40).path)
