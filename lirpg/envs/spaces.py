"""Between an environment's own spaces and the arrays that networks take and give."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    MultiBinary,
    MultiDiscrete,
    Tuple,
    flatdim,
    unflatten,
)

from lirpg.errors import UsageError, suggest
from lirpg.networks.images import Image, Observations, channel_order

_LEAVES = (Box, Discrete, MultiDiscrete, MultiBinary)


class Spaces:
    """`obs` and `action` describe what networks see. The two `_space`s are the environment's.

    A Box observation keeps its shape, and any other is flattened, with one-hot codes for its
    discrete parts. Discrete actions count from 0. Box actions are flat and, with `rescale`,
    [−1, 1] spans each finite pair of bounds. `channels` is `network.channels`, or what it came
    to for each array in the observation. `keys` has those of a Dict that the "policy" and the
    "critic" read, where none is all.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        rescale: bool,
        channels: str | list[str] = "auto",
        keys: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        _check_observations(observation_space, "the observation space")
        if not isinstance(action_space, _LEAVES):
            raise UsageError(
                f"the action space is a {type(action_space).__name__}, and lirpg takes Box, "
                "Discrete, MultiDiscrete and MultiBinary. Convert it with a wrapper (env.wrappers)."
            )
        self.observation_space, self.action_space = observation_space, action_space
        self.rescale = rescale
        if isinstance(channels, str):
            channels = _channel_orders(observation_space, channels)
        self.channels = channels
        self.bytes = _is_byte_image(observation_space)
        self.obs = self._network_obs()
        self.keys = {
            role: chosen
            for role, names in (keys or {}).items()
            if (chosen := _chosen(observation_space, role, names))
        }
        self.obs.spans = {role: _spans(observation_space, own) for role, own in self.keys.items()}
        self.obs_dtype = np.dtype(np.uint8 if self.bytes else np.float32)
        self.continuous = isinstance(action_space, Box)
        self.action = self._network_action()
        self.action_dtype = np.dtype(np.float32 if self.continuous else np.int64)

    def _network_obs(self) -> Observations:
        space, leaves = self.observation_space, _leaves(self.observation_space)
        starts = accumulate(map(flatdim, leaves), initial=0)
        images = [
            Image(leaf.shape or (), order == "last", start)
            for leaf, order, start in zip(leaves, self.channels, starts, strict=False)
            if order != "none"
        ]
        if not isinstance(space, Box):
            return Observations(-np.inf, np.inf, (flatdim(space),), images)
        if self.bytes:
            return Observations(0, 1, space.shape, images)
        with np.errstate(over="ignore"):
            low, high = (np.atleast_1d(x).astype(np.float32) for x in (space.low, space.high))
        return Observations(low, high, low.shape, images)

    def _network_action(self) -> Space:
        space = self.action_space
        if isinstance(space, Discrete):
            return Discrete(int(space.n))
        if isinstance(space, MultiDiscrete):
            return MultiDiscrete(space.nvec.ravel())
        if not isinstance(space, Box):
            return MultiDiscrete(np.full(math.prod(space.shape or ()), 2))
        self._low, self._high = (x.ravel().astype(np.float64) for x in (space.low, space.high))
        # The largest float32 is a common way to write "no bound".
        self.bounded = (self._low > -1e30) & (self._high < 1e30)
        scaled = self.bounded & self.rescale
        low, high = np.where(scaled, self._low, -1), np.where(scaled, self._high, 1)
        self._centre, self._half = (high + low) / 2, (high - low) / 2
        self._plain = not self._centre.any() and bool((self._half == 1).all())
        ends = np.where(scaled, -1, self._low), np.where(scaled, 1, self._high)
        with np.errstate(over="ignore"):
            return Box(ends[0].astype(np.float32), ends[1].astype(np.float32), dtype=np.float32)

    @property
    def has_scale(self) -> bool:
        """Whether observations are measurements, rather than pixels, grids or one-hot codes."""
        return any(
            isinstance(leaf, Box) and len(leaf.shape) < 3 and leaf.dtype != bool and order == "none"
            for leaf, order in zip(_leaves(self.observation_space), self.channels, strict=True)
        )

    @property
    def policy_space(self) -> Space:
        """What the policy needs of the environment's observations."""
        space: Any = self.observation_space
        return (
            Dict([(k, space[k]) for k in self.keys["policy"]]) if "policy" in self.keys else space
        )

    @property
    def has_axes(self) -> bool:
        """Whether any part of an observation has the axes to be an image."""
        return any(len(leaf.shape or ()) > 1 for leaf in _leaves(self.observation_space))

    def encode(self, obs: Any, rows: int = 1) -> np.ndarray:
        """A new array [rows, ...], so an environment is free to reuse its own."""
        if not isinstance(self.observation_space, Box):
            return _features(self.observation_space, obs, rows)
        array = _conforming(self.observation_space, obs, rows)
        return array.astype(self.obs_dtype).reshape(rows, *self.obs.shape)

    def encode_for_policy(self, obs: Any, rows: int) -> np.ndarray:
        """As `encode`, for observations that need have only what the policy reads."""
        if "policy" not in self.keys:
            return self.encode(obs, rows)
        encoded = np.zeros((rows, *self.obs.shape), self.obs_dtype)
        columns = np.concatenate([np.arange(*span) for span in self.obs.spans["policy"]])
        encoded[:, columns] = _features(self.policy_space, obs, rows)
        return encoded

    def decode(self, row: np.ndarray) -> Any:
        """The observation that one encoded row came from."""
        if isinstance(space := self.observation_space, Box):
            return row.reshape(space.shape)
        leaves = _leaves(space)
        pixels = np.repeat(list(map(_is_byte_image, leaves)), list(map(flatdim, leaves)))
        return unflatten(space, np.where(pixels, (255 * row).round(), row))

    def rows(self, obs: Any, space: Space | None = None) -> int | None:
        """The size of a batch of observations, or None for a single one."""
        space = self.observation_space if space is None else space
        while isinstance(space, Dict | Tuple):
            key: Any = next(iter(space.keys())) if isinstance(space, Dict) else 0
            space, obs = space[key], obs[key]
        shape, single = np.shape(obs), space.shape or ()
        if shape != single and shape[1:] != single:
            raise ValueError(f"its shape is {shape}, not {single} or a batch of that")
        return None if shape == single else shape[0]

    def zero_actions(self, *rows: int) -> np.ndarray:
        return np.zeros((*rows, *(self.action.shape or ())), self.action_dtype)

    def decode_actions(self, action: np.ndarray) -> np.ndarray:
        """The environment's actions, from a batch of the policy's."""
        space: Any = self.action_space
        if not self.continuous:
            action = action.reshape(len(action), *space.shape) + getattr(space, "start", 0)
            return action.astype(space.dtype)
        if not self._plain:
            action = self._centre + self._half * action
        action = np.minimum(np.maximum(action, self._low), self._high)
        if space.dtype.kind != "f":
            action = action.round()
        return action.astype(space.dtype, copy=False).reshape(len(action), *space.shape)

    def encode_actions(self, action: Any, rows: int) -> np.ndarray:
        """The policy's actions, from a batch of the environment's."""
        space: Any = self.action_space
        action = np.asarray(action).reshape(rows, *space.shape)
        if self.continuous:
            half = np.where(self._half == 0, 1, self._half)
            return ((action.reshape(rows, -1) - self._centre) / half).astype(np.float32)
        index = _indices(self.action, action - getattr(space, "start", 0), rows)
        return index.reshape(rows, *(self.action.shape or ()))

    def state_dict(self) -> dict[str, Any]:
        return {
            "observation_space": _describe(self.observation_space),
            "action_space": _describe(self.action_space),
            "rescale": self.rescale,
            "channels": self.channels,
            "keys": self.keys,
        }

    @classmethod
    def from_state_dict(cls, saved: dict[str, Any]) -> "Spaces":
        seen, actions = space_from(saved["observation_space"]), space_from(saved["action_space"])
        return cls(seen, actions, saved["rescale"], list(saved["channels"]), saved["keys"])


