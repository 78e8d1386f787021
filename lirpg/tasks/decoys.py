"""Terms that look reasonable and do not help, for the planar MuJoCo robots."""

from typing import Any

import gymnasium as gym


class Decoys(gym.Wrapper):
    """Adds `height`, `tilt`, `stillness` and `noise` to `info`. The reward does not change."""

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        height, pitch, *rest = obs.tolist()
        joints = rest[-len(action) :]  # their speeds
        info["height"], info["tilt"] = height, abs(pitch)
        info["stillness"] = -sum(map(abs, joints)) / len(joints)
        info["noise"] = self.np_random.standard_normal()
        return obs, reward, terminated, truncated, info
