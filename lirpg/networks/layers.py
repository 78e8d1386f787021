"""Pieces that the networks share."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from lirpg.config.schema import Network
from lirpg.networks.images import Image, images_in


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


def is_image(observation_space: Space) -> bool:
    """Whether the whole observation is one image."""
    return [image.shape for image in images_in(observation_space)] == [observation_space.shape]


def _cnn(image: Image) -> nn.Sequential:
    layers: list[nn.Module] = []
    inputs = image.channels
    for outputs, kernel, stride, _ in (convolutions := image.convolutions()):
        layers += [orthogonal(nn.Conv2d(inputs, outputs, kernel, stride)), nn.ReLU()]
        inputs = outputs
    dense = orthogonal(nn.Linear(convolutions[-1][-1], image.features))
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU())


def _planes(obs: Tensor, image: Image) -> Tensor:
    """[B, planes, H, W], where the planes are each frame's channels in turn."""
    obs = obs.movedim(-1, -3) if image.last else obs
    return obs if obs.ndim == 4 else obs.reshape(len(obs), image.channels, *image.sides)


class Trunk(nn.Module):
    """Observations to `size` features: a CNN for each image, and only flattening for the rest."""

    def __init__(self, observation_space: Space) -> None:
        super().__init__()
        self.image, self.images = is_image(observation_space), images_in(observation_space)
        self.size = math.prod(observation_space.shape or ())
        self.size += sum(image.features - math.prod(image.shape) for image in self.images)
        if self.images:
            cnns = [_cnn(image) for image in self.images]
            self.layers = cnns[0] if self.image else nn.ModuleList(cnns)

    def forward(self, obs: Tensor) -> Tensor:
        if not self.images:
            return obs.flatten(1)
        if self.image:
            return self.layers(_planes(obs, self.images[0]))
        parts, done = [], 0
        for image, cnn in zip(self.images, self.layers, strict=True):
            pixels = obs[:, image.start : image.stop].unflatten(1, image.shape)
            parts += [obs[:, done : image.start], cnn(_planes(pixels, image))]
            done = image.stop
        return torch.cat([*parts, obs[:, done:]], 1)

    def head(self, outputs: int, settings: Network, gain: float) -> nn.Sequential:
        """The layers from these features to `outputs`. A CNN has its hidden layer already."""
        hidden = [] if self.image else settings.hidden
        return mlp([self.size, *hidden, outputs], settings.activation, gain)
