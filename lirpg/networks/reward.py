"""The network r(s, a) of a learned reward."""

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.config.schema import Network
from lirpg.networks.custom import Custom
from lirpg.networks.distributions import pick
from lirpg.networks.layers import Trunk, choices, mlp, width


class RewardNetwork(nn.Module):
    """A discrete action picks one of the outputs, and a continuous one is an input.

    With `bounded`, a tanh ends it. A user's own network is taken as it is.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        settings: Network,
        own: tuple[str | None, str],  # a user's network, and the config key that names it
        bounded: bool,
    ) -> None:
        super().__init__()
        self.choices, self.bounded = choices(action_space), bounded
        self.trunk = None if own[0] else Trunk(observation_space)
        self.head: nn.Module
        if self.trunk is None:
            self.head = Custom(str(own[0]), own[1], observation_space, action_space)
        elif self.choices:
            self.head = self.trunk.head(width(action_space), settings, gain=1.0)
        else:
            sizes = [self.trunk.size + width(action_space), *settings.hidden, 1]
            self.head = mlp(sizes, settings.activation, last_gain=1.0)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        if self.trunk is None:
            return self.head(obs, action)
        features = self.trunk(obs)
        if self.choices:
            reward = pick(self.head(features), action, self.choices)
        else:
            reward = self.head(torch.cat([features, action], -1)).flatten()
        return reward.tanh() if self.bounded else reward
