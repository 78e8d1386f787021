"""Atari, MinAtar and MiniGrid: how each is registered and prepared."""

import re
from typing import Any

import gymnasium as gym
import numpy as np

from lirpg.errors import require


def register(env_id: str) -> None:
    """Import the package that provides `env_id`, if it is one of the three."""
    if env_id.startswith("ALE/") or re.search(r"NoFrameskip-v\d$", env_id):
        ale = require("ale_py", "atari", env_id)
        require("cv2", "atari", env_id)
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    elif env_id.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        require("minatar.gym", "minatar", env_id).register_envs()
    elif env_id.startswith(("MiniGrid-", "BabyAI-")):
        require("minigrid", "minigrid", env_id)


def _package(env: gym.Env) -> str:
    return type(env.unwrapped).__module__.partition(".")[0]


def before_wrappers(env: gym.Env) -> gym.Env:
    if _package(env) == "minatar":
        return _ForgetLastAction(env)
    if _package(env) != "ale_py" or len(env.observation_space.shape or ()) < 2:
        return env
    game: Any = env.unwrapped
    # The ALE/ ids skip frames themselves, and the NoFrameskip ids leave it to us.
    env = gym.wrappers.AtariPreprocessing(env, frame_skip=4 if game._frameskip == 1 else 1)
    if game.get_action_meanings()[1] == "FIRE":
        env = _Fire(env)
    return gym.wrappers.FrameStackObservation(env, 4)


def after_wrappers(env: gym.Env) -> gym.Env:
    """MiniGrid's view as one-hot planes, without the mission's text, unless a wrapper chose."""
    space = env.observation_space
    if _package(env) != "minigrid" or not isinstance(space, gym.spaces.Dict):
        return env
    if "mission" not in space.keys():  # noqa: SIM118 (`in` asks whether it is an observation)
        return env
    offsets, planes = np.array([0, 11, 17]), 20  # 11 objects, 6 colours and 3 door states

    def one_hot(obs: Any) -> np.ndarray:
        grid = np.zeros((*obs["image"].shape[:2], planes), np.float32)
        np.put_along_axis(grid, obs["image"] + offsets, 1, -1)
        return grid

    shape = (*(space["image"].shape or ())[:2], planes)
    return gym.wrappers.TransformObservation(env, one_hot, gym.spaces.Box(0, 1, shape))


class _ForgetLastAction(gym.Wrapper):
    """MinAtar's sticky action survives a reset, which would tie an episode to the one before."""

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self.env.unwrapped.game.last_action = 0  # type: ignore[attr-defined]
        return self.env.reset(**kwargs)


class _Fire(gym.Wrapper):
    """Press FIRE at the start of each life, in the games that wait for it."""

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self.env.reset(**kwargs)
        obs, _, _, _, info = self.env.step(1)
        self._lives = info["lives"]
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if info["lives"] < self._lives and not (terminated or truncated):
            obs, more, terminated, truncated, info = self.env.step(1)
            reward = float(reward) + float(more)
        self._lives = info["lives"]
        return obs, reward, terminated, truncated, info
