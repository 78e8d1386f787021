"""A network that reads a whole life, step by step, and puts out one number at each."""

import math
from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.config.lifetimes import Lifetime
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


def scan(keep: Tensor, write: Tensor, state: Tensor) -> Tensor:
    """h[t] = keep[t] · h[t − 1] + write[t], from h[−1] = `state`."""
    states = []
    for kept, written in zip(keep.unbind(), write.unbind(), strict=True):
        states.append(state := kept * state + written)
    return torch.stack(states)


class MinGRU(nn.Module):
    """A GRU whose gates read only the input (Feng et al., 2024), so time needs no matrix product.

    Its units start with time scales from 2 to 500 steps.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.gate, self.value = size, nn.Linear(size, size), nn.Linear(size, size)
        with torch.no_grad():
            self.gate.bias.copy_(torch.linspace(0, -math.log(500), size))

    def forward(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        gate = self.gate(x).sigmoid()
        states = scan(1 - gate, gate * self.value(x), memory)
        return states, states[-1]


class LSTM(nn.Module):
    """Written out, since torch's fused one cannot be traced with its backward pass."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = 2 * size
        self.input, self.state = nn.Linear(size, 4 * size), nn.Linear(size, 4 * size, bias=False)

    def forward(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        (h, c), states = memory.chunk(2, -1), []
        for row in self.input(x).unbind():
            write, keep, show, value = (row + self.state(h)).chunk(4, -1)
            c = (keep + 1).sigmoid() * c + write.sigmoid() * value.tanh()
            states.append(h := show.sigmoid() * c.tanh())
        return torch.stack(states), torch.cat([h, c], -1)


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
