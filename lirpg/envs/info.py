"""What we read from an environment's `info`."""

import math
from collections.abc import Container, Iterable, Mapping
from typing import Any, get_args

import gymnasium as gym
import numpy as np

from lirpg.config.rewards import Kind
from lirpg.config.schema import Env
from lirpg.envs.dotted import has_parts, lookup, names
from lirpg.errors import RunError, notify, suggest

SUCCESS_KEYS = "is_success", "success"
_PATIENCE = 5000  # steps, after which a key that has never come is taken to be a mistake


def scalar(value: Any) -> float | None:
    """One number of Python's, NumPy's or torch's as a float, and anything else as None."""
    if isinstance(value, float | int):
        return float(value)
    try:
        item = (value if hasattr(value, "item") else np.asarray(value)).item()
        return None if isinstance(item, str | bytes) else float(item)
    except (TypeError, ValueError, RuntimeError):
        return None


def number(info: Any, key: str, reader: str, gaps: set[str] | None = None) -> float:
    """`info[key]`, or 0 on a step that lacks it, which `gaps` then records.

    `reader` is the config key that asks for it.
    """
    if type(info) is not dict and not isinstance(info := {} if info is None else info, Mapping):
        raise RunError(
            f"{reader} reads info[{key!r}], and step() gave a {type(info).__name__} as its info. "
            "Return a dict, as in gymnasium."
        )
    value = info[key] if key in info else lookup(info, key)
    if value is None and key not in info:
        if gaps is not None:
            gaps.add(key)
        return 0.0
    if (found := value if type(value) is float else scalar(value)) is None:
        hint = f" Name one part, as {key}.NAME or {key}.0." * has_parts(value)
        raise RunError(f"{reader} needs one number, and info[{key!r}] is {value!r:.60}.{hint}")
    return found if math.isfinite(found) else refuse_non_finite(found, key, reader)


def refuse_non_finite(values: Any, key: str, reader: str) -> Any:
    if not np.isfinite(values).all():
        raise RunError(f"{reader} is NaN or infinite, since info[{key!r}] is.")
    return values


def success(info: Any, so_far: bool | None = None) -> bool | None:
    """Whether this step or an earlier one succeeded, or None if none has said."""
    if type(info) is dict or isinstance(info, Mapping):
        for key in SUCCESS_KEYS:
            if key in info and (found := scalar(info[key])) is not None:
                so_far = so_far or abs(found) > 0  # which a NaN is not
    return so_far


def at_episode_end(info: Any, keys: Iterable[str], so_far: bool | None = None) -> dict[str, float]:
    """The metrics of one episode, from its last `info` and its `success` before."""
    found = {f"info/{key}": number(info, key, "env.log") for key in keys}
    succeeded = success(info, so_far)
    return found if succeeded is None else found | {"success_rate": float(succeeded)}


def asked(env: Env, readers: Mapping[str, str]) -> dict[str, str]:
    """Every key that a run reads, with the config key that asks for it."""
    objective = {env.reward_from: "env.reward_from"} if env.reward_from else {}
    return dict.fromkeys(env.log, "env.log") | dict(readers) | objective


class Seen(set[str]):
    """The keys that have come, with those of the dotted keys in `wanted`."""

    def __init__(self, wanted: Iterable[str] = ()) -> None:
        self.dotted = [key for key in wanted if "." in key]

    def note(self, info: Any) -> None:
        if type(info) is not dict and not isinstance(info, Mapping):
            return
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
    """The keys that are asked for, until each has come once, or the run is at step `end`."""

    def __init__(self, env: Env, keys: Mapping[str, str], end: float) -> None:
        self.env, self.end = env, end
        self.missing = {key: reader for key, reader in keys.items() if key not in env.rare_info}
        self.seen: set[str] = set()

    def check(
        self, seen: Iterable[str], steps: int, episodes: int, due: Container[str] = ()
    ) -> None:
        """A key may come only as an episode ends, so we wait for one, and longer for a rare key.

        Those in `due` are known not to be rare.
        """
        self.seen.update(map(str, seen))
        self.missing = {key: reader for key, reader in self.missing.items() if key not in self.seen}
        over, env = steps >= self.end, self.env
        late = steps >= _PATIENCE and episodes >= env.num_envs
        for key, reader in self.missing.items() if episodes or over else ():
            hint = suggest(key, self.seen, cutoff=0.8)
            if reader == f"terms.{key}" and key in get_args(Kind):
                hint = f" For the built-in term, set {reader}.kind={key}."
            if not (hint or over or late or key in due):
                continue
            others = "".join(f", nor info[{other!r}]" for other in self.missing if other != key)
            problem = (
                f"{reader} reads info[{key!r}], which {env.id} has never given{others}."
                f"{hint} Its keys were: {', '.join(sorted(self.seen)) or 'none'}. If this one is "
                f"only rare, set env.rare_info=[{key}]."
            )
            if episodes:
                raise RunError(problem)
            notify(problem)
