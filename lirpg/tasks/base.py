"""What a task is, and the few pure functions that tasks share."""

import math
from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

# The next state, the reward, whether the episode terminated, and `info`.
Step = tuple[Tensor, Tensor, Tensor, dict[str, Tensor]]


class Task(ABC):
    """An environment as pure functions of tensors, so that it can be batched and compiled.

    The state is one float tensor, `[..., S]`. Each function works over any leading axes and
    follows its inputs' dtype and device. It writes to no tensor, reads no tensor's value, and
    draws no random number: the caller passes `noise`, uniform in [0, 1). The caller also counts
    the steps, and truncates an episode at `max_steps`.
    """

    observation_space: gym.Space
    action_space: gym.Space
    max_steps: int
    reset_noise: int = 0
    step_noise: int = 0

    @abstractmethod
    def reset(self, noise: Tensor) -> Tensor:
        """A first state, from noise of shape `[..., reset_noise]`."""

    @abstractmethod
    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Step:
        """One step, with noise of shape `[..., step_noise]`. All but the state are `[...]`."""

    def observe(self, state: Tensor) -> Tensor:
        return state

    def render(self, state: np.ndarray) -> np.ndarray:
        """An RGB picture of one state. It is optional, and need not be pure."""
        raise NotImplementedError


class Family(Task):
    """Tasks that differ in something that is drawn once for a life, and kept in the state."""

    @abstractmethod
    def new_task(self, noise: Tensor) -> Tensor:
        """The first state of a life, from noise of shape `[..., reset_noise]`."""

    @abstractmethod
    def restart(self, state: Tensor, noise: Tensor) -> Tensor:
        """The first state of the same life's next episode, from noise of the same shape."""

    def reset(self, noise: Tensor) -> Tensor:
        return self.new_task(noise)


def flattened(info: Any, axes: int, prefix: str = "") -> dict[str, Tensor]:
    """A task's `info` under dotted keys, so that each tensor has only the `axes` of the batch."""
    flat: dict[str, Tensor] = {}
    parts = info.unbind(axes) if isinstance(info, Tensor) else info or ()
    for name, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
        whole = isinstance(part, Tensor) and part.ndim <= axes
        flat |= {f"{prefix}{name}": part} if whole else flattened(part, axes, f"{prefix}{name}.")
    return flat


def box(*high: float) -> gym.spaces.Box:
    """The vectors between −high and high."""
    bound = np.array(high, np.float32)
    return gym.spaces.Box(-bound, bound)


def normal(uniform: Tensor) -> Tensor:
    """Standard normal noise from uniform noise. The clamp keeps a draw of 0 finite."""
    return math.sqrt(2) * torch.erfinv((2 * uniform - 1).clamp(min=2**-24 - 1))


def lookup(table: np.ndarray, row: Tensor) -> Tensor:
    """`table[row]`, in the dtype of `row`, which holds whole numbers.

    Indexing would read the value of a `row` with no axes. The table becomes a tensor only here,
    because tracing on fake tensors refuses a real one that was made beforehand.
    """
    rows = torch.tensor(table.reshape(len(table), -1), dtype=row.dtype, device=row.device)
    return torch.nn.functional.embedding(row.long(), rows).reshape(row.shape + table.shape[1:])
