"""Atari and MiniGrid, under the wrappers that people bring."""

import gymnasium as gym
import numpy as np
import pytest

import lirpg
from lirpg.config import dump_yaml, read_yaml
from lirpg.config.settings import group_name
from lirpg.envs.factory import make
from lirpg.runs.folder import RunFolder
from tests.tools import tiny, trained

SB3 = "stable_baselines3.common.atari_wrappers:"
PREPROCESS = "gymnasium.wrappers:AtariPreprocessing"
STACK = {"name": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": 2}}
ONE = {"env.num_envs": 1, "total_steps": 8}


def pong():
    import ale_py

    gym.register_envs(ale_py)
    return gym.make("PongNoFrameskip-v4")


def prepared_pong():
    return deepmind(pong())


def deepmind(env):
    return gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(env), 3)


@pytest.mark.parametrize(
    ("settings", "shape", "frames"),
    [
        ({"env.wrappers": [PREPROCESS]}, (4, 84, 84), 4),
        ({"env.wrappers": [PREPROCESS, STACK]}, (2, 84, 84), 4),
        ({"env.wrappers": [STACK]}, (2, 84, 84), 4),
        ({"env.wrappers": [deepmind]}, (3, 84, 84), 4),
        ({"env.wrappers": [SB3 + "AtariWrapper"]}, (4, 84, 84, 1), 4),
        ({"env.wrappers": [SB3 + "MaxAndSkipEnv", SB3 + "WarpFrame", STACK]}, (2, 84, 84, 1), 4),
        ({"env.wrappers": [SB3 + "ClipRewardEnv"]}, (4, 84, 84), 4),
        ({"env.wrappers": ["gymnasium.wrappers:GrayscaleObservation"]}, (4, 210, 160), 1),
        ({"env.factory": prepared_pong}, (3, 84, 84), 4),
        ({"env.factory": pong}, (4, 84, 84), 4),
        ({"env.preprocess": False}, (210, 160, 3), 1),
        ({"env.preprocess": True, "env.wrappers": [STACK]}, (2, 4, 84, 84), 4),
        ({"env.kwargs.obs_type": "ram"}, (128,), 1),
        ({"env.id": "Pong-v4", "env.kwargs.frameskip": 3}, (4, 84, 84), 3),
        ({"env.id": "ALE/Backgammon-v5"}, (4, 84, 84), 4),
    ],
)
def test_atari_is_preprocessed_once(settings, shape, frames):
    if SB3 in str(settings):
        pytest.importorskip("stable_baselines3")
    env = make(tiny({"env.id": "PongNoFrameskip-v4"}, settings).env)
    env.reset(seed=0)
    before = env.unwrapped.ale.getFrameNumber()
    assert env.step(0)[0].shape == env.observation_space.shape == shape
    assert env.unwrapped.ale.getFrameNumber() - before == frames


def test_a_game_is_cut_at_max_frames():
    assert lirpg.load_config("paper/atari-a2c").env.max_frames == 400_000
    env = make(tiny({"env.id": "PongNoFrameskip-v4", "env.max_frames": 100}).env)
    env.reset(seed=0)
    assert any(env.step(0)[3] for _ in range(25))


def minigrid(*wrappers, task="Empty-5x5"):
    named = [f"minigrid.wrappers:{w}Wrapper" if isinstance(w, str) else w for w in wrappers]
    return {"env.id": f"MiniGrid-{task}-v0", "env.wrappers": named} | ONE


@pytest.mark.parametrize(
    ("wrappers", "image", "others"),
    [
        ((), (7, 7, 20), 0),
        (("ViewSize",), (7, 7, 20), 0),
        (("FullyObs",), (5, 5, 21), 0),
        (("OneHotPartialObs",), (7, 7, 20), 0),
        (("RGBImgObs",), (40, 40, 3), 0),
        (("RGBImgPartialObs",), (56, 56, 3), 0),
        (("ImgObs",), (7, 7, 3), 0),
        (("SymbolicObs",), (5, 5, 3), 4),
        (("DirectionObs",), (7, 7, 20), 5),
        (("FlatObs",), None, 147 + 28 * 96),
        (("RGBImgPartialObs", "ImgObs", STACK), (2, 56, 56, 3), 0),
        (("ImgObs", STACK), (2, 7, 7, 3), 0),
    ],
)
def test_each_wrapper_of_minigrid_trains(wrappers, image, others):
    state, rollout = trained(tiny(minigrid(*wrappers)), 1, 120)
    assert [found.shape for found in state.spaces.obs.images] == ([image] if image else [])
    assert rollout.obs[0, 0, 0].size == (np.prod(image) if image else 0) + others
    assert rollout.obs.max() >= 1


def test_the_full_grid_shows_each_direction():
    env = make(tiny(minigrid("FullyObs")).env)
    env.reset(seed=0)
    assert [env.step(1)[0][1, 1, 17:].argmax() for _ in range(4)] == [1, 2, 3, 0]


def test_a_slope_straight_above_the_goal_is_finite():
    env = make(tiny(minigrid("DirectionObs")).env)
    env.reset(seed=0)
    assert [env.step(2)[0]["goal_direction"] for _ in range(2)] == [2, 5]


def test_a_tokenised_mission_reaches_the_policy():
    state, _ = trained(tiny(minigrid("DictObservationSpace", task="GoToDoor-5x5")), 1)
    obs, _ = make(state.config.env).reset(seed=0)
    other = obs | {"mission": np.roll(obs["mission"], 1)}
    assert not np.array_equal(state.spaces.encode(obs), state.spaces.encode(other))


def test_a_config_stored_without_the_key_keeps_its_preprocessing(tmp_path):
    settings = minigrid("DictObservationSpace")
    run = lirpg.train(tiny(settings, {"env.preprocess": None, "run_dir": tmp_path / "run"}))
    folder = RunFolder(run.path)
    stored = read_yaml(folder.config)
    del stored["env"]["preprocess"]
    folder.config.write_text(dump_yaml(stored))
    for steps in (16, 24):  # the first writes the config anew
        assert lirpg.resume(run.path, total_steps=steps).summary["steps"] == steps
    assert lirpg.load(run.path).play().obs.shape[1:] == (7, 7, 20)
    stored["total_steps"] = 24
    assert group_name(folder.read_config().model_dump()) == group_name(stored)
