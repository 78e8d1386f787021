"""Environments written as pure functions of tensors, and their ids in gymnasium.

`import lirpg` runs this file, so it loads no torch: our tasks are named by strings.
"""

from typing import TYPE_CHECKING

import gymnasium as gym

from lirpg.errors import UsageError

if TYPE_CHECKING:
    from lirpg.tasks.base import Task

__all__ = ["register"]

# The limit is None where it is an argument of the task.
_OURS = {
    "CartPole-v1": ("classic:CartPole", 500),
    "Pendulum-v1": ("classic:Pendulum", 200),
    "MountainCar-v0": ("classic:MountainCar", 200),
    "Acrobot-v1": ("classic:Acrobot", 500),
    "AdvisedCartPole-v0": ("shaped:AdvisedCartPole", 200),
    "CoinMaze-v0": ("shaped:CoinMaze", 60),
    "Rooms-v0": ("grids:Rooms", None),
    "RandomABC-v0": ("grids:RandomABC", None),
    "ChangingABC-v0": ("grids:ChangingABC", None),
}


def register(id: str, task_class: "type[Task]") -> None:
    """Let `gym.make(id, **kwargs)` run `task_class(**kwargs)`, within its time limit."""
    from lirpg.tasks.base import Task

    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise UsageError(f"{id}: register takes a subclass of lirpg.Task, not {task_class!r}.")
    _register(id, task_class, getattr(task_class, "max_steps", None))


def _register(id: str, task_class: "type[Task] | str", limit: int | None) -> None:
    kwargs = {"task_class": task_class}
    gym.register(id, "lirpg.tasks.env:make", max_episode_steps=limit, kwargs=kwargs)


for _name, (_path, _limit) in _OURS.items():
    _register(f"lirpg/{_name}", f"lirpg.tasks.{_path}", _limit)
