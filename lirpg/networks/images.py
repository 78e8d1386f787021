"""Which parts of an observation are images, and where their channels lie. No torch is imported."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

_LARGE, _SMALL = 36, 5  # pixels a side, from which each CNN is used


class Image(NamedTuple):
    """[H, W], [C, H, W] or [H, W, C]. A fourth axis, in front, is a stack of frames."""

    shape: tuple[int, ...]
    last: bool  # whether the channels come after the sides
    start: int = 0  # its place in the flattened observation

    @property
    def sides(self) -> tuple[int, ...]:
        return self.shape[-3:-1] if self.last and len(self.shape) > 2 else self.shape[-2:]

    @property
    def channels(self) -> int:
        return math.prod(self.shape) // math.prod(self.sides)

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)

    @property
    def features(self) -> int:
        return 512 if min(self.sides) >= _LARGE else 128

    def convolutions(self) -> list[tuple[int, int, int, int]]:
        """(channels, kernel, stride, numbers put out) for Mnih et al.'s (2015) CNN or MinAtar's."""
        sides, layers = list(self.sides), []
        large = min(sides) >= _LARGE
        for channels, kernel, stride in (
            [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if large else [(16, 3, 1)]
        ):
            sides = [(side - kernel) // stride + 1 for side in sides]
            layers.append((channels, kernel, stride, channels * math.prod(sides)))
        return layers

    def __str__(self) -> str:
        name = "the Nature CNN" if min(self.sides) >= _LARGE else "MinAtar's CNN"
        order = "" if len(self.shape) == 2 else f", channels {'last' if self.last else 'first'}"
        planes = f"{self.channels} plane{'s' * (self.channels > 1)}"
        return f"{name} on {planes} of {self.sides[0]} by {self.sides[1]}{order}"


class Observations(Box):
    """The space that networks are built on. It knows the images within it.

    `spans` has the columns that the "policy" or the "critic" reads, unless that is all of them.
    """

    def __init__(self, low: Any, high: Any, shape: Sequence[int], images: list[Image]) -> None:
        super().__init__(low, high, shape, np.float32)
        self.images = images
        self.spans: dict[str, list[tuple[int, int]]] = {}


def images_in(space: Space) -> list[Image]:
    if isinstance(space, Observations):
        return space.images
    order = channel_order(space, "auto")
    return [] if order == "none" else [Image(space.shape or (), order == "last")]


def channel_order(space: Space, setting: str) -> str:
    """first, last or none, for one array, under `network.channels`."""
    shape = space.shape or ()
    if setting == "none" or not 2 <= len(shape) <= 4:
        return "none"
    if len(shape) == 2:  # a table of measurements has two axes too
        pixels = isinstance(space, Box) and space.low.min() == 0 and space.high.max() in (1, 255)
        return "first" if pixels and min(shape) >= _LARGE else "none"
    if setting != "auto":
        return setting if min(Image(shape, setting == "last").sides) >= 3 else "none"
    a, b, c = shape[-3:]
    return if_large_enough(shape, last=a == b or (b != c and c <= a))


def if_large_enough(shape: tuple[int, ...], last: bool) -> str:
    return "none" if min(Image(shape, last).sides) < _SMALL else "last" if last else "first"