def _chosen(space: Space, role: str, names: Sequence[str]) -> list[str]:
    """In the order of the space, and none if they are all that it has."""
    if not names:
        return []
    if not isinstance(space, Dict):
        raise UsageError(
            f"network.{role}_keys needs Dict observations, and these are a "
            f"{type(space).__name__}. Remove it."
        )
    for name in names:
        if name not in (known := list(space.keys())):
            raise UsageError(
                f"network.{role}_keys: the observation has no {name}."
                f"{suggest(name, map(str, known))} Its keys are: {', '.join(map(str, known))}."
            )
    return [] if set(names) == set(known) else [key for key in known if key in names]


def _spans(space: Any, keys: list[str]) -> list[tuple[int, int]]:
    edges = pairwise(accumulate(map(flatdim, space.values()), initial=0))
    return [span for key, span in zip(space.keys(), edges, strict=True) if key in keys]


def _channel_orders(space: Space, setting: str) -> list[str]:
    leaves = _leaves(space)
    orders = [channel_order(leaf, setting) for leaf in leaves]
    if setting in ("first", "last") and set(orders) == {"none"}:
        shapes = " and ".join(str(leaf.shape) for leaf in leaves)
        raise UsageError(
            f"network.channels={setting} needs an image of three or four axes, with sides of 3 or "
            f"more, and the observation's shape is {shapes}. Set network.channels=auto."
        )
    return orders


