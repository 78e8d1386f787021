"""CartPole-v1 in gymnasium's native vector form, which no other of its environments has."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from lirpg.config.schema import Env
from lirpg.envs.vector import InProcess


def has_native_form(settings: Env, reads_info: bool) -> bool:
    own = settings.factory or settings.kwargs or settings.wrappers or settings.terminal_on_life_loss
    reads_info = reads_info or bool(settings.log or settings.reward_from)
    return settings.id == "CartPole-v1" and settings.num_envs >= 4 and not (own or reads_info)


class Native(InProcess):
    """It takes the same steps as the separate copies, which still begin and store each episode."""

    def __init__(self, builders: Sequence[Callable[[], gym.Env]]) -> None:
        super().__init__(builders)
        self.native: Any = gym.make_vec("CartPole-v1", self.num_envs, "vector_entry_point")
        self.native.reset(seed=0)
        self.actions: list[np.ndarray] = []
        self.taken = np.zeros(self.num_envs, int)  # how many of them each copy has had

    def _follow(self, index: int) -> None:
        own: Any = self.envs[index]
        self.native.state[:, index], self.native.steps[index] = own.unwrapped.state, own.age
        self.taken[index] = len(self.actions)

    def reset(self, **kwargs: Any) -> Any:
        result = super().reset(**kwargs)
        for index in range(self.num_envs):
            self._follow(index)
        return result

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self.native.prev_done[:] = False  # the copies do the resets
        obs, reward, terminated, truncated, _ = self.native.step(actions)
        over = terminated | truncated
        self.actions.append(actions)
        if not np.count_nonzero(over):
            return obs, reward, terminated, truncated, {}
        info = {"final_obs": obs.copy(), "_final_obs": over}
        for index in over.nonzero()[0].tolist():
            obs[index], _ = self.envs[index].reset()
            self._follow(index)
        used = self.taken.min()
        self.actions, self.taken = self.actions[used:], self.taken - used
        return obs, reward, terminated, truncated, info

    def call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        for index, own in enumerate(self.envs):
            for actions in self.actions[self.taken[index] :]:
                own.step(actions[index])
        results = super().call(name, *args, **kwargs)
        for index in range(self.num_envs):
            self._follow(index)
        return results
