"""Other people's rewards, split into their terms, with the outcome that a user is after.

With the weights in `tasks/`, each task's terms add up to the reward that its authors wrote.
"""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

Numbers = Mapping[str, Any]


class Split(gym.Wrapper):
    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.ended, self.terminated, self.reward = terminated or truncated, terminated, reward
        return obs, reward, terminated, truncated, {**info, **self.numbers(obs, action, info)}

    def numbers(self, obs: np.ndarray, action: Any, info: Numbers) -> Numbers:
        raise NotImplementedError


class Lander(Split):
    """The outcome is to come to rest between the flags."""

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**kwargs)
        self.potentials = self._potentials(obs)
        return obs, info

    def _potentials(self, obs: np.ndarray) -> dict[str, float]:
        x, y, vx, vy, angle, _, *legs = obs.tolist()
        distance, speed = (x * x + y * y) ** 0.5, (vx * vx + vy * vy) ** 0.5
        return {"distance": distance, "speed": speed, "tilt": abs(angle), "legs": sum(legs)}

    def numbers(self, obs: np.ndarray, action: Any, info: Numbers) -> Numbers:
        before, self.potentials = self.potentials, self._potentials(obs)
        if self.terminated:  # the last reward replaces all the others
            landed = self.reward > 0 and abs(obs[0]) < 0.2
            return {"end": self.reward / 100, "is_success": bool(landed)}
        changes = {name: now - before[name] for name, now in self.potentials.items()}
        engines = {"main": float(action == 2), "side": float(action % 2)}
        return changes | engines | {"end": 0.0, "is_success": False}


class Hopper(Split):
    """The outcome is the distance covered."""

    def numbers(self, obs: np.ndarray, action: Any, info: Numbers) -> Numbers:
        return {"metres": float(info["x_position"]) if self.ended else 0.0}


class Pendulum(Split):
    """The outcome is the number of steps within 0.2 radians of upright."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.before = self.unwrapped.state.tolist()  # the reward is of the state before the step
        return super().step(action)

    def numbers(self, obs: np.ndarray, action: Any, info: Numbers) -> Numbers:
        angle, speed = (self.before[0] + np.pi) % (2 * np.pi) - np.pi, self.before[1]
        torque = min(abs(float(action[0])), 2.0)
        squares = {"angle": angle**2, "speed": speed**2, "torque": torque**2}
        return squares | {"upright": float(abs(angle) < 0.2)}


class Door(Split):
    """The outcome is how many centimetres the hand has closed on the handle, at the end.

    No run of this length opens the door. The hand's distance is a cost here, as its authors meant
    it to be: version 1 pays for it (Gymnasium-Robotics, pull request 220).
    """

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**kwargs)
        self.first = self._gap()
        return obs, info

    def _gap(self) -> float:
        door: Any = self.unwrapped
        hand, handle = door.data.site_xpos[[door.grasp_site_id, door.handle_site_id]]
        return float(np.linalg.norm(hand - handle))

    def numbers(self, obs: np.ndarray, action: Any, info: Numbers) -> Numbers:
        door: Any = self.unwrapped
        angle, gap = float(door.data.qpos[door.door_hinge_addrs]), self._gap()
        return {
            "handle": gap,
            "closed": (angle - 1.57) ** 2,
            "speed": float(door.data.qvel @ door.data.qvel),
            "ajar": float(angle > 0.2),
            "wide": float(angle > 1.0),
            "open": float(angle > 1.35),
            "centimetres": 100 * (self.first - gap) if self.ended else 0.0,
        }
