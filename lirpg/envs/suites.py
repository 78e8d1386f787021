"""Atari, MinAtar and MiniGrid: how each is registered and prepared."""

import re
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from lirpg.config.schema import Env
from lirpg.envs.layers import layers
from lirpg.envs.spaces import is_supported
from lirpg.errors import UsageError, require

Wrap = Callable[[gym.Env], gym.Env]

# By name, because gymnasium, Stable-Baselines3 and the many copies of OpenAI's wrappers agree.
_FRAME_WRAPPERS = re.compile(
    r"AtariPreprocessing|AtariWrapper|NoopReset|MaxAndSkip|WarpFrame|ProcessFrame"
    r"|Gr[ae]y[sS]caleObservation|ResizeObservation"
)
_ATARI_ID = re.compile(r"[A-Z][A-Za-z]+-v[04]")


def register(env_id: str) -> None:
    """Import the package that provides `env_id`, if it is one of the three."""
    unknown = env_id not in gym.registry and _ATARI_ID.fullmatch(env_id)
    if re.search(r"^ALE/|NoFrameskip-v\d$", env_id) or (unknown and find_spec("ale_py")):
        ale = require("ale_py", "atari", env_id)
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    elif env_id.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        require("minatar.gym", "minatar", env_id).register_envs()
    elif env_id.startswith(("MiniGrid-", "BabyAI-")):
        require("minigrid", "minigrid", env_id)


def missing(env_id: str) -> str:
    """A hint for an unknown id, which may be one of a suite that is not installed."""
    absent = _ATARI_ID.fullmatch(env_id) and not find_spec("ale_py")
    return " A game of Atari needs the atari extra." if absent else ""


def prepare(env: gym.Env, settings: Env, wrap: Wrap) -> gym.Env:
    """`env` with its suite's preprocessing and with `wrap`, which applies the user's wrappers."""
    bases = {kind.__module__.partition(".")[0] for kind in type(env.unwrapped).__mro__}
    always = settings.preprocess in (True, None)
    if "ale_py" in bases and settings.max_frames:
        game: Any = env.unwrapped  # which reads this as it loads, at each seeded reset
        game.ale.setInt("max_num_frames_per_episode", settings.max_frames)
    if settings.preprocess is None:  # then a user's subclass did not count as of the suite
        bases = {type(env.unwrapped).__module__.partition(".")[0]}
    if "minatar" in bases:
        return wrap(_ForgetLastAction(env))
    if settings.preprocess is False:
        return wrap(env)
    if "minigrid" in bases:
        return _minigrid(wrap(env), only_image=always)
    if "ale_py" in bases and len(env.observation_space.shape or ()) >= 2:
        require("cv2", "atari", settings.id)
        return wrap(_stacked(_frames(env))) if always else _atari(env, wrap)
    return wrap(env)


def _count(env: gym.Env, pattern: str | re.Pattern[str]) -> int:
    """How many of the wrappers around `env` are of a class with such a name."""
    names = (" ".join(kind.__name__ for kind in type(layer).__mro__) for layer in layers(env)[1:])
    return sum(bool(re.search(pattern, name)) for name in names)


def _atari(env: gym.Env, wrap: Wrap) -> gym.Env:
    """Our frames and our stack, each unless the user has made their own.

    A wrapper may be any function, so only applying it shows what it does.
    """
    raw = env.observation_space == env.unwrapped.observation_space
    if raw and not _count(env, _FRAME_WRAPPERS):
        ours = _stacked(frames := _frames(env))
        with suppress(UsageError):  # they need the raw game, or they fail again below
            whole = wrap(ours)
            if _count(whole, _FRAME_WRAPPERS) == 1:
                return whole if _count(whole, "FrameStack") == 1 else wrap(frames)
    env = wrap(env)
    shape = env.observation_space.shape or ()
    single = len(shape) == 2 or (len(shape) == 3 and (shape[2] in (1, 3) or shape[0] == 1))
    return _stacked(env) if single and not _count(env, "FrameStack") else env


def _frames(env: gym.Env) -> gym.Env:
    game: Any = env.unwrapped
    meanings = game.get_action_meanings() if isinstance(game.action_space, Discrete) else []
    # The ALE/ ids skip frames themselves, and the NoFrameskip ids leave it to us.
    skip, noops = 4 if game._frameskip == 1 else 1, 30 if meanings[:1] == ["NOOP"] else 0
    env = gym.wrappers.AtariPreprocessing(env, noop_max=noops, frame_skip=skip)
    return _Fire(env) if meanings[1:2] == ["FIRE"] else env


def _stacked(env: gym.Env) -> gym.Env:
    return gym.wrappers.FrameStackObservation(env, 4)


def _minigrid(env: gym.Env, only_image: bool) -> gym.Env:
    """The image, with its codes one-hot, and whatever a wrapper has added. Text is left out."""
    space = env.observation_space
    if not (isinstance(space, Dict) and {"image", "mission"} <= set(space.keys())):
        return env
    parts: dict[str, tuple[Any, Callable[[Any], Any]]]
    parts = {key: (part, np.asarray) for key, part in space.items() if is_supported(part)}
    parts["image"] = _minigrid_image(env, space["image"])
    if "goal_direction" in parts:  # a slope, which is infinite straight above or below the goal
        most = getattr(env.unwrapped, "height")  # noqa: B009 (gymnasium's type lacks it)
        parts["goal_direction"] = space["goal_direction"], lambda x: np.clip(x, -most, most)
    # Every image but the symbolic one shows which way the agent faces, or is its own view.
    if only_image or not (set(parts) - {"image", "direction"} or _count(env, "SymbolicObs")):
        image, convert = parts["image"]
        return gym.wrappers.TransformObservation(env, lambda obs: convert(obs["image"]), image)
    return gym.wrappers.TransformObservation(
        env,
        lambda obs: {key: convert(obs[key]) for key, (_, convert) in parts.items()},
        Dict({key: part for key, (part, _) in parts.items()}),
    )


def _minigrid_image(env: gym.Env, space: Any) -> tuple[Any, Callable[[Any], Any]]:
    if _count(env, "OneHotPartialObs"):  # it declares bytes up to 255, and gives 0 or 1
        return Box(0, 1, space.shape), lambda image: image.astype(np.float32)
    if _count(env, "RGBImg|SymbolicObs") or space.shape[-1] != 3 or space.dtype.kind == "f":
        return space, np.asarray
    # 11 objects, 6 colours and 3 door states. In the full grid, the agent's state is its direction.
    offsets, states = np.array([0, 11, 17]), 4 if _count(env, "FullyObs") else 3
    shape = (*space.shape[:-1], 17 + states)

    def one_hot(image: np.ndarray) -> np.ndarray:
        grid = np.zeros(shape, np.float32)
        np.put_along_axis(grid, image + offsets, 1, -1)
        return grid

    return Box(0, 1, shape), one_hot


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
