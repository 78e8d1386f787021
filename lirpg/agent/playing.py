"""Whole episodes, apart from training."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np

from lirpg.envs.carried import Carried
from lirpg.envs.guards import guarded_encode, guarded_step
from lirpg.envs.info import SUCCESS_KEYS, at_episode_end
from lirpg.envs.simulators.base import Simulator, Steps, stacked
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError, notify
from lirpg.learners.base import Learner
from lirpg.trees import mapped

# A policy with no noise can loop for ever in an environment with no time limit.
MAX_STEPS = 30_000
_told: WeakKeyDictionary[Learner, set[str]] = WeakKeyDictionary()


@dataclass
class Player:
    """One member's policy, with what it remembers of the episodes that it is playing."""

    learner: Learner
    member: int
    rng: np.random.Generator | None
    memory: np.ndarray | None = None

    def __call__(self, obs: np.ndarray, first: np.ndarray | None = None) -> np.ndarray:
        """Actions for a batch of encoded observations. An episode starts at each `first` one."""
        if self.memory is not None and first is not None:
            self.memory = np.where(first[:, None], 0, self.memory)
        action, self.memory = self.learner.act_on(obs, self.memory, self.rng, self.member)
        return action


def tell_once(learner: Learner, message: str) -> None:
    if message not in (told := _told.setdefault(learner, set())):
        told.add(message)
        notify(message)


def play(
    carried: Carried,
    learner: Learner,
    seed: int,
    act: Player,
    keep: bool = False,
) -> Iterator[tuple[Any, Any, Any, float, Any]]:
    """(obs, action, next_obs, reward, info) for each step. With `keep`, observations are copies."""
    env, spaces, name = carried.env, learner.spaces, learner.config.env.id
    obs, info = carried.reset(seed)
    limit = env.spec.max_episode_steps if env.spec else None
    lives, by_lives = 0, learner.config.env.terminal_on_life_loss
    for _ in range(limit or MAX_STEPS):
        obs = copy.deepcopy(obs) if keep else obs
        # In training, a lost life ends an episode, and so empties the memory.
        before, lives = lives, info.get("lives", 0) if by_lives else 0
        seen = guarded_encode(spaces, name, obs)[None]
        action = spaces.decode_actions(act(seen, np.array([lives < before])))[0]
        given = action.item() if isinstance(action, np.integer) else action.copy()
        next_obs, reward, terminated, truncated, info = guarded_step(env, name, given)
        yield obs, action, copy.deepcopy(next_obs) if keep else next_obs, reward, info
        if terminated or truncated:
            return
        obs = next_obs
    tell_once(
        learner,
        f"an episode of {name} was cut at {limit or MAX_STEPS:,} steps, so its return is only "
        "that far. For another limit, wrap the environment in gymnasium's TimeLimit.",
    )


def play_batch(
    simulator: Simulator, learner: Learner, count: int, seed: int, act: Player
) -> list[Steps]:
    """The first episodes of the first copies, since those that end first are no fair sample."""
    name, copies = learner.config.env.id, min(count, simulator.count)
    for kind in ("observation_space", "action_space"):
        if (now := getattr(simulator.spaces, kind)) != (then := getattr(learner.spaces, kind)):
            raise UsageError(f"the run has the {kind} {then}, and {name} now has {now}.")
    simulator.reset(seed)
    wanted = np.bincount(np.arange(count) % copies)
    # Without a reset, a copy may be in the middle of an episode, which does not count.
    partial = ~simulator.fresh[:copies].cpu().numpy()
    taken, left = list[Steps](), wanted + partial
    while (left > 0).any() and len(taken) < MAX_STEPS * (wanted[0] + partial.any()):
        step = simulator.step(act(simulator.obs.cpu().numpy(), simulator.fresh.cpu().numpy()))
        taken.append(mapped(lambda x: x[:copies].to("cpu", copy=True), step))
        left -= taken[-1].over.numpy()
    if (left > 0).any():
        tell_once(
            learner,
            f"evaluation was cut at {len(taken):,} steps, so some returns are only that far. "
            f"Give {name} a time limit.",
        )
    steps, episodes = stacked(taken), []
    place = steps.over.cumsum(0) - steps.over.long()
    for episode in range(count):
        turn, index = divmod(episode, copies)
        rows = steps.real[:, index] & (place[:, index] == turn + int(partial[index]))
        if rows.any():
            episodes.append(mapped(itemgetter((rows, index)), steps))
    return episodes


def outcome(episode: Steps, logged: Iterable[str]) -> dict[str, float]:
    said = [bool(episode.info[key].any()) for key in SUCCESS_KEYS if key in episode.info]
    last = {key: values[-1].item() for key, values in episode.info.items()}
    ended = at_episode_end(last, logged, any(said) if said else None)
    return {"return": episode.reward.sum().item(), "episode_length": len(episode.reward)} | ended


def unbatched(episode: Steps, spaces: Spaces) -> Iterator[tuple[Any, Any, Any, float, Any]]:
    """As `play` gives it."""
    obs, next_obs = (map(spaces.decode, x.numpy()) for x in (episode.obs, episode.next_obs))
    action, reward = spaces.decode_actions(episode.action.numpy()), episode.reward.tolist()
    return zip(obs, action, next_obs, reward, [{}] * len(reward), strict=True)


def conform(space: gym.Space, value: Any) -> Any:
    """`value` with the shapes and types that its space declares."""
    if isinstance(space, gym.spaces.Dict):
        return {key: conform(part, value[key]) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(conform(part, value[i]) for i, part in enumerate(space))
    return np.asarray(value, space.dtype).reshape(space.shape or ())
