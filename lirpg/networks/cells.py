"""Recurrent cells, from x [T, N, inputs] and a memory [N, size] to outputs and the next memory.

They are written out, since torch's fused ones cannot be batched over agents, or traced with their
backward pass.
"""

import math

import torch
from torch import Tensor, nn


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


class Gated(nn.Module):
    """A cell whose gates also read its memory, which has `parts` vectors of `units` numbers."""

    gates: int
    parts: int

    def __init__(self, units: int, inputs: int | None = None) -> None:
        super().__init__()
        self.size = self.parts * units
        self.input = nn.Linear(inputs or units, self.gates * units)
        self.state = nn.Linear(units, self.gates * units, bias=False)

    def forward(
        self, x: Tensor, memory: Tensor, first: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The memory is emptied before each step that is the `first` [T, N] of an episode."""
        state, outputs = memory.chunk(self.parts, -1), []
        for t, row in enumerate(self.input(x).unbind()):
            if first is not None:
                state = tuple(part * ~first[t, :, None] for part in state)
            state = self.step(row, *state)
            outputs.append(state[0])
        return torch.stack(outputs), torch.cat(state, -1)

    def start_as_torch_does(self) -> None:
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(bound := self.state.in_features**-0.5), bound)

    def step(self, row: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        raise NotImplementedError


class GRU(Gated):
    gates, parts = 3, 1

    def step(self, row: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        (h,), seen = state, row.chunk(3, -1)
        recalled = self.state(h).chunk(3, -1)
        read, keep = ((seen[i] + recalled[i]).sigmoid() for i in (0, 1))
        value = (seen[2] + read * recalled[2]).tanh()
        return (value + keep * (h - value),)


class LSTM(Gated):
    """Its forget gate has a bias of 1, which suits a memory that must last a life."""

    gates, parts = 4, 2

    def start_as_torch_does(self) -> None:
        """Without that bias, a policy learns sooner from its last few observations."""
        super().start_as_torch_does()
        self.input.bias.detach().view(self.gates, -1)[1] -= 1

    def step(self, row: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        h, c = state
        write, keep, show, value = (row + self.state(h)).chunk(4, -1)
        c = (keep + 1).sigmoid() * c + write.sigmoid() * value.tanh()
        return show.sigmoid() * c.tanh(), c
