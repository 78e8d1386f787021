"""Families of grid worlds, after Zheng et al., "What Can Learned Intrinsic Rewards Capture?"."""

import itertools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from lirpg.errors import UsageError
from lirpg.tasks.base import Family, Step, lookup

ROOMS = ("...#...", ".S.....", "...#...", "#.###.#", "...#...", ".......", "...#...")
ABC = ("..A..", ".....", "B.S.C", ".....", ".....")
_MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # Up, down, left and right.
_COLOURS = {"#": (60, 60, 60), "A": (230, 159, 0), "B": (204, 121, 167), "C": (0, 158, 115)}


class Grid(Family):
    """A walk on `map`, whose rows hold . for floor, # for a wall, S for the start, and objects.

    Cells are numbered row by row. The state is the cell, the episode within the life, which
    order of the actions the life has, and then whatever `_draw` drew.
    """

    objects = ""

    def __init__(
        self,
        map: str | Sequence[str],
        max_steps: int,
        observation: str = "one_hot",
        permute_actions: bool | Sequence[int] = False,
    ) -> None:
        self.map, self.max_steps = _read_map(map, self.objects), _count("max_steps", max_steps)
        self.shape = len(self.map), len(self.map[0])
        self._marks = np.array(list("".join(self.map)))
        self.start = "".join(self.map).index("S")
        moves, orders = _moves(self.map), _orders(permute_actions)
        self._next = moves[:, orders].transpose(1, 0, 2).flatten()  # By order, cell and action.
        self._orders = len(orders)
        self._planes = self._marks[:, None] == np.array(["#", *self.objects])
        shapes = {"one_hot": self._marks.shape, "planes": (*self.shape, 2 + len(self.objects))}
        if observation not in tuple(shapes):
            raise UsageError(f"observation must be one_hot or planes, not {observation!r}.")
        self.observation = observation
        self.observation_space = gym.spaces.Box(0, 1, shapes[observation])
        self.action_space = gym.spaces.Discrete(4)

    @abstractmethod
    def _draw(self, noise: Tensor) -> Tensor:
        """What is fixed for a life, from all of the noise but its first number."""

    @abstractmethod
    def _arrive(self, state: Tensor) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """The reward, the termination and the `info` of a step that led to `state`."""

    def cell(self, state: Tensor) -> Tensor:
        return state[..., 0].long()

    def episode(self, state: Tensor) -> Tensor:
        """How many episodes of this life came before this one."""
        return state[..., 1].long()

    def everywhere(self, state: Tensor) -> Tensor:
        """One state, with the agent moved to each cell that it could move on from."""
        cells = torch.as_tensor(np.flatnonzero(self._marks != "#")).to(state)
        states = torch.cat([cells[:, None], state[1:].expand(len(cells), -1)], -1)
        return states[~self._arrive(states)[1]]

    def occupancy(self, obs: Tensor) -> Tensor:
        """The one-hot code of the agent's cell, from either kind of observation."""
        return obs if self.observation == "one_hot" else obs[..., 0].flatten(-2)

    def new_task(self, noise: Tensor) -> Tensor:
        order = _choose(noise[..., :1], self._orders)
        zero = torch.zeros_like(order)
        return torch.cat([zero + self.start, zero, order, self._draw(noise[..., 1:])], -1)

    def restart(self, state: Tensor, noise: Tensor) -> Tensor:
        start = torch.full_like(state[..., :1], self.start)
        return torch.cat([start, state[..., 1:2] + 1, state[..., 2:]], -1)

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Step:
        row = (state[..., 2] * len(self._marks) + state[..., 0]) * 4 + action
        state = torch.cat([lookup(self._next, row)[..., None], state[..., 1:]], -1)
        return state, *self._arrive(state)

    def observe(self, state: Tensor) -> Tensor:
        cells = torch.arange(len(self._marks), dtype=state.dtype, device=state.device)
        here = (state[..., :1] == cells).to(state.dtype)
        if self.observation == "one_hot":
            return here
        rest = lookup(self._planes, cells).expand(*here.shape, -1)
        return torch.cat([here[..., None], rest], -1).unflatten(-2, self.shape)

    def render(self, state: np.ndarray) -> np.ndarray:
        colours = np.array([_COLOURS.get(mark, (255, 255, 255)) for mark in self._marks], np.uint8)
        colours[int(state[0])] = 0, 114, 178
        return colours.reshape(*self.shape, 3).repeat(32, 0).repeat(32, 1)


