"""One environment, as the config describes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from lirpg import seeding
from lirpg.config import Config
from lirpg.config.references import import_module, resolve
from lirpg.config.schema import Env
from lirpg.envs import suites
from lirpg.envs.adapter import Adapter
from lirpg.envs.carried import Carried
from lirpg.envs.gathering import Wanted, gather
from lirpg.envs.guards import closed_after, guarded_reset
from lirpg.envs.info import RewardFromInfo
from lirpg.envs.layers import layers
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError, UsageError, describe, suggest, withheld

_SEED_LIMITS: dict[str, int] = {}  # by the settings


def make(settings: Env, wanted: Wanted | None = None, /, **extra: Any) -> gym.Env:
    base, wanted = _base(settings, settings.kwargs | extra), wanted or Wanted()
    env = suites.prepare(base, settings, partial(_wrapped, settings))
    # A wrapper that is no gymnasium.Wrapper does not show what it holds.
    chain = {id(layer): layer for layer in (*layers(base), *layers(env))}
    objective = [settings.reward_from] if settings.reward_from else []
    gather(list(chain.values()), wanted._replace(sums=(*wanted.sums, *objective)))
    return RewardFromInfo(env, settings.reward_from) if settings.reward_from else env


def seed_limit(settings: Env) -> int:
    """2³², or 2³¹ for an environment that hands its seed on as a C int, as SUMO does.

    Spare copies are asked, since a reset that fails may leave a simulator half started.
    """
    key = repr((settings.id, settings.factory, settings.kwargs, settings.wrappers))
    for limit in () if key in _SEED_LIMITS else (2**32, 2**31):
        # The real copy explains a reset that fails with both, and a close that fails.
        with (
            seeding.globals_kept(),
            withheld(),
            closed_after(make(settings)) as env,
            suppress(RunError),
        ):
            guarded_reset(env, settings.id, limit - 1)
            return _SEED_LIMITS.setdefault(key, limit)
    return _SEED_LIMITS.get(key, 2**32)


def new_copy(
    settings: Env, limit: int, wanted: Wanted | None = None, like: Any = None, /, **extra: Any
) -> Carried:
    """`like` is the state of another, whose draws from the global generators it repeats."""
    with seeding.drawing(like["made"] if like else []) as made:
        env = make(settings, wanted, **extra)
    return Carried(env, settings.id, limit, made)


def _wrapped(settings: Env, env: gym.Env) -> gym.Env:
    for wrapper in settings.wrappers:
        wrap = resolve(wrapper.name, "env.wrappers")
        try:
            env = wrap(env, **wrapper.kwargs)
        except Exception as error:
            raise UsageError(f"env.wrappers: {wrapper.name} raised {describe(error)}") from error
    return env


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
        raise UsageError(
            f"env.id: no environment is named {name}.{hint}{suites.missing(name)}"
        ) from error
    except Exception as error:
        hint = " Check env.kwargs." if kwargs else ""
        raise UsageError(f"cannot make {settings.id}: {describe(error)}{hint}") from error
    if not isinstance(env, gym.Env):
        raise UsageError(
            f"env.factory must return one gymnasium.Env, but {settings.factory} returned a "
            f"{type(env).__name__}. For several copies, set env.num_envs, or for a batched "
            "simulator, env.vector_factory."
        )
    return env


class Trial(NamedTuple):
    """A spare copy of the environment, just reset."""

    spaces: Spaces
    adapter: Adapter
    obs: np.ndarray

    def step(self, act: Callable[[np.ndarray, None], np.ndarray]) -> None:
        """The policy chooses the action, since a made-up one may be illegal."""
        with seeding.globals_kept():
            try:
                action = act(self.obs[None], None)
            except Exception:  # the rehearsal of an update meets it too, and explains it
                return
            if np.isfinite(action).all():
                _refuse_fault(self.adapter.step(self.spaces.decode_actions(action)[0])[-1])


def _refuse_fault(info: dict[str, Any]) -> None:
    if "fault" in info:
        raise UsageError(info["fault"])


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except RunError as error:
        raise UsageError(str(error)) from error
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"a trial copy of {name} raised {describe(error)} as it was made or closed."
        ) from error


@contextmanager
def trial(config: Config) -> Iterator[Trial]:
    """To learn the spaces, and to refuse an environment that breaks gymnasium's interface."""
    with _blaming(config.env.id):
        spare = new_copy(config.env, seed_limit(config.env))
    with closed_after(spare.env, config.env.id) as env:
        with _blaming(config.env.id):
            for name in ("observation_space", "action_space"):
                if not hasattr(env, name):
                    raise UsageError(f"{config.env.id} has no {name}. Set it in __init__.")
            rescale = config.env.rescale_actions or config.off_policy
            spaces = Spaces(
                env.observation_space,
                env.action_space,
                rescale,
                config.network.channels,
                config.network.reads,
            )
            adapter = Adapter(spare, spaces, config.env, config.seed, index=0)
            obs, info = adapter.reset()
            _refuse_fault(info)
        yield Trial(spaces, adapter, obs)


def probe(config: Config) -> Spaces:
    with trial(config) as spare:
        return spare.spaces
