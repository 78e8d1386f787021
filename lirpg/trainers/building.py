"""From a config to a trainer that is known to run, and whether compiling it would pay."""

import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lirpg import seeding
from lirpg.compilation import Example
from lirpg.config import Config
from lirpg.config.learners import LEARNERS
from lirpg.config.references import resolve
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, describe
from lirpg.rewards.mixture import Mixture
from lirpg.trainers.base import Trainer
from lirpg.trainers.off_policy import ReplayTrainer
from lirpg.trainers.on_policy import MinibatchTrainer, RolloutTrainer

# By a learner's `sampling`.
_META_TRAINERS: dict[str, Any] = {
    "minibatches": MinibatchTrainer,
    "rollouts": RolloutTrainer,
    "replay": ReplayTrainer,
}
_LIFETIMES = "lirpg.lifetimes.trainer:LifetimeTrainer"
# Compiling takes about as long as this many gradient steps, or this many actions, save.
_REPAYING_UPDATES, _REPAYING_ACTIONS = 10_000, 300_000
_REPAYING_LIFETIME_STEPS = 4_000_000


def build(config: Config, spaces: Spaces, lent: Mapping[str, Any] | None = None) -> Trainer:
    """`lent` holds, by name, the terms that come from other runs."""
    try:
        torch.zeros(1, device=config.device).item()
    except Exception as error:
        raise UsageError(
            f"device={config.device} cannot be used here ({describe(error)}). Set device=cpu."
        ) from error
    if config.lifetime.episodes:
        return resolve(_LIFETIMES, "lifetime.episodes")(config, spaces, lent or {})
    learner = resolve(LEARNERS[config.algo].learner, "algo")(config, spaces)
    reward = Mixture(config, spaces, learner.normalizer, lent or {})
    return (_META_TRAINERS[learner.sampling] if reward.trainable else Trainer)(learner, reward)


def blank_rollout(trainer: Trainer) -> Rollout:
    spaces, shape = trainer.spaces, (trainer.rollout_steps, trainer.config.env.num_envs)
    obs, never = np.zeros((*shape, *spaces.obs.shape), spaces.obs_dtype), np.zeros(shape, bool)
    zeros = np.zeros(shape, np.float32)
    info = dict.fromkeys(trainer.reward.readers, zeros)
    return Rollout(obs, spaces.zero_actions(*shape), obs, zeros, ~never, never, never, info=info)


def rehearse(trainer: Trainer) -> list[Example]:
    """Run an update on made-up data, so that a mistake shows before any training."""
    spaces = trainer.spaces
    try:
        with seeding.globals_kept():
            examples = trainer.examples(blank_rollout(trainer))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"a trial update raised {describe(error)}{_place(error)}. Networks get observations "
            f"of shape {['B', *spaces.obs.shape]}, and actions of shape "
            f"{['B', *(spaces.action.shape or ())]} and type {spaces.action_dtype}."
            + " For a term, B is [T, N], and info has its info_keys."
            * bool(trainer.config.terms)
        ) from error
    trainer.reward.state_dict()  # so that what cannot be saved is named now, and not hours in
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
    if config.lifetime.episodes:  # the compiler gains nothing on many small convolutions
        return config.total_steps >= _REPAYING_LIFETIME_STEPS and config.lifetime.agent != "cnn"
    actions = config.total_steps / config.env.num_envs
    updates = config.learner.updates(config.total_steps, config.env.num_envs)
    updates *= 3 if config.learns_by_meta_gradient else 1
    return updates / _REPAYING_UPDATES + actions / _REPAYING_ACTIONS >= 1
