"""θ of A2C and PPO: the policy and the critic of the reward that it is trained on."""

import math
from collections.abc import Sequence

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.config.schema import Network
from lirpg.networks.custom import Custom
from lirpg.networks.distributions import Categorical, Gaussian
from lirpg.networks.layers import Trunk, choices, to_float, width
from lirpg.networks.views import View


class Critic(nn.Module):
    """V(s), on the features of `trunk` if there is one to share, and otherwise on its own.

    `spans` are the columns that the trunk reads, unless that is all of them.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        settings: Network,
        trunk: Trunk | None,
        spans: Sequence[tuple[int, int]] = (),
    ) -> None:
        super().__init__()
        self.view = View(observation_space, "critic")
        observation_space = self.view.space
        trunk = trunk if self.view.spans == list(spans) else None
        self.shares = trunk is not None and not settings.critic
        self.net: nn.Module
        if settings.critic:
            self.net = Custom(settings.critic, "network.critic", observation_space, action_space)
        elif trunk is not None:
            self.net = trunk.head(1, settings, gain=1.0)
        else:
            own = Trunk(observation_space)
            self.net = nn.Sequential(own, own.head(1, settings, gain=1.0))

    def forward(self, obs: Tensor, features: Tensor) -> Tensor:
        return self.net(features if self.shares else self.view(obs)).flatten()


class ActorCritic(nn.Module):
    """On images the two share a CNN. On vectors the trunk has no weights, so they are separate."""

    def __init__(self, observation_space: Space, action_space: Space, settings: Network) -> None:
        super().__init__()
        self.choices, outputs = choices(action_space), width(action_space)
        self.view = View(observation_space, "policy")
        self.trunk = None if settings.policy else Trunk(self.view.space)
        self.policy: nn.Module
        if self.trunk is None:
            reference = str(settings.policy)
            self.policy = Custom(
                reference, "network.policy", self.view.space, action_space, outputs
            )
        else:
            self.policy = self.trunk.head(outputs, settings, gain=0.01)
        if not self.choices:
            self.log_std = nn.Parameter(torch.full((outputs,), math.log(settings.initial_std)))
        self.critic = Critic(observation_space, action_space, settings, self.trunk, self.view.spans)

    def forward(
        self, obs: Tensor, value: bool = True
    ) -> tuple[Categorical | Gaussian, Tensor | None]:
        obs = to_float(obs)
        features = self.view(obs) if self.trunk is None else self.trunk(self.view(obs))
        output = self.policy(features)
        if self.choices and self.trunk is None:
            output = output.clamp(min=-1e9)  # a mask of −∞ would make the entropy 0 · ∞
        policy = (
            Categorical(output, self.choices) if self.choices else Gaussian(output, self.log_std)
        )
        return policy, self.critic(obs, features) if value else None
