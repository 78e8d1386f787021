"""θ of a recurrent A2C or PPO. The policy and the critic each have a cell of their own."""

import math
from typing import Any, NamedTuple

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.config.schema import Network
from lirpg.networks.cells import GRU, LSTM
from lirpg.networks.distributions import Categorical, Gaussian
from lirpg.networks.layers import Trunk, choices, mlp, to_float, width
from lirpg.networks.views import View

CELLS = {"gru": GRU, "lstm": LSTM}


class Remembered(NamedTuple):
    """What a recurrent network reads, as B rows.

    With `first`, the rows are sequences of consecutive steps, end to end. Only the memory at the
    start of each is read, and the gradient passes along it. Without, each row stands alone.
    """

    obs: Tensor
    memory: Tensor  # before the step: the policy's, and then the critic's if it is asked for
    first: Tensor | None = None  # whether an episode starts at this step


def with_memory(obs: Tensor, memory: Tensor | None) -> Any:
    return obs if memory is None else Remembered(obs, memory)


def memory_size(settings: Network) -> int:
    """Of the policy's, and also of the critic's."""
    return CELLS[settings.memory].parts * settings.memory_size if settings.memory else 0


class _Reader(nn.Module):
    """The features of a role's part of the observation."""

    def __init__(self, observation_space: Space, role: str) -> None:
        super().__init__()
        self.view = View(observation_space, role)
        self.trunk = Trunk(self.view.space)

    def features(self, obs: Tensor) -> Tensor:
        return self.trunk(self.view(to_float(obs)))


class Path(_Reader):
    """Features, then a cell, and then an MLP on both."""

    def __init__(
        self, observation_space: Space, role: str, settings: Network, outputs: int, gain: float
    ) -> None:
        super().__init__(observation_space, role)
        units, inputs = settings.memory_size, self.trunk.size
        self.cell = CELLS[str(settings.memory)](units, inputs)
        self.cell.start_as_torch_does()
        self.head = mlp([inputs + units, *settings.hidden, outputs], settings.activation, gain)

    def forward(self, seen: Remembered, length: int, head: bool = True) -> tuple[Any, Tensor]:
        """The output for each row, and the memory after each sequence of `length` rows."""
        features, length = self.features(seen.obs), 1 if seen.first is None else length
        first = None if seen.first is None else seen.first.view(-1, length).T
        by_time = features.unflatten(0, (-1, length)).transpose(0, 1)
        outputs, memory = self.cell(by_time, seen.memory[::length], first)
        both = torch.cat([features, outputs.transpose(0, 1).flatten(0, 1)], 1)
        return self.head(both) if head else None, memory


class RecurrentActorCritic(nn.Module):
    def __init__(
        self, observation_space: Space, action_space: Space, settings: Network, length: int
    ) -> None:
        super().__init__()
        self.choices, outputs = choices(action_space), width(action_space)
        self.length, self.size = length, memory_size(settings)
        self.policy = Path(observation_space, "policy", settings, outputs, gain=0.01)
        if not self.choices:
            self.log_std = nn.Parameter(torch.full((outputs,), math.log(settings.initial_std)))
        self.critic = Path(observation_space, "critic", settings, 1, gain=1.0)

    def forward(self, seen: Remembered, value: bool = True, remember: bool = False) -> Any:
        """The policy, and V(s) if `value`.

        With `remember`, the second result is the memory after each step: the policy's alone, or
        with `value` both, and then there is no first result.
        """
        own = seen._replace(memory=seen.memory[:, : self.size])
        output, memory = self.policy(own, self.length, head=not (value and remember))
        if value:
            theirs = seen._replace(memory=seen.memory[:, self.size :])
            values, later = self.critic(theirs, self.length, head=not remember)
            if remember:
                return None, torch.cat([memory, later], 1)
        policy = (
            Categorical(output, self.choices) if self.choices else Gaussian(output, self.log_std)
        )
        return policy, values.flatten() if value else memory if remember else None


class Informed(_Reader):
    """V_ex beside a recurrent learner. It reads that learner's memory, as a constant."""

    def __init__(self, observation_space: Space, settings: Network) -> None:
        super().__init__(observation_space, "critic")
        sizes = [self.trunk.size + 2 * memory_size(settings), *settings.hidden, 1]
        self.net = mlp(sizes, settings.activation, 1.0)

    def forward(self, seen: Remembered) -> Tensor:
        return self.net(torch.cat([self.features(seen.obs), seen.memory], 1)).flatten()
