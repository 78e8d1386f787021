"""One episode in one environment, apart from training."""

import copy
from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

import gymnasium as gym
import numpy as np

from lirpg.envs.adapter import guarded_encode, guarded_reset, guarded_step
from lirpg.errors import notify
from lirpg.trainers.base import Trainer

# A policy with no noise can loop for ever in an environment with no time limit.
MAX_STEPS = 30_000
_told: WeakSet[Trainer] = WeakSet()


def play(
    env: gym.Env, learner: Trainer, seed: int, rng: np.random.Generator | None, keep: bool = False
) -> Iterator[tuple[Any, Any, Any, float, Any]]:
    """(obs, action, next_obs, reward, info) for each step. With `keep`, observations are copies."""
    spaces, name = learner.spaces, learner.config.env.id
    obs, _ = guarded_reset(env, name, seed)
    limit = env.spec.max_episode_steps if env.spec else None
    for _ in range(limit or MAX_STEPS):
        obs = copy.deepcopy(obs) if keep else obs
        action = spaces.decode_actions(learner.act(guarded_encode(spaces, name, obs)[None], rng))[0]
        given = action.item() if isinstance(action, np.integer) else action.copy()
        next_obs, reward, terminated, truncated, info = guarded_step(env, name, given)
        yield obs, action, copy.deepcopy(next_obs) if keep else next_obs, reward, info
        if terminated or truncated:
            return
        obs = next_obs
    if learner not in _told:
        _told.add(learner)
        notify(
            f"an episode of {name} was cut at {limit or MAX_STEPS:,} steps, so its return is only "
            "that far. For another limit, wrap the environment in gymnasium's TimeLimit."
        )


def conform(space: gym.Space, value: Any) -> Any:
    """`value` with the shapes and types that its space declares."""
    if isinstance(space, gym.spaces.Dict):
        return {key: conform(part, value[key]) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(conform(part, value[i]) for i, part in enumerate(space))
    return np.asarray(value, space.dtype).reshape(space.shape or ())
