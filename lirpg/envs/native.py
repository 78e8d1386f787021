"""CartPole-v1 in gymnasium's native vector form, which no other of its environments has."""

import copy
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from lirpg.compilation import Program
from lirpg.config.schema import Env
from lirpg.envs.vector import InProcess


def has_native_form(settings: Env, reads_info: bool) -> bool:
    own = settings.factory or settings.kwargs or settings.wrappers or settings.terminal_on_life_loss
    reads_info = reads_info or bool(settings.log or settings.reward_from)
    return settings.id == "CartPole-v1" and settings.num_envs >= 4 and not (own or reads_info)


@cache
def _vector(count: int) -> Any:
    vector = gym.make_vec("CartPole-v1", count, "vector_entry_point")
    vector.reset(seed=0)
    return vector


def _native_step(state: np.ndarray, age: np.ndarray, actions: np.ndarray) -> tuple[Any, ...]:
    """The last axis is the environments. Nothing is kept, so those of many runs can be joined."""
    vector = copy.copy(_vector(len(actions)))  # which runs in other threads also use
    vector.state, vector.steps, vector.prev_done = state, age.copy(), np.zeros(len(age), bool)
    obs, reward, terminated, truncated, _ = vector.step(actions)
    return vector.state, vector.steps, obs.T, reward, terminated, truncated


STEP = Program(_native_step)


class Native(InProcess):
    """It takes the same steps as the separate copies, which still begin and store each episode."""

    def __init__(self, builders: Sequence[Callable[[], gym.Env]]) -> None:
        super().__init__(builders)
        self.state, self.ages = np.zeros((4, self.num_envs)), np.zeros(self.num_envs, np.int32)
        self.actions: list[np.ndarray] = []
        self.taken = np.zeros(self.num_envs, int)  # how many of them each copy has had

    def _follow(self, index: int) -> None:
        own: Any = self.envs[index]
        self.state[:, index], self.ages[index] = own.unwrapped.state, own.age
        self.taken[index] = len(self.actions)

    def reset(self, **kwargs: Any) -> Any:
        result = super().reset(**kwargs)
        for index in range(self.num_envs):
            self._follow(index)
        return result

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        results = STEP(self.state, self.ages, actions)
        self.state, self.ages, columns, reward, terminated, truncated = results
        obs, over = columns.T, terminated | truncated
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
