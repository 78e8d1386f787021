"""The network that a run chose, in words."""

import math

from gymnasium import Space

from lirpg.config import Config
from lirpg.networks.images import images_in
from lirpg.networks.layers import is_image
from lirpg.networks.views import View


def describe_policy(config: Config, space: Space) -> str:
    space = View(space, "policy").space
    shape, images = space.shape or (), images_in(space)
    if config.network.policy:
        return f"policy: {config.network.policy}, on observations of shape {shape}"
    hidden = getattr(config.learner, "hidden", [] if is_image(space) else config.network.hidden)
    parts = [str(image) for image in images]
    if rest := math.prod(shape) - sum(math.prod(image.shape) for image in images):
        parts.append(f"{rest:,} input{'s' * (rest > 1)}")
    layers = f"an MLP {hidden}" if hidden else "a linear layer"
    if memory := config.network.memory:
        own = f"an MLP {config.network.hidden}"
        layers = f"{config.network.memory_size} {memory.upper()} units and {own}"
    if not images:
        return f"policy: {layers} on {parts[0]}" + f", flattened from {shape}" * (len(shape) > 1)
    return f"policy: {', and '.join(parts)}, then {layers} (network.channels sets the axis)"
