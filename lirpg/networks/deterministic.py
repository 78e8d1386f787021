"""The actor and critics of DDPG (Lillicrap et al., 2015). Actions are scaled to [−1, 1]."""

from itertools import pairwise

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.networks.custom import Custom
from lirpg.networks.layers import Trunk, to_float, width
from lirpg.networks.views import View


def _fan_in(inputs: int, outputs: int, bound: float | None = None) -> nn.Linear:
    """Weights and biases uniform in ±1/√inputs, or in ±bound."""
    layer, bound = nn.Linear(inputs, outputs), bound or inputs**-0.5
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -bound, bound)
    return layer


def _layers(sizes: list[int]) -> nn.Sequential:
    hidden = [part for pair in pairwise(sizes[:-1]) for part in (_fan_in(*pair), nn.ReLU())]
    return nn.Sequential(*hidden, _fan_in(sizes[-2], sizes[-1], bound=3e-3))


class Actor(nn.Module):
    """μ(s). Without `squash` the output is linear, and may lie past a bound."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        hidden: list[int],
        own: str | None,
        squash: bool,
    ) -> None:
        super().__init__()
        self.squash, outputs = squash, width(action_space)
        self.view = View(observation_space, "policy")
        observation_space = self.view.space
        self.net: nn.Module
        if own:
            self.net = Custom(own, "network.policy", observation_space, action_space, outputs)
        else:
            trunk = Trunk(observation_space)
            self.net = nn.Sequential(trunk, _layers([trunk.size, *hidden, outputs]))

    def forward(self, obs: Tensor) -> Tensor:
        action = self.net(self.view(to_float(obs)))
        return action.tanh() if self.squash else action


class _Q(nn.Module):
    """The action enters at the second layer."""

    def __init__(self, observation_space: Space, action_space: Space, hidden: list[int]) -> None:
        super().__init__()
        self.trunk = Trunk(observation_space)
        self.first = _fan_in(self.trunk.size, hidden[0])
        self.rest = _layers([hidden[0] + width(action_space), *hidden[1:], 1])

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.rest(torch.cat([self.first(self.trunk(obs)).relu(), action], -1)).flatten()


class Critics(nn.Module):
    """Q(s, a) as [critics, B]: one for DDPG, two for TD3. The actor follows the first."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        hidden: list[int],
        own: str | None,
        count: int,
    ) -> None:
        super().__init__()
        self.view = View(observation_space, "critic")
        observation_space = self.view.space
        self.q = nn.ModuleList(
            Custom(own, "network.critic", observation_space, action_space)
            if own
            else _Q(observation_space, action_space, hidden)
            for _ in range(count)
        )

    def forward(self, obs: Tensor, action: Tensor, first_only: bool = False) -> Tensor:
        critics = [self.q[0]] if first_only else self.q
        return torch.stack([critic(self.view(to_float(obs)), action) for critic in critics])
