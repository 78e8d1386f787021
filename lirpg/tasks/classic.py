"""Four classic control tasks, with the dynamics, starts and limits of gymnasium's."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from lirpg.errors import require
from lirpg.tasks.base import Step, Task, box


class _Classic(Task):
    original: str

    def render(self, state: np.ndarray) -> np.ndarray:
        require("pygame", "video", "Rendering")
        env: Any = gym.make(self.original, render_mode="rgb_array").unwrapped
        env.reset()
        env.state = state
        return env.render()


class CartPole(_Classic):
    """Balance a pole of 0.1 kg and 1 m on a cart of 1 kg. The state is x, ẋ, θ and θ̇."""

    original, max_steps, reset_noise = "CartPole-v1", 500, 4
    max_angle = math.radians(12)

    def __init__(self, sutton_barto_reward: bool = False) -> None:
        self.sutton_barto_reward = sutton_barto_reward
        self.observation_space = box(4.8, math.inf, 2 * self.max_angle, math.inf)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, noise: Tensor) -> Tensor:
        return 0.1 * noise - 0.05

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Step:
        _, speed, angle, spin = state.unbind(-1)
        sin, cos = angle.sin(), angle.cos()
        push = (20 * action.to(state.dtype) - 10 + 0.05 * spin * spin * sin) / 1.1
        spin_rate = (9.8 * sin - cos * push) / (2 / 3 - 0.05 / 1.1 * cos * cos)
        speed_rate = push - 0.05 / 1.1 * spin_rate * cos
        state = state + 0.02 * torch.stack([speed, speed_rate, spin, spin_rate], -1)
        fell = (state[..., 0].abs() > 2.4) | (state[..., 2].abs() > self.max_angle)
        reward = 0 - fell.to(state.dtype) if self.sutton_barto_reward else torch.ones_like(angle)
        return state, reward, fell, {}


class Pendulum(_Classic):
    """Swing a rod of 1 kg and 1 m upright, and hold it there. The state is θ and θ̇."""

    original, max_steps, reset_noise = "Pendulum-v1", 200, 2

    def __init__(self, g: float = 10.0) -> None:
        self.g = float(g)
        self.observation_space, self.action_space = box(1, 1, 8), box(2)

    def reset(self, noise: Tensor) -> Tensor:
        angle, spin = (2 * noise - 1).unbind(-1)
        return torch.stack([math.pi * angle, spin], -1)

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Step:
        angle, spin = state.unbind(-1)
        torque = action[..., 0].to(state.dtype).clamp(-2, 2)
        cost = _wrap(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = (spin + 0.05 * (1.5 * self.g * angle.sin() + 3 * torque)).clamp(-8, 8)
        never = torch.zeros_like(cost, dtype=torch.bool)
        return torch.stack([angle + 0.05 * spin, spin], -1), -cost, never, {}

    def observe(self, state: Tensor) -> Tensor:
        angle, spin = state.unbind(-1)
        return torch.stack([angle.cos(), angle.sin(), spin], -1)


class MountainCar(_Classic):
    """Rock a weak car out of a valley. The state is x and ẋ."""

    original, max_steps, reset_noise = "MountainCar-v0", 200, 1

    def __init__(self, goal_velocity: float = 0.0) -> None:
        self.goal_velocity = float(goal_velocity)
        low, high = np.array([[-1.2, -0.07], [0.6, 0.07]], np.float32)
        self.observation_space = gym.spaces.Box(low, high)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, noise: Tensor) -> Tensor:
        return torch.cat([0.2 * noise - 0.6, torch.zeros_like(noise)], -1)

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Step:
        x, speed = state.unbind(-1)
        pull = 0.001 * (action.to(state.dtype) - 1) - 0.0025 * (3 * x).cos()
        speed = (speed + pull).clamp(-0.07, 0.07)
        x = (x + speed).clamp(-1.2, 0.6)
        speed = torch.where(x <= -1.2, speed.clamp(min=0), speed)  # The left wall stops the car.
        arrived = (x >= 0.5) & (speed >= self.goal_velocity)
        return torch.stack([x, speed], -1), torch.full_like(x, -1), arrived, {}


class Acrobot(_Classic):
    """Swing up two links by a torque between them. The state is θ₁, θ₂, θ̇₁ and θ̇₂."""

    original, max_steps, reset_noise = "Acrobot-v1", 500, 4

    def __init__(self) -> None:
        self.observation_space = box(1, 1, 1, 1, 4 * math.pi, 9 * math.pi)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, noise: Tensor) -> Tensor:
        return 0.2 * noise - 0.1

    def step(self, state: Tensor, action: Tensor, noise: Tensor) -> Step:
        torque = action.to(state.dtype) - 1
        # One Runge-Kutta step of 0.2 s.
        k1 = self._rates(state, torque)
        k2 = self._rates(state + 0.1 * k1, torque)
        k3 = self._rates(state + 0.1 * k2, torque)
        k4 = self._rates(state + 0.2 * k3, torque)
        a, b, spin_a, spin_b = (state + 0.2 / 6 * (k1 + 2 * (k2 + k3) + k4)).unbind(-1)
        spins = spin_a.clamp(-4 * math.pi, 4 * math.pi), spin_b.clamp(-9 * math.pi, 9 * math.pi)
        raised = a.cos() + (a + b).cos() < -1
        return torch.stack([_wrap(a), _wrap(b), *spins], -1), raised.to(a.dtype) - 1, raised, {}

    def observe(self, state: Tensor) -> Tensor:
        a, b, *spins = state.unbind(-1)
        return torch.stack([a.cos(), a.sin(), b.cos(), b.sin(), *spins], -1)

    @staticmethod
    def _rates(state: Tensor, torque: Tensor) -> Tensor:
        """Solve M θ̈ = f, for links of unit mass, length and moment of inertia."""
        a, b, spin_a, spin_b = state.unbind(-1)
        sin, cos, weight = b.sin(), b.cos(), 4.9 * (a + b).sin()
        m_aa, m_ab, m_bb = 3.5 + cos, 1.25 + 0.5 * cos, 1.25
        f_a = sin * spin_b * (spin_a + 0.5 * spin_b) - 14.7 * a.sin() - weight
        f_b = torque - 0.5 * sin * spin_a * spin_a - weight
        det = m_aa * m_bb - m_ab * m_ab
        rate_a, rate_b = (m_bb * f_a - m_ab * f_b) / det, (m_aa * f_b - m_ab * f_a) / det
        return torch.stack([spin_a, spin_b, rate_a, rate_b], -1)


def _wrap(angle: Tensor) -> Tensor:
    return (angle + math.pi) % math.tau - math.pi
