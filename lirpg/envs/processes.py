"""Copies of an environment in processes of their own, whether those are forked or spawned."""

import dataclasses
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium as gym
import torch
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from lirpg import seeding
from lirpg.config import Config
from lirpg.config.references import name_of, resolve
from lirpg.errors import STOP_SIGNALS, UsageError, describe


class _Builder:
    """It brings along what only this process knows, since a spawned one begins with nothing.

    gymnasium sends it with cloudpickle, which takes lambdas, and a script's classes, by value.
    """

    def __init__(self, config: Config, build: Callable[..., gym.Env], index: int) -> None:
        self.config, self.build, self.index, self.parent = config, build, index, os.getpid()
        env = config.env
        self.factory = env.factory and resolve(env.factory, "env.factory")
        self.wrappers = [resolve(wrapper.name, "env.wrappers") for wrapper in env.wrappers]
        self.specs = {name: _portable(spec) for name, spec in gym.registry.items()}

    def __call__(self) -> gym.Env:
        if os.getpid() == self.parent:  # gymnasium makes one here, for its spaces
            return self.build(self.config, self.index)
        # Ctrl-C and schedulers signal the whole group, and the trainer needs us to save.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=_follow_parent, daemon=True).start()
        torch.set_num_threads(self.config.threads)
        gym.registry.update(self.specs)
        warnings.filterwarnings("ignore", ".*Overriding environment")
        env = self.config.env
        env.id, env.factory = (
            env.id.removeprefix("__main__:"),
            self.factory and name_of(self.factory),
        )
        for wrapper, wrap in zip(env.wrappers, self.wrappers, strict=True):
            wrapper.name = name_of(wrap)
        seeding.seed_globals(self.config.seed, self.index)
        return self.build(self.config, self.index)


def _portable(spec: Any) -> Any:
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        return dataclasses.replace(spec, entry_point=load_env_creator(spec.entry_point))
    return spec


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def apart(config: Config, build: Callable[[Config, int], gym.Env]) -> AsyncVectorEnv:
    builders = [_Builder(config, build, index) for index in range(config.env.num_envs)]
    script = sys.modules["__main__"]
    if multiprocessing.get_start_method() != "fork":
        # Each process would run the script again, and so train, unless it tests `__name__`.
        sys.modules["__main__"] = fileless = ModuleType("__main__")
        vars(fileless).update(vars(script), __file__=None, __spec__=None)
    try:
        # The default mode follows an episode's end with a step that never happened.
        return AsyncVectorEnv(builders, copy=False, autoreset_mode=AutoresetMode.SAME_STEP)
    except (pickle.PicklingError, TypeError, EOFError, ConnectionError) as error:
        raise UsageError(
            f"{config.env.id} cannot be made in a subprocess ({describe(error)}). Define it in a "
            "module that can be imported, or set env.subprocess=false."
        ) from error
    finally:
        sys.modules["__main__"] = script
