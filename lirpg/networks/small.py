"""The small agents of lifetimes, in which one network puts out the policy and V(s)."""

import math

from gymnasium import Space
from torch import Tensor, nn

from lirpg.config import Config
from lirpg.errors import UsageError
from lirpg.networks.distributions import Categorical, Gaussian
from lirpg.networks.history import convolutions
from lirpg.networks.layers import choices, is_image, mlp, to_float, width


class _Table(nn.Linear):
    """On one-hot observations, a linear map is a table."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)
        nn.init.zeros_(self.weight)

    def forward(self, obs: Tensor) -> Tensor:
        """For many agents, this takes a third of the time of their matrix products."""
        return (obs.reshape(len(obs), 1, -1) * self.weight).sum(-1)


class SmallAgent(nn.Module):
    """It is called as an `ActorCritic` is."""

    def __init__(self, obs: Space, action: Space, config: Config, critic: bool) -> None:
        super().__init__()
        self.choices, self.width = choices(action), width(action)
        self.log_std, kind = math.log(config.network.initial_std), config.lifetime.agent
        inputs, outputs = (
            math.prod(obs.shape or ()),
            self.width * (1 if self.choices else 2) + critic,
        )
        if kind == "cnn" and not is_image(obs):
            raise UsageError(
                f"lifetime.agent=cnn needs an image, and the observation's shape is {obs.shape}. "
                "Set lifetime.agent=mlp, or give our grids env.kwargs.observation=planes."
            )
        self.layers: nn.Module
        if kind == "tabular":
            self.layers = _Table(inputs, outputs)
            return
        front, inputs = convolutions(obs) if kind == "cnn" else (nn.Flatten(), inputs)
        sizes = [inputs, *config.network.hidden, outputs]
        self.layers = nn.Sequential(front, mlp(sizes, config.network.activation, last_gain=0.01))

    def forward(
        self, obs: Tensor, value: bool = True
    ) -> tuple[Categorical | Gaussian, Tensor | None]:
        rows = self.layers(to_float(obs))
        first, second = rows[:, : self.width], rows[:, self.width : 2 * self.width]
        if self.choices:
            return Categorical(first, self.choices), rows[:, -1] if value else None
        return Gaussian(first, second + self.log_std), rows[:, -1] if value else None
