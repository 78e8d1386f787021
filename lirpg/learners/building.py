"""From a config to a learner that is known to run, compiled if that pays."""

import traceback
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lirpg import seeding
from lirpg.compilation import CannotCompile, NoCompiler
from lirpg.config import Config
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, describe, notify
from lirpg.learners.base import Example, Learner
from lirpg.learners.off_policy import OffPolicy
from lirpg.learners.on_policy import A2C, PPO
from lirpg.rewards.source import memory

# Compiling takes about as long as this many gradient steps, or this many actions, save.
_REPAYING_UPDATES, _REPAYING_ACTIONS = 10_000, 300_000


def build(config: Config, spaces: Spaces, saved_reward: dict[str, Any] | None = None) -> Learner:
    try:
        torch.zeros(1, device=config.device).item()
    except Exception as error:
        raise UsageError(
            f"device={config.device} cannot be used here ({describe(error)}). Set device=cpu."
        ) from error
    learner = OffPolicy if config.off_policy else A2C if config.algo == "a2c" else PPO
    return learner(config, spaces, saved_reward)


def rehearse(learner: Learner) -> list[Example]:
    """Run each program once on made-up data, so that a mistake shows before any training."""
    spaces, shape = learner.spaces, (learner.rollout_steps, learner.config.env.num_envs)
    obs, never = np.zeros((*shape, *spaces.obs.shape), spaces.obs_dtype), np.zeros(shape, bool)
    paid = np.zeros(shape, np.float32)
    rollout = Rollout(obs, spaces.zero_actions(*shape), obs, paid, ~never, never, never)
    try:
        with seeding.globals_kept():
            examples = learner.examples(rollout)
            for program, arguments in examples:
                program(*arguments)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"a trial update raised {describe(error)}{_place(error)}. Networks get observations "
            f"of shape {['B', *spaces.obs.shape]}, and actions of shape "
            f"{['B', *(spaces.action.shape or ())]} and type {spaces.action_dtype}."
        ) from error
    if learner.intrinsic:
        memory(learner.intrinsic.source)  # so that it complains now, and not hours in
    return examples


def _place(error: BaseException) -> str:
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
    return f" at {own[-1].filename}:{own[-1].lineno}" if own else ""


def is_users(filename: str) -> bool:
    homes = (Path(torch.__file__).parent, Path(__file__).parents[1], Path(np.__file__).parent)
    return not any(Path(filename).is_relative_to(home) for home in homes)


def worth_compiling(config: Config) -> bool:
    """It does not look at the cache, so that a run's numbers never depend on the runs before."""
    if config.compile != "auto":
        return config.compile
    if config.device != "cpu":
        return False
    actions = config.total_steps / config.env.num_envs
    if config.off_policy:
        updates = float(config.total_steps - config.ddpg.warmup_steps)
    elif config.algo == "a2c":
        updates = actions / config.a2c.rollout_steps
    else:
        updates = config.total_steps * config.ppo.epochs / config.ppo.minibatch_size
    updates *= 3 if config.learns_by_meta_gradient else 1
    return updates / _REPAYING_UPDATES + actions / _REPAYING_ACTIONS >= 1


def compile_all(examples: list[Example], insist: bool) -> bool:
    """All or none, so that one flag in the summary says which arithmetic a run used."""
    try:
        for program, arguments in examples:
            program.trace(arguments)
        for program, _ in examples:
            program.compile()
    except CannotCompile as reason:
        if insist and isinstance(reason, NoCompiler):
            raise UsageError(f"compile=true, but {reason}. Or set compile=false.") from None
        for program, _ in examples:
            program.release()
        notify(f"running eagerly, which is slower: {reason}")
        return False
    return True
