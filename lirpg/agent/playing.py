"""One episode in one environment, apart from training."""

import copy
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np

from lirpg.envs.carried import Carried
from lirpg.envs.guards import guarded_encode, guarded_step
from lirpg.errors import notify
from lirpg.trainers.base import Trainer

# A policy with no noise can loop for ever in an environment with no time limit.
MAX_STEPS = 30_000
_told: WeakKeyDictionary[Trainer, set[str]] = WeakKeyDictionary()


def tell_once(learner: Trainer, message: str) -> None:
    if message not in (told := _told.setdefault(learner, set())):
        told.add(message)
        notify(message)


def play(
    carried: Carried,
    learner: Trainer,
    seed: int,
    rng: np.random.Generator | None,
    keep: bool = False,
) -> Iterator[tuple[Any, Any, Any, float, Any]]:
    """(obs, action, next_obs, reward, info) for each step. With `keep`, observations are copies."""
    env, spaces, name = carried.env, learner.spaces, learner.config.env.id
    obs, _ = carried.reset(seed)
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
    tell_once(
        learner,
        f"an episode of {name} was cut at {limit or MAX_STEPS:,} steps, so its return is only "
        "that far. For another limit, wrap the environment in gymnasium's TimeLimit.",
    )


def conform(space: gym.Space, value: Any) -> Any:
    """`value` with the shapes and types that its space declares."""
    if isinstance(space, gym.spaces.Dict):
        return {key: conform(part, value[key]) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(conform(part, value[i]) for i, part in enumerate(space))
    return np.asarray(value, space.dtype).reshape(space.shape or ())
