"""Batches of observations or actions of any space, and the dimensions that they are made of.

A batch is what gymnasium's vector environments give: an array, or dicts and tuples of batches.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from lirpg.envs.tensor_spaces import leaves, part_at
from lirpg.errors import UsageError

Batch = Any
_MOST_DIMENSIONS = 512  # of one array; a larger one, such as an image, is cut into patches
_PATCHES = 8  # along each side


def map_arrays(function: Callable[..., np.ndarray], *batches: Batch) -> Batch:
    first = batches[0]
    if isinstance(first, Mapping):
        return {key: map_arrays(function, *(batch[key] for batch in batches)) for key in first}
    if isinstance(first, tuple) and not isinstance(first[0], str):
        return tuple(map_arrays(function, *parts) for parts in zip(*batches, strict=True))
    return function(*map(np.asarray, batches))


def take(batch: Batch, rows: np.ndarray | slice) -> Batch:
    return map_arrays(lambda array: array[rows], batch)


@dataclass(frozen=True)
class Feature:
    """One dimension of a space, or one patch of an image."""

    name: str
    path: tuple[str | int, ...]  # through the dicts and tuples, to an array
    index: tuple[int | slice, ...]  # within one row of that array
    bounds: tuple[float, float]
    whole: bool  # it takes only whole numbers

    def read(self, batch: Batch) -> np.ndarray:
        return part_at(batch, self.path)[:, *self.index]

    def replaced(self, batch: Batch, values: np.ndarray) -> Batch:
        changed = map_arrays(np.copy, batch)
        self.read(changed)[...] = values
        return changed


def features(space: spaces.Space, name: str) -> Iterator[Feature]:
    for path, leaf in leaves(space).items():
        if (bounds := _bounds(leaf)) is None:
            continue
        array = name + "".join(f"[{key}]" for key in path)
        low, high = bounds
        whole = not np.issubdtype(low.dtype, np.floating)
        for index in np.ndindex(low.shape) if low.size <= _MOST_DIMENSIONS else _patches(low.shape):
            suffix = f"[{', '.join(map(_spell_index, index))}]" if index else ""
            limits = float(low[index].min()), float(high[index].max())
            yield Feature(array + suffix, path, index, limits, whole)


def named_features(space: spaces.Space, name: str, given: Sequence[str]) -> list[Feature]:
    """With the user's names, if any, in place of obs[0], obs[1] and so on."""
    found = list(features(space, name))
    if given and len(given) != len(found):
        listed = ", ".join(feature.name for feature in found[:20]) + ", …" * (len(found) > 20)
        raise UsageError(
            f"--{name}-names needs {len(found)}, not {len(given)}: one for each of {listed}."
        )
    return [replace(f, name=own) for f, own in zip(found, given, strict=False)] or found


def _bounds(space: spaces.Space) -> tuple[np.ndarray, np.ndarray] | None:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start), np.asarray(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    return None  # text, which no network here reads


def _patches(shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    # An image's sides are its longest axes, unless it is a small square with many channels.
    sides = [0, 1] if len(shape) == 3 and shape[0] == shape[1] else np.argsort(shape)[-2:].tolist()
    cuts = []
    for axis, size in enumerate(shape):
        pieces = min(size, _PATCHES if len(shape) > 1 else _PATCHES**2) if axis in sides else 1
        edges = [size * piece // pieces for piece in range(pieces + 1)]
        cuts.append([slice(start, stop) for start, stop in itertools.pairwise(edges)])
    return itertools.product(*cuts)


def _spell_index(index: int | slice) -> str:
    return f"{index.start}:{index.stop}" if isinstance(index, slice) else str(index)
