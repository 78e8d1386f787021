"""A network that reads a whole life, step by step, and puts out one number at each."""

import math
from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.config.lifetimes import Lifetime
from lirpg.networks.cells import LSTM, MinGRU
from lirpg.networks.layers import Trunk, choices, width


def convolutions(observation_space: Space) -> tuple[nn.Module, int]:
    """An image's CNN up to its dense layer, and how many numbers it puts out."""
    trunk: Any = Trunk(observation_space)
    size, trunk.layers = trunk.layers[-2].in_features, trunk.layers[:-2]
    return trunk, size


def action_features(action: Tensor, space: Space, like: Tensor) -> Tensor:
    """[T, N, width]: one-hot codes of discrete actions, and continuous ones as they are."""
    action = action.reshape(*like.shape[:2], -1)
    codes = [
        action[..., i, None] == torch.arange(options, device=like.device)
        for i, options in enumerate(choices(space))
    ]
    return (torch.cat(codes, -1) if codes else action).to(like.dtype)


class History(nn.Module):
    """Its memory [N, size] is the cell's state, and then the number of episodes so far."""

    trunk = None  # it has no features for an extrinsic critic to share

    def __init__(
        self, observation_space: Space, action_space: Space, settings: Lifetime, memory: bool
    ) -> None:
        super().__init__()
        self.action_space = action_space if settings.reads_action else None
        self.episodes, size = settings.episodes or 100, settings.width
        self.cnn, seen = None, 3 * math.prod(observation_space.shape or ())
        if settings.agent == "cnn":
            self.cnn, seen = convolutions(observation_space)
        self.seen = nn.Linear(seen, size)
        self.rest = nn.Linear(3 + settings.reads_action * width(action_space), size, bias=False)
        nn.init.normal_(self.rest.weight, std=0.3)
        if not self.cnn:  # few of the inputs are on at once, so each needs a large weight
            nn.init.normal_(self.seen.weight, std=min(0.3, 4 / math.sqrt(seen)))
        cell: Any = {"min_gru": MinGRU, "lstm": LSTM}[settings.cell]
        self.cell: Any = cell(size) if memory else None
        self.size: int = 0 if self.cell is None else self.cell.size + 1
        self.mix, self.out = nn.Linear(size, size), nn.Linear(size, 1)
        self.recall = nn.Linear(size, size, bias=False) if memory else None

    def forward(self, steps: Any, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        reward, done = steps.reward[..., None], steps.done[..., None].to(steps.reward.dtype)
        if self.cnn:
            seen = self.cnn(steps.next_obs.flatten(0, 1)).unflatten(0, reward.shape[:2])
        else:
            obs, then = (x.reshape(*reward.shape[:2], -1) for x in (steps.obs, steps.next_obs))
            seen = torch.cat([obs, then, 3 * reward * then], -1)
        ended = 0 * done if memory is None else memory[:, -1:] + done.cumsum(0)
        rest = [3 * reward, done, (ended / self.episodes).clamp(max=1)]
        if self.action_space:
            rest.append(action_features(steps.action, self.action_space, reward))
        x = (self.seen(seen) + self.rest(torch.cat(rest, -1))).relu()
        y = self.mix(x)
        if self.cell and self.recall and memory is not None:
            states, last = self.cell(x, memory[:, :-1])
            y, memory = y + self.recall(states), torch.cat([last, ended[-1]], -1)
            y = y.relu() + x * states
        else:
            y = y.relu()
        return (y * self.out.weight[0]).sum(-1) + self.out.bias, memory
