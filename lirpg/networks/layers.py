"""Pieces that the networks share."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lirpg.config.schema import Network


def to_float(obs: Tensor) -> Tensor:
    """Images are stored as bytes, and a network sees them in [0, 1]."""
    return obs if obs.is_floating_point() else obs.to(torch.get_default_dtype()) / 255


def orthogonal(layer: nn.Linear | nn.Conv2d, gain: float = math.sqrt(2)) -> nn.Module:
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def mlp(sizes: Sequence[int], activation: str, last_gain: float) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers.append(orthogonal(nn.Linear(inputs, outputs)))
        layers.append(nn.Tanh() if activation == "tanh" else nn.ReLU())
    return nn.Sequential(*layers, orthogonal(nn.Linear(sizes[-2], sizes[-1]), last_gain))


def choices(action_space: Space) -> list[int]:
    """How many options each discrete action dimension has. Empty for continuous actions."""
    if isinstance(action_space, spaces.Discrete):
        return [int(action_space.n)]
    return action_space.nvec.tolist() if isinstance(action_space, spaces.MultiDiscrete) else []


def width(action_space: Space) -> int:
    """How many numbers a policy puts out."""
    return sum(choices(action_space)) or math.prod(action_space.shape or ())


def _channels_last(shape: Sequence[int]) -> bool:
    return shape[0] == shape[1] or shape[2] <= shape[0]


def is_image(observation_space: Space) -> bool:
    shape = observation_space.shape or ()
    return len(shape) == 3 and min(shape[:2] if _channels_last(shape) else shape[1:]) >= 5


class Trunk(nn.Module):
    """Observations to `size` features: a CNN for an image, and only flattening for the rest.

    From 36 pixels a side it is the CNN of Mnih et al. (2015), and below that MinAtar's.
    """

    def __init__(self, observation_space: Space) -> None:
        super().__init__()
        shape = observation_space.shape or ()
        self.image, self.size = is_image(observation_space), math.prod(shape)
        if not self.image:
            return
        self.channels_last = _channels_last(shape)
        channels, *sides = (shape[2], *shape[:2]) if self.channels_last else shape
        large = min(sides) >= 36
        layers: list[nn.Module] = []
        for outputs, kernel, stride in (
            [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if large else [(16, 3, 1)]
        ):
            layers += [orthogonal(nn.Conv2d(channels, outputs, kernel, stride)), nn.ReLU()]
            channels, sides = outputs, [(side - kernel) // stride + 1 for side in sides]
        self.size = 512 if large else 128
        dense = orthogonal(nn.Linear(channels * math.prod(sides), self.size))
        self.layers = nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU())

    def forward(self, obs: Tensor) -> Tensor:
        if not self.image:
            return obs.flatten(1)
        return self.layers(obs.permute(0, 3, 1, 2) if self.channels_last else obs)

    def head(self, outputs: int, settings: Network, gain: float) -> nn.Sequential:
        """The layers from these features to `outputs`. A CNN has its hidden layer already."""
        hidden = [] if self.image else settings.hidden
        return mlp([self.size, *hidden, outputs], settings.activation, gain)
