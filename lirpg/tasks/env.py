"""Any task as a gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import load_env_creator

from lirpg.errors import UsageError
from lirpg.tasks.base import Family, Task


class TaskEnv(gym.Env):
    """One copy of `task`, in float64, with noise from `np_random`. It has no time limit."""

    state: torch.Tensor | None = None

    def __init__(self, task: Task, render_mode: str | None = None) -> None:
        name = type(task).__name__
        for needed in ("observation_space", "action_space", "max_steps"):
            if not hasattr(task, needed):
                raise UsageError(f"{name} has no {needed}. Set it in the class or in __init__.")
        modes = [] if type(task).render is Task.render else ["rgb_array"]
        if render_mode not in (None, *modes):
            fix = "Use rgb_array." if modes else "Give it a render(state) method, for rgb_array."
            raise UsageError(f"{name} cannot render in the mode {render_mode!r}. {fix}")
        self.task, self.render_mode = task, render_mode
        self.metadata = {"render_modes": modes, "render_fps": 30}
        self.observation_space, self.action_space = task.observation_space, task.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        if unknown := sorted(options.keys() - {"new_task"}):
            raise UsageError(f"a task's reset takes only the option new_task, not {unknown}.")
        task, noise = self.task, self._noise(self.task.reset_noise)
        if isinstance(task, Family) and self.state is not None and not options.get("new_task"):
            self.state = task.restart(self.state, noise)
        else:
            self.state = task.reset(noise)
        return self._observe(self.state), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        space = self.action_space
        if isinstance(space, gym.spaces.Box):  # Tasks clip these, as gymnasium's do.
            action = np.array(action, np.float64).reshape(space.shape)
        elif action not in space:
            raise UsageError(f"the action {action!r} is not in {space}.")
        self.state, reward, terminated, info = self.task.step(
            self._started(), torch.as_tensor(action), self._noise(self.task.step_noise)
        )
        return self._observe(self.state), float(reward), bool(terminated), False, _listed(info)

    def render(self) -> Any:
        return self.task.render(self._started().numpy()) if self.render_mode else None

    def _started(self) -> torch.Tensor:
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset first.")
        return self.state

    def _noise(self, count: int) -> torch.Tensor:
        return torch.from_numpy(self.np_random.random(count))

    def _observe(self, state: torch.Tensor) -> Any:
        # [()] turns an array with no axes into the scalar that a Discrete space holds.
        return self.task.observe(state).numpy().astype(self.observation_space.dtype)[()]


def _listed(info: Any) -> Any:
    if isinstance(info, dict):
        return {key: _listed(value) for key, value in info.items()}
    return info.tolist() if isinstance(info, torch.Tensor) else info


def make(task_class: Any, render_mode: str | None = None, **kwargs: Any) -> gym.Env:
    """The entry point of every registered task."""
    if isinstance(task_class, str):
        task_class = load_env_creator(task_class)
    env = TaskEnv(task_class(**kwargs), render_mode)
    name, limit = task_class.__name__, env.task.max_steps
    if not hasattr(task_class, "max_steps"):
        # gymnasium applies a limit that is known at registration. This one came from __init__.
        return gym.wrappers.TimeLimit(env, limit)
    if limit != task_class.max_steps:
        raise UsageError(f"{name} sets max_steps in the class and in __init__. Keep only one.")
    return env
