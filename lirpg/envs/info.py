"""What we read from an environment's `info`."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, get_args

import gymnasium as gym
import numpy as np

from lirpg.config import Config
from lirpg.config.rewards import Kind
from lirpg.config.schema import Env
from lirpg.envs.dotted import lookup, names
from lirpg.errors import RunError, notify, suggest

SUCCESS = "is_success"
_PATIENCE = 5000  # steps, after which a key that has never come is taken to be a mistake


def number(info: Mapping[str, Any], key: str, reader: str) -> float:
    """`info[key]`, or 0 on a step that lacks it. `reader` is the config key that asks for it."""
    value = info[key] if key in info else lookup(info, key)
    if value is None and key not in info:
        return 0.0
    try:
        found = float(value if isinstance(value, float) else np.asarray(value).item())
    except (TypeError, ValueError):
        raise RunError(f"{reader} needs one number, and info[{key!r}] is {value!r:.60}.") from None
    return found if math.isfinite(found) else refuse_non_finite(found, key, reader)


def refuse_non_finite(values: Any, key: str, reader: str) -> Any:
    if not np.isfinite(values).all():
        raise RunError(f"{reader} is NaN or infinite, since info[{key!r}] is.")
    return values


def at_episode_end(info: Mapping[str, Any], keys: Iterable[str]) -> dict[str, float]:
    """The metrics of one episode, from its last `info`."""
    found = {f"info/{key}": number(info, key, "env.log") for key in keys}
    success: Any = info.get(SUCCESS)
    if isinstance(success, Real | np.generic | np.ndarray) and np.asarray(success).size == 1:
        found["success_rate"] = float(bool(success))
    return found


def asked(env: Env, readers: Mapping[str, str]) -> dict[str, str]:
    """Every key that a run reads, with the config key that asks for it."""
    objective = {env.reward_from: "env.reward_from"} if env.reward_from else {}
    return dict.fromkeys(env.log, "env.log") | dict(readers) | objective


class Seen(set[str]):
    """The keys that have come, with those of the dotted keys in `wanted`."""

    def __init__(self, wanted: Iterable[str] = ()) -> None:
        self.dotted = [key for key in wanted if "." in key]

    def note(self, info: Mapping[str, Any]) -> None:
        self.update(names(info, self.dotted) if self.dotted else info)
        if self.dotted:
            self.dotted = [key for key in self.dotted if key not in self]


class RewardFromInfo(gym.Wrapper):
    def __init__(self, env: gym.Env, key: str) -> None:
        super().__init__(env)
        self.key = key

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, _, terminated, truncated, info = self.env.step(action)
        return obs, number(info, self.key, "env.reward_from"), terminated, truncated, info


class Awaited:
    """The keys that a config asks for, until each has come once."""

    def __init__(self, config: Config, readers: Mapping[str, str]) -> None:
        env, self.config = config.env, config
        self.missing = {k: by for k, by in asked(env, readers).items() if k not in env.rare_info}
        self.seen: set[str] = set()

    def check(self, seen: Iterable[str], steps: int, episodes: int) -> None:
        """A key may come only as an episode ends, so we wait for one, and longer for a rare key."""
        self.seen.update(seen)
        self.missing = {key: reader for key, reader in self.missing.items() if key not in self.seen}
        over, env = steps >= self.config.total_steps, self.config.env
        for key, reader in self.missing.items():
            hint = suggest(key, self.seen, cutoff=0.8)
            if reader == f"terms.{key}" and key in get_args(Kind):
                hint = f" For the built-in term, set {reader}.kind={key}."
            problem = (
                f"{reader} reads info[{key!r}], which {env.id} has never given."
                f"{hint} Its keys were: {', '.join(sorted(self.seen)) or 'none'}. If this one is "
                f"only rare, set env.rare_info=[{key}]."
            )
            if episodes and (hint or over or (steps >= _PATIENCE and episodes >= env.num_envs)):
                raise RunError(problem)
            if over:
                notify(problem)
