"""One copy of an environment, with what it carries from one episode to the next."""

import copy
import pickle
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from lirpg import plain, seeding
from lirpg.envs.attributes import Frozen, assign, freeze, is_settled, places
from lirpg.envs.guards import guarded_reset
from lirpg.envs.layers import layers
from lirpg.errors import RunError
from lirpg.tasks.env import TaskEnv

_CLOCK = re.compile(r"time|clock|\bt0|t_start")  # which no two processes read alike


class Carried:
    """A copy is rebuilt by making it and resetting it as it first was, which draws the same task,
    and then by putting back the attributes that have changed since. Those that never changed are
    left alone, as they may name a file or a simulator of the process that set them.

    `made` is the state of the global generators before it was made, if that drew from them.
    """

    def __init__(self, env: gym.Env, name: str, seed_limit: int, made: list[Any]) -> None:
        self.env, self.name, self.seed_limit, self.made = env, name, seed_limit, made
        self.own = [layer for layer in layers(env) if not is_settled(layer)]
        self.resets, self.reloaded = 0, False
        self.first: dict[str, Any] = {"globals": []}
        self.origin: dict[str, Frozen] = {}  # after the first reset
        self.drawn: list[str] = []  # the paths that then held floats, as a task does
        self.start: dict[str, bytes] = {}  # what differed from it before the latest one
        self.unsaved: set[str] = set()
        for layer in self.own:
            _unshare_spaces(layer)

    def _places(self) -> Iterator[tuple[str, Any]]:
        """A path begins with the number of its layer."""
        skipped = set(map(id, layers(self.env)))
        for number, layer in enumerate(self.own):
            home = type(layer).__module__.partition(".")[0]
            yield from places(layer, home, skipped, f"{number}.")

    def reset(self, seed: int, **options: Any) -> Any:
        reloaded, self.reloaded = self.reloaded, False
        if not self.own:
            return self._reset(seed, options)
        if not self.resets:
            with seeding.drawing(self.first["globals"]) as drawn:
                result = self._reset(seed, options)
            self.first = {"seed": seed, "options": options, "globals": drawn}
            self.origin = {path: freeze(value) for path, value in self._places()}
            self.drawn = [path for path, value in self._places() if _holds_floats(value)]
            self.resets = 1
            return result
        self.start, self.resets = dict(self._changes()), self.resets + 1
        try:
            return self._reset(seed, options)
        except RunError:
            if not reloaded:
                raise
        # What was put back named something that is gone, such as the last episode's file.
        for path in self.start.keys() & self.origin.keys():
            if data := self.origin[path].data:
                self._assign(path, pickle.loads(data))
        return self.reset(seed, **options)

    def _reset(self, seed: int, options: dict[str, Any]) -> Any:
        # gymnasium seeds neither the spaces, nor an environment that does not pass its seed on.
        spaces = {id(space): space for layer in self.own for space in _spaces(layer)}
        for number, space in enumerate(spaces.values(), start=2):
            space.seed(seed + number * 2**32)
        if self.own and self.env.unwrapped._np_random is None:
            self.env.unwrapped.np_random = np.random.default_rng(seed + 2**32)
        return guarded_reset(self.env, self.name, seed % self.seed_limit, **options)

    def _changes(self) -> Iterator[tuple[str, bytes]]:
        for path, value in self._places():
            if path not in self.unsaved:
                if (now := freeze(value)).data is None:
                    self.unsaved.add(path)
                elif now != self.origin.get(path):
                    yield path, now.data

    def _assign(self, path: str, value: Any) -> None:
        number, _, rest = path.partition(".")
        if int(number) < len(self.own):
            assign(self.own[int(number)], rest, value)

    def state_dict(self) -> dict[str, Any]:
        """As it was before the latest reset, with checksums of how it is now."""
        if not self.own:
            return {}
        start = {}
        for path, data in sorted(self.start.items()):
            with suppress(TypeError):  # `differences` names it, if it matters
                start[path] = plain.pack(pickle.loads(data), lossless=True)
        now = {path: freeze(value).checksum for path, value in self._places()}
        first = {path: frozen.checksum for path, frozen in self.origin.items()}
        return {
            "made": self.made,
            "first": self.first,
            "resets": self.resets,
            "start": plain.to_bytes(start),
            "drawn": {path: first[path] for path in self.drawn},
            "now": {
                path: checksum for path, checksum in now.items() if checksum != first.get(path)
            },
        }

    def load_state_dict(self, saved: dict[str, Any], beside: bool = False) -> None:
        """For a copy that was never reset. Its next reset can then be the saved one's latest.

        One that stands `beside` the saved copy must not take over its simulator. So it has the
        same task and the same state in its wrappers, and is otherwise new.
        """
        if not (self.own and saved):
            return
        self.first = saved["first"]
        if saved["resets"] > 1 or beside:
            self.reset(self.first["seed"], **self.first["options"])
            self.resets, self.reloaded = max(saved["resets"] - 1, 1), True
        base = self.own[0]
        kept = not beside or isinstance(base, gym.Wrapper | TaskEnv)
        for path, value in plain.from_bytes(saved["start"]).items():
            if kept or not path.startswith("0."):
                self._assign(path, value)

    def differences(self, saved: dict[str, Any], beside: bool = False) -> list[str]:
        """The attributes in which it is unlike the saved copy, as `Class.name`."""
        first = {path: frozen.checksum for path, frozen in self.origin.items()}
        now = {} if beside else {path: freeze(value).checksum for path, value in self._places()}
        later = {} if beside else saved.get("now", {})
        paths = [path for path, checksum in later.items() if now.get(path) != checksum]
        drawn = saved.get("drawn", {}).items()
        paths += [p for p, checksum in drawn if p not in saved["now"] and first.get(p) != checksum]
        names = {str(number): type(layer).__name__ for number, layer in enumerate(self.own)}
        split = (path.split(".", 1) for path in paths if not _CLOCK.search(path))
        return [f"{names.get(number, 'a wrapper')}.{rest}" for number, rest in split]


def as_first_reset(seed: int, resets: int, start: dict[str, Any] | None) -> dict[str, Any]:
    """The state of a copy of which only so much is known."""
    first = {"seed": seed, "options": {}, "globals": []}
    rest = {"start": plain.to_bytes(start or {}), "drawn": {}, "now": {}}
    return {"made": [], "first": first, "resets": resets} | rest


def _holds_floats(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _holds_floats(value[0])
    return isinstance(value, float | np.floating | np.ndarray)


def _spaces(layer: gym.Env) -> list[gym.Space]:
    usual = (getattr(layer, name, None) for name in ("observation_space", "action_space"))
    return [value for value in (*usual, *vars(layer).values()) if isinstance(value, gym.Space)]


def _unshare_spaces(layer: gym.Env) -> None:
    """A space of the class would have one generator for all the copies, and for evaluation."""
    copies: dict[int, Any] = {}
    for kind in type(layer).__mro__:
        for name, value in vars(kind).items():
            if isinstance(value, gym.Space) and getattr(layer, name) is value:
                vars(layer)[name] = copy.deepcopy(value, copies)
