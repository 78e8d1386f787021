"""Several environments in this process."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv


class InProcess(SyncVectorEnv):
    """gymnasium's vector of `Adapter`s, with a lighter `step`. Each step reuses its arrays.

    The general one handles any space, which costs a fifth as much as a step of Hopper.
    """

    def __init__(self, builders: Sequence[Callable[[], gym.Env]]) -> None:
        super().__init__(builders, copy=False, autoreset_mode=AutoresetMode.SAME_STEP)
        space, count = self.observation_space, self.num_envs
        flags = np.zeros((2, count), bool)
        self._arrays = np.zeros(space.shape or (), space.dtype), np.zeros(count), *flags

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated = self._arrays
        info: dict[str, Any] = {}
        for i, env in enumerate(self.envs):
            seen, reward[i], ends, stops, news = env.step(actions[i])
            if ends or stops:
                info = self._add_info(info, {"final_obs": seen}, i)
                seen, news = env.reset()
            obs[i], terminated[i], truncated[i] = seen, ends, stops
            if news:
                info = self._add_info(info, news, i)
        return obs, reward, terminated, truncated, info

    def close_extras(self, **kwargs: Any) -> None:
        """A run's other parts wait long for the garbage collector, and a copy may hold 100 MB."""
        super().close_extras(**kwargs)
        self.envs, self.env_fns = [], []