class Rooms(Grid):
    """Find a hidden goal, which pays +1. Each life has it on one cell of the floor."""

    reset_noise = 2

    def __init__(self, map: str | Sequence[str] = ROOMS, max_steps: int = 20, **kwargs: Any):
        super().__init__(map, max_steps, **kwargs)
        self._floor = np.flatnonzero(self._marks == ".")
        if not len(self._floor):
            raise UsageError("map has no floor for the goal. Mark at least one cell with a dot.")

    def _draw(self, noise: Tensor) -> Tensor:
        return lookup(self._floor, _choose(noise, len(self._floor)))

    def _arrive(self, state: Tensor) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        found = state[..., 0] == state[..., 3]
        return found.to(state.dtype), found, {"is_success": found}


class RandomABC(Grid):
    """Take one object. Each life draws A from [−1, 1], B from [−0.5, 0] and C from [0, 0.5]."""

    objects, reset_noise = "ABC", 4

    def __init__(self, map: str | Sequence[str] = ABC, max_steps: int = 10, **kwargs: Any):
        super().__init__(map, max_steps, **kwargs)

    def _draw(self, noise: Tensor) -> Tensor:
        a, b, c = noise.unbind(-1)
        return torch.stack([2 * a - 1, -0.5 * b, 0.5 * c], -1)

    def _values(self, state: Tensor) -> Tensor:
        return state[..., 3:]

    def _arrive(self, state: Tensor) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        taken = lookup(self._planes[:, 1:], state[..., 0])
        return (taken * self._values(state)).sum(-1), taken.sum(-1) > 0, {}


class ChangingABC(RandomABC):
    """A starts at 1 or −1, B is −0.5, and C is −A. A and C swap every `swap_period` episodes."""

    reset_noise = 2

    def __init__(
        self,
        map: str | Sequence[str] = ABC,
        max_steps: int = 10,
        swap_period: int = 25,
        **kwargs: Any,
    ):
        super().__init__(map, max_steps, **kwargs)
        self.swap_period = _count("swap_period", swap_period)

    def _draw(self, noise: Tensor) -> Tensor:
        a = 2 * _choose(noise, 2) - 1
        return torch.cat([a, torch.full_like(a, -0.5), -a], -1)

    def _values(self, state: Tensor) -> Tensor:
        swapped = self.episode(state) // self.swap_period % 2 == 1
        return torch.where(swapped[..., None], state[..., 3:].flip(-1), state[..., 3:])


def _choose(noise: Tensor, count: int) -> Tensor:
    """A whole number below `count`. The clamp is for noise that was rounded up to 1."""
    return (noise * count).floor().clamp(max=count - 1)


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float) or value < 1 or value % 1:
        raise UsageError(f"{name} must be a whole number, at least 1, not {value!r}.")
    return int(value)


def _read_map(text: str | Sequence[str], objects: str) -> tuple[str, ...]:
    rows = text.split() if isinstance(text, str) else text
    if not isinstance(rows, Sequence) or not all(isinstance(row, str) for row in rows):
        raise UsageError(f"map must be rows of text, not {text!r}. In YAML, quote each row.")
    if len(widths := sorted({len(row) for row in rows})) > 1:
        raise UsageError(f"map's rows must be equally long, but their lengths are {widths}.")
    marks, known = "".join(rows), f".#S{objects}"
    if unknown := sorted(set(marks) - set(known)):
        raise UsageError(f"map has {unknown}, but this task knows only {list(known)}.")
    for mark in f"S{objects}":
        if marks.count(mark) != 1:
            raise UsageError(f"map must have one {mark}, but it has {marks.count(mark)}.")
    if ndimage.label([[mark != "#" for mark in row] for row in rows])[1] > 1:
        raise UsageError("map has cells that walls cut off from S. Open a door, or fill them in.")
    return tuple(rows)


def _moves(rows: tuple[str, ...]) -> np.ndarray:
    """The cell that each move leads to from each cell. Walls and edges hold the agent still."""
    height, width = len(rows), len(rows[0])

    def move(cell: int, down: int, right: int) -> int:
        y, x = cell // width + down, cell % width + right
        free = 0 <= y < height and 0 <= x < width and rows[y][x] != "#"
        return y * width + x if free else cell

    return np.array([[move(cell, *by) for by in _MOVES] for cell in range(height * width)])


def _orders(permute: bool | Sequence[int]) -> np.ndarray:
    """The orders of the four moves that a life may draw."""
    every = list(itertools.permutations(range(4)))
    if isinstance(permute, bool):
        return np.array(every if permute else every[:1])
    if not isinstance(permute, Sequence) or tuple(permute) not in every:
        raise UsageError(
            f"permute_actions must be true, false or an order such as [1, 0, 3, 2], "
            f"not {permute!r}."
        )
    return np.array([permute], int)
