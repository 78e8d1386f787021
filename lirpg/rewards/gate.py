"""The part of a term's weight that depends on the state."""

from gymnasium import Space
from torch import Tensor, nn

from lirpg.config.schema import Network
from lirpg.networks.layers import Trunk, to_float


class Gate(nn.Sequential):
    """From observations [T, N, ...] to numbers in (−1, 1), which start at 0."""

    def __init__(self, observation_space: Space, settings: Network) -> None:
        trunk = Trunk(observation_space)
        super().__init__(trunk, trunk.head(1, settings, gain=0.0))

    def forward(self, obs: Tensor) -> Tensor:
        return super().forward(to_float(obs).flatten(0, 1)).tanh().view(obs.shape[:2])
