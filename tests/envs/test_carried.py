"""What an environment keeps between episodes, in a resume and in evaluation, and its seeds."""

import enum
import itertools
import random
import struct
import tempfile
import threading
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import lirpg
from tests.tools import assert_same_run, metrics, tiny

HERE = "tests.envs.test_carried"
LIVES = {"lifetime.episodes": 2, "lifetime.parallel": 2, "env.num_envs": 1, "meta.unroll": 1}
LIVES |= {"a2c.rollout_steps": 8}


class Three(gym.Env):
    """Episodes of three steps, each of which pays `pay()`."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.begin(seed)
        return np.zeros(1, np.float32), {}

    def begin(self, seed):
        pass

    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), float(self.pay()), False, self.t == 3, {}


def ramp():
    return gym.wrappers.NormalizeObservation(gym.make("tests.toys:Counter-v0"))


class Schedule:
    level = 0


class Curriculum(Three):
    """Only the last step shows the level, so a replay of the first ones cannot."""

    def __init__(self):
        self.lock, self.schedule, self.visits = threading.Lock(), Schedule(), Counter()
        self.rate, self.table, self.weights = np.float32(1), np.zeros(2), torch.zeros(1)
        self.streams = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)

    def begin(self, seed):
        self.schedule.level += 1
        self.visits[self.schedule.level % 5] += 1
        self.rate *= np.float32(1.1)
        self.table[0] += sum(stream.random() for stream in self.streams)
        self.weights += 1

    def pay(self):
        kept = (
            self.schedule.level + self.visits[1] + self.rate + self.table[0] + self.weights.item()
        )
        return kept * (self.t == 3)


class Counting(Three):
    def __init__(self):
        self.counter = itertools.count()

    def begin(self, seed):
        self.level = next(self.counter)

    def pay(self):
        return self.level * (self.t == 3)


class Staged(Three):
    Stage = enum.Enum("Stage", "EASY HARD")
    stage = Stage.EASY

    def pay(self):
        self.stage = self.Stage.HARD if self.t == 3 else self.stage
        return 0


class Hoarding(Three):
    def __init__(self):
        self.seen = np.zeros(50_000)

    def pay(self):
        self.seen[0] += 1
        return 0


class Scratch(Three):
    """Each episode has a file, which the next one removes."""

    def __init__(self, folder):
        self.folder, self.file = folder, None

    def begin(self, seed):
        if self.file:
            Path(self.file).unlink()
        self.file = tempfile.mkdtemp(dir=self.folder) + "/log"
        Path(self.file).touch()

    def pay(self):
        return 1


class Sampler(Three):
    goals = gym.spaces.Dict(place=gym.spaces.Box(0, 1, ()))

    def pay(self):
        own = self.observation_space.sample()[0] + self.action_space.sample()
        return own + self.goals.sample()["place"]


class Forgetful(Three):
    """It does not hand its seed on."""

    def reset(self, *, seed=None, options=None):
        return super().reset()

    def pay(self):
        return self.np_random.random()


class CSeed(Three):
    def begin(self, seed):
        struct.pack("i", seed or 0)

    def pay(self):
        return self.np_random.random()


class Prize(Three):
    """Its task is the size of its pay, which is drawn once."""

    def __init__(self, drawn):
        self.drawn, self.size = drawn, None
        if drawn == "when made":
            self.size = np.random.randint(10**6)
        if drawn == "unseeded":
            self.size = np.random.default_rng().random()

    def begin(self, seed):
        if self.size is None:
            self.size = self.np_random.random() if self.drawn == "own" else random.random()

    def pay(self):
        return self.size


class Prizes(lirpg.Family):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    max_steps, reset_noise = 3, 1

    def new_task(self, noise):
        return noise

    def restart(self, state, noise):
        return state

    def step(self, state, action, noise):
        return state, state[..., 0], action < 0, {}


lirpg.tasks.register("Prizes-v0", Prizes)


def train(folder, name, *layers):
    env = {"env.factory": f"{HERE}:{name}"} if name else {}
    return lirpg.train(tiny(env, {"total_steps": 64, "log_every": 16}, *layers, run_dir=folder))


def resumed(folder, name, *layers):
    return lirpg.resume(train(folder, name, *layers, {"total_steps": 16}).path, total_steps=64)


def returns(run):
    return np.loadtxt(run.path / "episodes.csv", delimiter=",", skiprows=1)[:, 1]


NORMALIZED = {"env.id": "Pendulum-v1", "env.kwargs.max_episode_steps": 3}
NORMALIZED |= {"env.wrappers": ["gymnasium.wrappers:NormalizeObservation"]}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Curriculum", {}),
        ("Curriculum", {"env.subprocess": True}),
        ("Curriculum", LIVES),
        ("Sampler", {"eval_every": 16}),
        ("Sampler", LIVES),
        ("Forgetful", {}),
        ("CSeed", {"eval_every": 16}),
        ("CSeed", LIVES),
        ("Prize", {"env.kwargs.drawn": "global"}),
        (None, NORMALIZED),
        (None, {"env.id": "Prizes-v0", "env.wrappers": ["gymnasium:Wrapper"]}),
    ],
)
def test_a_resumed_run_is_the_unbroken_one(tmp_path, capsys, name, settings):
    whole, cut = (
        train(tmp_path / "whole", name, settings),
        resumed(tmp_path / "cut", name, settings),
    )
    assert_same_run(whole.path, cut.path)
    assert "could not be restored" not in capsys.readouterr().err


@pytest.mark.parametrize("attribute", ["Counting.level", "Hoarding.seen", "Staged.stage"])
def test_what_started_again_is_named(tmp_path, capsys, attribute):
    resumed(tmp_path, attribute.partition(".")[0])
    assert f"{attribute} could not be restored, and started again" in capsys.readouterr().err


def test_a_name_of_something_that_is_gone_stops_neither_a_resume_nor_evaluation(tmp_path):
    settings = {"env.kwargs.folder": str(tmp_path), "eval_every": 16}
    assert resumed(tmp_path / "run", "Scratch", settings).summary["eval_return"] == 3


def test_evaluation_does_not_disturb_the_spaces_of_training(tmp_path):
    plain = train(tmp_path / "plain", "Sampler")
    assert (
        returns(train(tmp_path / "judged", "Sampler", {"eval_every": 16})) == returns(plain)
    ).all()
    assert len(set(returns(plain))) == len(returns(plain))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Prize", {"env.kwargs.drawn": "own"}),
        ("Prize", {"env.kwargs.drawn": "global"}),
        ("Prize", {"env.kwargs.drawn": "when made"}),
        ("Prize", {"env.kwargs.drawn": "when made", "env.subprocess": True}),
        (None, {"env.id": "Prizes-v0"}),
        (None, {"env.id": "Prizes-v0", "env.wrappers": ["gymnasium:Wrapper"]}),
    ],
)
def test_evaluation_plays_the_tasks_that_were_trained_on(tmp_path, capsys, name, settings):
    run = train(tmp_path, name, settings, {"eval_every": 64, "eval_episodes": 2})
    first, second = returns(run)[:2]
    agent = lirpg.load(run.path)
    assert [total for total, _ in agent.evaluate(3)] == pytest.approx([first, second, first])
    assert agent.play().hidden.sum() == pytest.approx(first) != second
    assert metrics(run.path)[-1]["eval/return"] == pytest.approx((first + second) / 2)
    assert "evaluation plays" not in capsys.readouterr().err


def test_evaluation_says_when_its_task_is_another(tmp_path, capsys):
    train(tmp_path, "Prize", {"env.kwargs.drawn": "unseeded", "eval_every": 16})
    assert capsys.readouterr().err.count("whose Prize.size is not as in training") == 1


def test_evaluation_has_the_statistics_of_a_normalising_wrapper(tmp_path):
    one = {"env.num_envs": 1, "total_steps": 24}
    agent = lirpg.load(train(tmp_path, "Three", one, {"env.factory": f"{HERE}:ramp"}).path)
    # Training saw 0, 1, 2 and 3 equally often.
    assert agent.play().obs[0, 0] == pytest.approx(-1.5 / np.std([0, 1, 2, 3]), abs=0.1)
