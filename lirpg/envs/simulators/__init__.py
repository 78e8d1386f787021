"""Batched simulators. Isaac cannot make a second, so all who need one share it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from lirpg.config import Config
from lirpg.config.references import resolve
from lirpg.envs.guards import guarded_close
from lirpg.envs.simulators.base import Simulator
from lirpg.envs.simulators.kinds import kind_of
from lirpg.errors import RunError, UsageError, describe

_made: ContextVar[dict[str, Simulator]] = ContextVar("simulators")  # by their settings


@contextmanager
def shared() -> Iterator[None]:
    """Inside, a simulator is made once. It is closed as the outermost of these ends."""
    if _made.get(None) is not None:
        yield
        return
    token = _made.set(made := dict[str, Simulator]())
    try:
        yield
    finally:
        _made.reset(token)
        for each in made.values():
            _close(each.env, each.name)


def simulator(config: Config) -> Simulator:
    """The one that `config` describes, inside `shared`."""
    made, settings = _made.get(), config.env
    key = repr((settings.vector_factory, settings.num_envs, settings.kwargs))
    if key not in made:
        for other in [name for name, each in made.items() if not each.training]:
            _close(made[other].env, made.pop(other).name)
        made[key] = _new(config)
    elif made[key].training:
        raise UsageError(
            f"{settings.id} is in the middle of training, and there is no second simulator to "
            "play in. Evaluate the agent after the run."
        )
    made[key].configure(config)
    return made[key]


def _new(config: Config) -> Simulator:
    settings = config.env
    factory = resolve(str(settings.vector_factory), "env.vector_factory")
    try:
        env = factory(num_envs=settings.num_envs, **settings.kwargs)
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"env.vector_factory: {settings.vector_factory}(num_envs={settings.num_envs}"
            f"{', **env.kwargs' * bool(settings.kwargs)}) raised {describe(error)}"
        ) from error
    try:
        kind = kind_of(env, settings.id)
        if (count := getattr(env, "num_envs", None)) != settings.num_envs:
            raise UsageError(
                f"env.num_envs is {settings.num_envs}, and the simulator of {settings.id} has "
                f"num_envs={count}. Pass the factory's num_envs on to it."
            )
        return kind(env, settings.id)
    except (UsageError, RunError) as error:
        _close(env, settings.id)
        raise UsageError(str(error)) from error


def _close(env: Any, name: str) -> None:
    if hasattr(env, "close"):  # rsl_rl asks for none
        guarded_close(env, name)
