"""Sparse tasks whose `info` offers shaping terms, of which only one helps."""

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from lirpg.tasks.base import Step, Task, box, normal
from lirpg.tasks.classic import CartPole


class AdvisedCartPole(CartPole):
    """CartPole that pays −1 for a fall. The state ends with the episode's age, which is hidden.

    `good` pays for agreeing with a controller that balances the pole, `bad` for opposing a
    similar one, and `left` for pushing left. Each argument is the size of its term.
    """

    max_steps, step_noise, max_angle = 200, 1, 0.2095

    def __init__(
        self, good: float = 0.1, bad: float = 0.2, left: float = 0.1, noise: float = 0.1
    ) -> None:
        super().__init__(sutton_barto_reward=True)
        self.good, self.bad, self.left, self.noise = map(float, (good, bad, left, noise))

    def reset(self, noise: Tensor) -> Tensor:
        return torch.cat([super().reset(noise), torch.zeros_like(noise[..., :1])], -1)

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Step:
        angle, spin, age = state[..., 2], state[..., 3], state[..., 4] + 1
        cart, reward, fell, _ = super().step(state[..., :4], action, noise)
        push = 2 * action.to(state.dtype) - 1
        info = {
            "good": self.good * push * (angle + 0.3 * spin).sign(),
            "bad": -self.bad * push * (angle + 0.1 * spin).sign(),
            "left": -self.left * push,
            "noise": self.noise * normal(noise[..., 0]),
            "is_success": (age >= self.max_steps) & ~fell,
        }
        return torch.cat([cart, age[..., None]], -1), reward, fell, info

    def observe(self, state: Tensor) -> Tensor:
        return state[..., :4]

    def render(self, state: np.ndarray) -> np.ndarray:
        return super().render(state[:4])


class CoinMaze(Task):
    """Cross a square to a goal that pays +1. The actions go right, left, up and down.

    `progress` is the distance gained on the goal, `coin` pays on every step near the centre,
    and `alive` on every step. Each argument is the size of its term.
    """

    max_steps, reset_noise, step_noise = 60, 2, 1

    def __init__(
        self, progress: float = 1.0, coin: float = 0.03, alive: float = 0.01, noise: float = 0.03
    ) -> None:
        self.progress, self.coin, self.alive, self.noise = map(
            float, (progress, coin, alive, noise)
        )
        self.observation_space, self.action_space = box(0.6, 0.6), gym.spaces.Discrete(4)

    def reset(self, noise: Tensor) -> Tensor:
        return 0.1 * noise - 0.6

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Step:
        right, left, up, down = ((action == i).to(state.dtype) for i in range(4))
        moved = (state + 0.1 * torch.stack([right - left, up - down], -1)).clamp(-0.6, 0.6)
        before, after = _length(state - 0.5), _length(moved - 0.5)
        arrived = after < 0.15
        info = {
            "progress": self.progress * (before - after),
            "coin": self.coin * (_length(moved) < 0.25).to(state.dtype),
            "alive": torch.full_like(after, self.alive),
            "noise": self.noise * normal(noise[..., 0]),
            "is_success": arrived,
        }
        return moved, arrived.to(state.dtype), arrived, info

    def render(self, state: np.ndarray) -> np.ndarray:
        x, y = np.meshgrid(np.linspace(-0.65, 0.65, 256), np.linspace(0.65, -0.65, 256))
        picture = np.full((*x.shape, 3), 255, np.uint8)
        picture[np.hypot(x, y) < 0.25] = 240, 200, 80
        picture[np.hypot(x - 0.5, y - 0.5) < 0.15] = 0, 158, 115
        picture[np.hypot(x - state[0], y - state[1]) < 0.04] = 0, 114, 178
        return picture


def _length(vector: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vector, dim=-1)