def _conforming(space: Any, value: Any, rows: int) -> np.ndarray:
    """`value` as an array, unless reshaping or casting it would spoil it in silence."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        if array.dtype.kind == "c":
            raise ValueError(f"the space declares {space.dtype}, and {array.dtype} came")
        array = np.array(value, np.float32)
    if array.shape != space.shape and array.shape != (rows, *space.shape):
        came, declared = ([n for n in s if n != 1] for s in (array.shape, (rows, *space.shape)))
        # With one axis on either side, there is only one way to read the numbers.
        if came != declared and (
            min(len(came), len(declared)) > 1 or array.size != math.prod(declared)
        ):
            raise ValueError(f"the space declares the shape {space.shape}, and {array.shape} came")
    if array.dtype != np.uint8 and _is_byte_image(space):
        low, high = array.min(), array.max()
        # Pixels that were resized may have fractions, but those scaled to [0, 1] would all be lost.
        if not (low >= 0 and high < 256) or (high <= 1 and (array % 1).any()):
            raise ValueError(
                f"the space declares uint8 from 0 to 255, and {array.dtype} from {low:.3g} to "
                f"{high:.3g} came"
            )
    return array


def _is_byte_image(space: Space) -> bool:
    if not isinstance(space, Box):
        return False
    return space.dtype == np.uint8 and len(space.shape) >= 2 and bool(space.high.max() == 255)


def _leaves(space: Space) -> list[Space]:
    if isinstance(space, Dict | Tuple):
        parts = space.values() if isinstance(space, Dict) else space
        return [leaf for part in parts for leaf in _leaves(part)]
    return [space]


def is_supported(space: Space) -> bool:
    return all(isinstance(leaf, _LEAVES) for leaf in _leaves(space))


def _check_observations(space: Space, name: str) -> None:
    if isinstance(space, Dict | Tuple) and len(space):
        for key, part in space.items() if isinstance(space, Dict) else enumerate(space):
            _check_observations(part, f"{name}[{key!r}]")
    elif not isinstance(space, _LEAVES):
        kind = type(space)
        raise UsageError(
            f"{name} is a {kind.__module__.partition('.')[0]} {kind.__name__}, and lirpg takes "
            "gymnasium's Box, Discrete, MultiDiscrete and MultiBinary, and Dict and Tuple of "
            "them. Convert or drop it with a wrapper (env.wrappers)."
        )


def _counts(space: Any) -> np.ndarray:
    return np.ravel(space.n if isinstance(space, Discrete) else space.nvec).astype(np.int64)


def _indices(space: Any, value: Any, rows: int) -> np.ndarray:
    counts = _counts(space)
    index = np.asarray(value).reshape(rows, len(counts)) - np.ravel(space.start)
    if not ((index >= 0) & (index < counts)).all():
        raise ValueError(f"a value lies outside {space}")
    return index.astype(np.int64)


def _features(space: Space, value: Any, rows: int) -> np.ndarray:
    if isinstance(space, Dict | Tuple):
        parts = space.items() if isinstance(space, Dict) else enumerate(space)
        return np.concatenate([_features(part, value[key], rows) for key, part in parts], axis=1)
    if isinstance(space, Discrete | MultiDiscrete):
        counts = _counts(space)
        codes = np.zeros((rows, counts.sum()), np.float32)
        np.put_along_axis(codes, _indices(space, value, rows) + counts.cumsum() - counts, 1, 1)
        return codes
    flat = _conforming(space, value, rows).astype(np.float32).reshape(rows, flatdim(space))
    return flat / 255 if _is_byte_image(space) else flat


def _describe(space: Any) -> tuple[Any, ...]:
    if isinstance(space, Dict):
        return "Dict", [(key, _describe(part)) for key, part in space.items()]
    if isinstance(space, Tuple):
        return "Tuple", [_describe(part) for part in space]
    if isinstance(space, Box):
        return "Box", np.array(space.low), np.array(space.high), space.dtype.name
    if isinstance(space, Discrete):
        return "Discrete", int(space.n), int(space.start), np.dtype(space.dtype).name
    if isinstance(space, MultiDiscrete):
        return "MultiDiscrete", space.nvec, space.start, space.dtype.name
    return "MultiBinary", space.n


def space_from(description: tuple[Any, ...]) -> Space:
    match description:
        case "Dict", parts:
            return Dict([(key, space_from(part)) for key, part in parts])
        case "Tuple", parts:
            return Tuple([space_from(part) for part in parts])
        case "Box", low, high, dtype:
            return Box(low, high, low.shape, np.dtype(dtype).type)
        case "Discrete", count, start, "int64":  # older gymnasium has no other type
            return Discrete(count, start=start)
        case "Discrete", count, start, dtype:
            return Discrete(count, start=start, dtype=dtype)
        case "MultiDiscrete", counts, start, dtype:
            return MultiDiscrete(counts, dtype, start=start)
    return MultiBinary(description[1])
