"""Terms and outcomes are read from `info` as the environment meant them."""

from collections import namedtuple

import gymnasium as gym
import numpy as np
import pytest
import torch

import lirpg
from tests.tools import metrics, tiny

HERE = "tests.envs.test_info"
LIVES = {"lifetime.episodes": 2, "lifetime.parallel": 2, "env.num_envs": 1}
Pair = namedtuple("Pair", "near far")
FORMS = {
    "nested": lambda t: {
        "rewards": {"speed": 2.0, "arm.left": {"grip": 4}, 7: 5.0},
        "parts": np.array([1.0, 3.0]),
        "table": [[0, 1], torch.tensor([6.0, 0.0])],
        "pair": Pair(7.0, 0.0),
        "rewards.flat": 8.0,
    },
}


class Eight(gym.Env):
    """Episodes of eight steps, which pay nothing. `form` chooses the `info` of step t."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, form):
        self.form = FORMS[form]

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), 0.0, False, self.t == 8, self.form(self.t)


class Parts(lirpg.Task):
    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)
    max_steps, reset_noise = 8, 1

    def reset(self, noise):
        return noise

    def step(self, state, action, noise):
        zero = 0 * state[..., 0]
        info = {"rewards": {"speed": zero + 2}, "parts": torch.stack([zero, zero + 3], -1)}
        return state, zero, zero > 0, info


lirpg.tasks.register("Parts-v0", Parts)


def train(folder, form, *layers):
    env = {"env.factory": f"{HERE}:Eight", "env.kwargs": {"form": form}} if form else {}
    return lirpg.train(tiny(env, {"total_steps": 32}, *layers, run_dir=str(folder / "run")))


@pytest.mark.parametrize(
    ("key", "each"),
    [
        ("rewards.speed", 2),
        ("parts.1", 3),
        ("rewards.arm.left.grip", 4),
        ("rewards.7", 5),
        ("table.1.0", 6),
        ("pair.near", 7),
        ("rewards.flat", 8),
    ],
)
def test_a_dotted_key_reaches_into_info(tmp_path, key, each):
    settings = {"env.reward_from": key, "env.log": [key], "terms.part": {"key": key}}
    run = train(tmp_path, "nested", settings)
    assert (run.summary["final_return"], run.summary[f"info/{key}"]) == (8 * each, each)
    assert metrics(run.path)[-1]["terms/part/mean"] == each


@pytest.mark.parametrize("more", [{}, LIVES], ids=["one agent", "lifetimes"])
@pytest.mark.parametrize("form", ["nested", None], ids=["gymnasium", "task"])
def test_every_kind_of_run_reads_dotted_keys(tmp_path, form, more):
    settings = {"env.id": "Parts-v0", "env.log": ["parts.1"], "terms.v": {"key": "rewards.speed"}}
    assert train(tmp_path, form, settings, more).summary["info/parts.1"] == 3


def test_a_mistyped_dotted_key_is_named_with_its_neighbours(tmp_path):
    with pytest.raises(lirpg.RunError, match=r"Did you mean rewards\.speed\?"):
        train(tmp_path, "nested", {"terms.v": {"key": "rewards.sped"}})
