"""The actor and critics of SAC (Haarnoja et al., 2018). Actions are scaled to [−1, 1]."""

import math

import torch
from gymnasium import Space
from torch import Tensor, nn
from torch.nn.functional import softplus

from lirpg.networks.custom import Custom
from lirpg.networks.layers import Trunk, mlp, to_float, width
from lirpg.networks.views import View


class SquashedActor(nn.Module):
    """a = tanh(μ(s) + σ(s) ε). The temperature is here too, to share the actor's optimiser."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        hidden: list[int],
        own: str | None,
        temperature: float,
    ) -> None:
        super().__init__()
        outputs = 2 * width(action_space)
        self.view = View(observation_space, "policy")
        observation_space = self.view.space
        self.net: nn.Module
        if own:
            self.net = Custom(own, "network.policy", observation_space, action_space, outputs)
        else:
            trunk = Trunk(observation_space)
            self.net = nn.Sequential(trunk, mlp([trunk.size, *hidden, outputs], "relu", 0.01))
        self.log_temperature = nn.Parameter(torch.tensor(math.log(temperature)))

    def forward(self, obs: Tensor, noise: Tensor | float = 0.0) -> tuple[Tensor, Tensor, Tensor]:
        """The action [B, A] for a standard normal `noise`, its log-density [B], and log α."""
        mean, log_std = self.net(self.view(to_float(obs))).chunk(2, -1)
        log_std = log_std.clamp(-20, 2)
        raw = mean + log_std.exp() * noise
        # log(1 − tanh² u), in a form that stays finite where the tanh has rounded to 1.
        log_slope = 2 * (math.log(2) - raw - softplus(-2 * raw))
        log_prob = -(log_std + log_slope + (noise**2 + math.log(2 * math.pi)) / 2).sum(-1)
        return raw.tanh(), log_prob, self.log_temperature


class _Q(nn.Module):
    """The action enters at the first layer."""

    def __init__(self, observation_space: Space, action_space: Space, hidden: list[int]) -> None:
        super().__init__()
        self.trunk = Trunk(observation_space)
        self.net = mlp([self.trunk.size + width(action_space), *hidden, 1], "relu", 1.0)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.net(torch.cat([self.trunk(obs), action], -1)).flatten()


class TwinCritics(nn.Module):
    """Q(s, a) as [2, B]."""

    def __init__(
        self, observation_space: Space, action_space: Space, hidden: list[int], own: str | None
    ) -> None:
        super().__init__()
        self.view = View(observation_space, "critic")
        spaces = self.view.space, action_space
        self.q = nn.ModuleList(
            Custom(own, "network.critic", *spaces) if own else _Q(*spaces, hidden) for _ in range(2)
        )

    def forward(self, obs: Tensor, action: Tensor, first_only: bool = False) -> Tensor:
        critics = [self.q[0]] if first_only else self.q
        return torch.stack([critic(self.view(to_float(obs)), action) for critic in critics])
