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
    "pickup": lambda t: {"pickup": float(t == 1), "deep": {"parts": np.array([0, t == 1])}},
    "sparse": lambda t: {"pickup": 1, "deep": {"parts": [0, 1]}} if t == 1 else {},
    "nan": lambda t: {"is_success": float("nan")},
    "tensor": lambda t: {"is_success": torch.tensor(True)},
    "graph": lambda t: {"is_success": torch.ones(1, requires_grad=True)},
    "midway": lambda t: {"success": float(t == 2)},
    "once": lambda t: {"is_success": np.True_} if t == 2 else {},
    "text": lambda t: {"success": "no"},
    "list": lambda t: [1.0, 2.0],
    "none": lambda t: None,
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


class Midway(Parts):
    """Its second step says `said`, and the others say no."""

    def __init__(self, said):
        self.said = float(said)

    def reset(self, noise):
        return 0 * noise

    def step(self, state, action, noise):
        age = state[..., 0] + 1
        return state + 1, 0 * age, age < 0, {"success": torch.where(age == 2, self.said, 0)}


class Skip(gym.Wrapper):
    def step(self, action):
        for _ in range(4):
            result = self.env.step(action)
        return result


class Summing(gym.Wrapper):
    """A skip that gives its own account of the term."""

    def step(self, action):
        results = [self.env.step(action) for _ in range(4)]
        return *results[-1][:4], {"pickup": sum(result[4]["pickup"] for result in results) / 4}


class Doubling(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        result[4]["pickup"] *= 2
        result[4]["own"] = 0.5
        return result


class Peeking(gym.Wrapper):
    """It needs the environment itself beneath it."""

    def step(self, action):
        assert isinstance(self.env, Eight)
        return self.env.step(action)


class Bypassing(gym.Wrapper):
    def step(self, action):
        return Eight.step(self.unwrapped, action)


class Own(lirpg.Term):
    info_keys = ("pickup",)

    def forward(self, steps):
        return steps.info["pickup"]


def skipped(form):
    return Skip(Eight(form))


lirpg.tasks.register("Parts-v0", Parts)
lirpg.tasks.register("Midway-v0", Midway)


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


def wrapped(*names):
    return {"env.wrappers": [f"{HERE}:{name}" for name in names]}


@pytest.mark.parametrize(
    ("form", "layers", "key", "total"),
    [
        ("pickup", wrapped("Skip"), "pickup", 1),
        ("pickup", wrapped("Peeking", "Skip"), "deep.parts.1", 1),
        ("sparse", wrapped("Skip"), "deep.parts.1", 1),
        ("pickup", wrapped("Skip") | LIVES, "pickup", 1),
        ("pickup", {"env.factory": f"{HERE}:skipped"}, "pickup", 1),
        ("pickup", wrapped("Skip", "Doubling"), "pickup", 2),
        ("pickup", wrapped("Doubling", "Skip"), "pickup", 2),
        ("pickup", wrapped("Doubling", "Skip"), "own", 4),
        ("pickup", wrapped("Skip", "Doubling"), "own", 1),
        ("pickup", wrapped("Summing"), "pickup", 0.25),
    ],
)
def test_the_objective_is_summed_through_a_frame_skip(tmp_path, form, layers, key, total):
    run = train(tmp_path, form, layers, {"env.reward_from": key})
    assert run.summary["final_return"] == total
    assert lirpg.load(run.path).outcomes(1)[0]["return"] == total


def test_a_term_is_summed_through_a_frame_skip_in_a_run_and_in_the_wrapper(tmp_path):
    run = train(tmp_path, "pickup", wrapped("Skip"), {"terms.pickup": {}})
    assert metrics(run.path)[-1]["terms/pickup/mean"] == 0.5
    env = lirpg.RewardWrapper(skipped("pickup"), run.path)
    env.reset()
    assert [env.step(0)[1] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (wrapped("Bypassing") | {"terms.pickup": {}}, "it must sum pickup"),
        (wrapped("Skip") | {"terms.own.source": f"{HERE}:Own"}, "terms.own sees only"),
    ],
)
def test_a_term_that_cannot_be_summed_is_named_once(tmp_path, capsys, settings, words):
    train(tmp_path, "pickup", settings)
    assert capsys.readouterr().err.count(words) == 1


@pytest.mark.parametrize("more", [{"ppo.rollout_steps": 4}, LIVES], ids=["one agent", "lifetimes"])
@pytest.mark.parametrize(
    ("form", "settings", "rate"),
    [
        ("nan", {}, 0),
        ("tensor", {}, 1),
        ("graph", {}, 1),
        ("midway", {}, 1),
        ("once", wrapped("Skip"), 1),
        ("text", {}, None),
        ("list", {}, None),
        ("none", wrapped("Skip"), None),
        (None, {"env.id": "Midway-v0", "env.kwargs.said": 1}, 1),
        (None, {"env.id": "Midway-v0", "env.kwargs.said": "nan"}, 0),
    ],
)
def test_an_episode_succeeds_if_any_step_does(tmp_path, form, settings, rate, more):
    run = train(tmp_path, form, settings, more)
    assert run.summary.get("success_rate") == rate
    assert lirpg.load(run.path).outcomes(1)[0].get("success_rate") == rate


@pytest.mark.parametrize("more", [{"ppo.rollout_steps": 2}, LIVES], ids=["one agent", "lifetimes"])
@pytest.mark.parametrize("form", ["midway", None], ids=["gymnasium", "task"])
def test_a_success_is_remembered_across_a_resume(tmp_path, form, more):
    task = {} if form else {"env.id": "Midway-v0", "env.kwargs.said": 1}
    run = train(tmp_path, form, task, more, {"total_steps": 8, "a2c.rollout_steps": 2})
    assert lirpg.resume(run.path, total_steps=32).summary["success_rate"] == 1


def test_a_key_of_an_info_that_is_no_dict_is_refused(tmp_path):
    with pytest.raises((lirpg.RunError, lirpg.UsageError), match="gave a list as its info"):
        train(tmp_path, "list", {"terms.speed": {}})


def play(env, episodes):
    for _ in range(episodes):
        env.reset()
        for _ in range(8):
            env.step(0)


def test_the_wrapper_names_the_keys_that_its_environment_lacks(tmp_path):
    run = train(tmp_path, "pickup", {"terms.pickup": {}, "terms.part.key": "deep.parts.1"})
    with pytest.raises(lirpg.RunError, match=r"'deep.parts.1'.*never given, nor info\['pickup'"):
        play(lirpg.RewardWrapper(Eight("midway"), run.path), 1)


def test_the_wrapper_waits_as_long_as_a_run_for_a_key_that_was_rare(tmp_path, monkeypatch):
    env = lirpg.RewardWrapper(Eight("none"), train(tmp_path, "sparse", {"terms.pickup": {}}).path)
    monkeypatch.setattr("lirpg.envs.info._PATIENCE", 80)
    play(env, 9)
    with pytest.raises(lirpg.RunError, match="never given"):
        play(env, 1)
