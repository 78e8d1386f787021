"""A score does not favour the episodes, or the lives, that end first."""

import gymnasium as gym
import numpy as np
import pytest

import lirpg
from lirpg.envs.scoring import Queue
from lirpg.runs import identity
from lirpg.runs.folder import RunFolder
from tests.tools import assert_same_run, tiny

LUCK = {"env.factory": "tests.envs.test_scoring:Luck", "algo": "a2c", "a2c.rollout_steps": 2}


class Luck(gym.Env):
    """A quarter of the tasks pay 1 at once, and the rest pay 0 after `length` steps."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, length=12):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        if seed is not None:
            self.lucky = self.np_random.random() < 0.25
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        info = {"success": self.lucky}
        return np.zeros(1, np.float32), float(self.lucky), self.lucky, self.t == self.length, info


def copies(count, steps_each):
    return {"env.num_envs": count, "total_steps": count * steps_each, "log_every": 2 * count}


def lives(count, steps_each):
    own = {"env.num_envs": 1, "lifetime.episodes": 2, "lifetime.parallel": count}
    return copies(count, steps_each) | own


@pytest.mark.parametrize(
    "settings",
    [copies(128, 6), copies(128, 12), copies(128, 20), lives(4, 10), lives(8, 10), lives(64, 36)],
    ids=["early", "as the long end", "later", "4 lives", "8 lives", "64 lives"],
)
def test_a_quarter_are_lucky_whenever_the_run_ends(tmp_path, settings):
    run = lirpg.train(tiny(LUCK, settings, run_dir=tmp_path))
    assert run.summary["final_return"] == pytest.approx(0.25, abs=0.13)
    assert run.summary["success_rate"] == run.summary["final_return"]
    assert identity.damage(RunFolder(run.path)) is None


@pytest.mark.parametrize("sizes", [copies, lives])
def test_a_run_that_was_scored_late_is_extended_exactly(tmp_path, sizes):
    whole = lirpg.train(tiny(LUCK, sizes(8, 40), {"log_every": 1}, run_dir=tmp_path / "whole"))
    cut = lirpg.train(tiny(LUCK, sizes(8, 6), {"log_every": 1}, run_dir=tmp_path / "cut"))
    assert_same_run(whole.path, lirpg.resume(cut.path, total_steps=320).path)


def test_an_episode_that_never_ends_does_not_hold_back_the_score_for_ever():
    queue = Queue(8)
    passed = [queue.passed([(place, place)], oldest=0) for place in range(1, 201)]
    assert [place for some in passed for place in some] == list(range(1, 41))
