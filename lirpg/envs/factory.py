"""One environment, as the config describes it."""

from typing import Any

import gymnasium as gym

from lirpg.config import Config
from lirpg.config.references import import_module, resolve
from lirpg.config.schema import Env
from lirpg.envs import suites
from lirpg.envs.adapter import Adapter, guarded_close
from lirpg.envs.info import RewardFromInfo
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError, UsageError, describe, suggest


def make(settings: Env, **extra: Any) -> gym.Env:
    env = suites.before_wrappers(_base(settings, settings.kwargs | extra))
    for wrapper in settings.wrappers:
        wrap = resolve(wrapper.name, "env.wrappers")
        try:
            env = wrap(env, **wrapper.kwargs)
        except Exception as error:
            raise UsageError(f"env.wrappers: {wrapper.name} raised {describe(error)}") from error
    env = suites.after_wrappers(env)
    return RewardFromInfo(env, settings.reward_from) if settings.reward_from else env


def _base(settings: Env, kwargs: dict[str, Any]) -> gym.Env:
    module, _, name = settings.id.rpartition(":")
    try:
        if settings.factory:
            env = resolve(settings.factory, "env.factory")(**kwargs)
        else:
            if module:
                import_module(module, "env.id")
            suites.register(name)
            # The adapter accepts more than gymnasium's checker does, and explains the rest.
            env = gym.make(name, **{"disable_env_checker": True} | kwargs)
    except UsageError:
        raise
    except gym.error.UnregisteredEnv as error:
        hint = suggest(name, gym.registry) or " For one of your own, write module:Name-v0."
        raise UsageError(f"env.id: no environment is named {name}.{hint}") from error
    except Exception as error:
        hint = " Check env.kwargs." if kwargs else ""
        raise UsageError(f"cannot make {settings.id}: {describe(error)}{hint}") from error
    if not isinstance(env, gym.Env):
        raise UsageError(
            f"env.factory must return one gymnasium.Env, but {settings.factory} returned a "
            f"{type(env).__name__}. For several copies, set env.num_envs."
        )
    return env


def probe(config: Config) -> Spaces:
    """The spaces, after one step of a spare copy has shown that it keeps gymnasium's interface."""
    env = make(config.env)
    try:
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise UsageError(f"{config.env.id} has no {name}. Set it in __init__.")
        rescale = config.env.rescale_actions or config.off_policy
        spaces = Spaces(env.observation_space, env.action_space, rescale)
        adapter = Adapter(env, spaces, config.env, config.seed, index=0)
        _, info = adapter.reset()
        if "fault" not in info:
            *_, info = adapter.step(spaces.decode_actions(spaces.zero_actions(1))[0])
        if "fault" in info:
            raise UsageError(info["fault"])
        return spaces
    except RunError as error:
        raise UsageError(str(error)) from error
    finally:
        guarded_close(env, config.env.id)
