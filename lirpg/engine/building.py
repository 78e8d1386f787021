"""From configs to a state, its environments, and the rehearsal that shows that it will run."""

import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lirpg import seeding
from lirpg.compilation import Example, recording
from lirpg.config import Config
from lirpg.config.learners import LEARNERS
from lirpg.config.meta import SEARCHES
from lirpg.config.notices import idle_meta_keys
from lirpg.config.references import resolve
from lirpg.engine.iteration import TrainState
from lirpg.envs.collector import Collector
from lirpg.envs.copies import Copies
from lirpg.envs.lives import LivesOfCopies, LivesOnTensors
from lirpg.envs.on_tensors import OnTensors, tensor_task
from lirpg.envs.rollout import Rollout
from lirpg.envs.simulators.source import Simulated
from lirpg.envs.source import Envs
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, describe, notify
from lirpg.learners.lives import Lives, QLearners
from lirpg.lifetimes.eta import SharedReward
from lirpg.lifetimes.outer import Lifetimes
from lirpg.members import Members
from lirpg.metagrad.base import MetaLearner
from lirpg.metagrad.off_policy import FromReplay
from lirpg.metagrad.on_policy import AcrossRollouts, WithinRollouts
from lirpg.metagrad.search import Search
from lirpg.networks.memory import with_memory
from lirpg.rewards.mixture import Mixture

LIVES = {"actor_critic": Lives, "q_learning": QLearners}
# By a learner's `sampling`.
_UNROLLS: dict[str, Any] = {
    "minibatches": WithinRollouts,
    "rollouts": AcrossRollouts,
    "replay": FromReplay,
}


def build(
    members: Members, spaces: Spaces, lent: Sequence[Mapping[str, Any]], trains: bool = True
) -> TrainState:
    """`lent` holds, for each member, the terms that come from other runs.

    Unless it `trains`, a user's estimator is not imported, since it holds no network.
    """
    config = members.config
    try:
        torch.zeros(1, device=config.device).item()
    except Exception as error:
        raise UsageError(
            f"device={config.device} cannot be used here ({describe(error)}). Set device=cpu."
        ) from error
    if config.lifetime.episodes:
        lives = LIVES[config.lifetime.learner](members, spaces, *members.streams("env"))
        return TrainState(Lifetimes(lives, SharedReward(members, spaces, lives.normalizer, lent)))
    learner = resolve(LEARNERS[config.algo].learner, "algo")(members, spaces)
    reward = Mixture(members, spaces, learner.normalizer, lent)
    meta: Any = MetaLearner
    if reward.trainable or config.meta.learn:
        if config.meta.by_gradient:
            meta = _UNROLLS[learner.sampling]
        elif trains:
            meta = _estimator(config)
    return TrainState(meta(learner, reward))


def _estimator(config: Config) -> type[MetaLearner]:
    name = config.meta.estimator
    found = resolve(SEARCHES.get(name, name), "meta.estimator")
    if not (isinstance(found, type) and issubclass(found, MetaLearner)):
        raise UsageError(f"meta.estimator: {name} must be a subclass of lirpg.MetaLearner.")
    return found


def team_size(config: Config) -> int:
    """How many agents one run trains."""
    if config.meta.by_gradient or not config.learns_by_meta_gradient:
        return 1
    name, estimator = config.meta.estimator, _estimator(config)
    if not issubclass(estimator, Search):
        if config.meta.population:
            raise UsageError(
                f"{name} is no lirpg.Search, so it has one agent. Remove meta.population."
            )
        if config.meta.learn:
            raise UsageError(
                f"{name} is no lirpg.Search, so it cannot learn meta.learn's settings."
            )
        return 1
    if (size := config.meta.population or estimator.population) < estimator.fewest:
        raise UsageError(
            f"meta.estimator={name} needs a meta.population of {estimator.fewest} or more."
        )
    if size > 1 and config.env.vector_factory:
        raise UsageError(
            f"meta.estimator={name} trains several agents, and a batched simulator serves one. "
            "Use unroll or implicit."
        )
    for key, term in config.terms.items():
        if term.at_most is not None or term.at_least is not None:
            raise UsageError(
                f"meta.estimator={name} ranks agents by their return, and would favour those that "
                f"break the limit of terms.{key}. Use unroll or implicit."
            )
    return size


def tell_what_is_idle(state: TrainState) -> None:
    """The settings that only building can show to do nothing."""
    config, reward = state.config, state.reward
    if config.learns_by_meta_gradient and not (reward.trainable or config.meta.learn):
        for key in idle_meta_keys(config):
            notify(f"meta.{key} does nothing, since no term has a parameter to learn")
    if reward.pooled and config.normalizes_reward == "before_delay":
        notify("env.normalize_reward=before_delay acts as true, since the terms' sum is normalised")


def open_envs(state: TrainState) -> Collector:
    """The caller closes them."""
    config, learner = state.config, state.learner
    shared, lives = (state.members, state.spaces, state.reward.readers), config.lifetime.episodes
    envs: Envs
    with seeding.globals_kept():  # each member's own task is made later, and may draw from them
        task = learner.choosers and not config.env.vector_factory and tensor_task(config, shared[1])
    if config.env.vector_factory:
        envs = Simulated(*shared)
    elif task:
        envs = (LivesOnTensors if lives else OnTensors)(*shared, learner, task)
    else:
        envs = (LivesOfCopies if lives else Copies)(*shared)
    state.collector = state.meta.collector = Collector(envs)
    return state.collector


def blank_rollout(state: TrainState) -> Rollout:
    spaces, shape = state.spaces, (1, state.learner.rollout_steps, state.config.copies)
    obs, never = np.zeros((*shape, *spaces.obs.shape), spaces.obs_dtype), np.zeros(shape, bool)
    zeros, action = np.zeros(shape, np.float32), spaces.zero_actions(*shape)
    info = dict.fromkeys(state.reward.readers, zeros)
    return Rollout(obs, action, obs, zeros, ~never, never, never, np.ones(1), info=info)


def examples(state: TrainState, rollout: Rollout) -> list[Example]:
    """Each program that training calls, with its arguments. It leaves the state meaningless."""
    learner, obs = state.learner, state.learner.normalizer(rollout.obs[:, 0])
    with recording() as found:
        if not isinstance(learner, Lives):
            noise = learner.tensor(learner.action_noise(obs.shape[1:2]))
            seen = with_memory(
                learner.tensor(obs), learner.memory.acting if learner.memory else None
            )
            learner.policy(learner.actor.state.params, seen, noise)
        state.meta.rehearse(state.reward.annotated(rollout))
    return found


def rehearse(state: TrainState) -> list[Example]:
    """Run an update of a spare state on made-up data, so that a mistake shows before training."""
    spaces = state.spaces
    try:
        with seeding.globals_kept():
            found = examples(state, blank_rollout(state))
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"a trial update raised {describe(error)}{_place(error)}. Networks get observations "
            f"of shape {['B', *spaces.obs.shape]}, and actions of shape "
            f"{['B', *(spaces.action.shape or ())]} and type {spaces.action_dtype}."
            + " For a term, B is [T, N], and info has its info_keys."
            * bool(state.config.terms)
        ) from error
    state.reward.state_dict(0)  # so that what cannot be saved is named now, and not hours in
    return found


def _place(error: BaseException) -> str:
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
    return f" at {own[-1].filename}:{own[-1].lineno}" if own else ""


def is_users(filename: str) -> bool:
    homes = (Path(torch.__file__).parent, Path(__file__).parents[1], Path(np.__file__).parent)
    return not any(Path(filename).is_relative_to(home) for home in homes)
