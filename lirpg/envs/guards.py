"""Calls to a user's environment, whose faults are explained."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from lirpg.envs.gathering import release
from lirpg.envs.info import scalar
from lirpg.envs.layers import layers
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError, describe, notify


def guarded_reset(env: gym.Env, name: str, seed: int | None, **options: Any) -> Any:
    arguments: dict[str, Any] = {} if seed is None else {"seed": seed}
    arguments |= {"options": options} if options else {}
    try:
        result = env.reset(**arguments)
    except (Exception, SystemExit) as error:
        given = "seed=..." * (seed is not None) + f", options={options}" * bool(options)
        raise RunError(f"{name} raised {describe(error)} in reset({given}).") from error
    paired = isinstance(result, tuple) and len(result) == 2
    if not (paired and isinstance(result[1], Mapping | list | None)):
        raise RunError(f"reset() of {name} must return (observation, info), as in gymnasium.")
    return result


def guarded_step(env: gym.Env, name: str, action: Any) -> tuple[Any, float, bool, bool, Any]:
    try:
        result: Any = env.step(action)
    except RunError:
        raise
    except (Exception, SystemExit) as error:
        raise RunError(f"{name} raised {describe(error)} in step().") from error
    try:
        obs, reward, terminated, truncated, info = result
        if type(reward) is not float and (reward := scalar(given := reward)) is None:
            raise TypeError(f"the reward is {given!r:.60}")
        terminated, truncated = bool(terminated), bool(truncated)
    except (TypeError, ValueError) as error:
        raise RunError(
            f"step() of {name} must return (observation, one reward, terminated, truncated, "
            f"info), as in gymnasium ({describe(error)})."
        ) from error
    if not math.isfinite(reward):
        raise RunError(f"{name} returned a reward of {reward}.")
    return obs, reward, terminated, truncated, info


def guarded_close(env: gym.Env, name: str) -> None:
    """The work is done by now, so a failure here is worth a word and no more."""
    release(layers(env))
    try:
        env.close()
    except (Exception, SystemExit) as error:
        notify(f"{name} raised {describe(error)} in close()")


@contextmanager
def closed_after(env: gym.Env, name: str = "the environment") -> Iterator[gym.Env]:
    try:
        yield env
    finally:
        guarded_close(env, name)


def guarded_encode(spaces: Spaces, name: str, obs: Any) -> np.ndarray:
    try:
        encoded = spaces.encode(obs)[0]
    except (TypeError, ValueError, LookupError, OverflowError) as error:
        raise RunError(
            f"{name} returned an observation that does not fit its observation_space "
            f"({describe(error)})."
        ) from error
    if not spaces.bytes and np.count_nonzero(np.isfinite(encoded)) < encoded.size:
        raise RunError(f"{name} returned an observation with a NaN or an infinity in it.")
    return encoded
