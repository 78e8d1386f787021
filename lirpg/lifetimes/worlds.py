"""The environments of P lives: a task on tensors, or P copies of a gymnasium environment."""

import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.config import Config
from lirpg.envs.carried import Carried
from lirpg.envs.factory import make, new_copy, seed_limit
from lirpg.envs.gathering import Wanted
from lirpg.envs.guards import closed_after, guarded_encode, guarded_reset, guarded_step
from lirpg.envs.info import Seen, asked, number, success, task_success
from lirpg.envs.rollout import tensor
from lirpg.envs.spaces import Spaces
from lirpg.tasks.base import Family, Task, flattened
from lirpg.tasks.env import TaskEnv

VERDICT = "verdict/"  # in the info of a step: 1 for a success, 0 for none, and −1 if it did not say
_PLAIN_WRAPPERS = gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing


class Moved(NamedTuple):
    state: Tensor  # the next episode's first, if this one has ended
    next_obs: Tensor
    reward: Tensor
    terminated: Tensor
    done: Tensor
    info: dict[str, Tensor]


class TensorWorld:
    """Pure, so a whole rollout can be compiled. A life's state is the task's."""

    def __init__(self, task: Task, limit: int, config: Config, keys: Mapping[str, str]) -> None:
        self.task, self.limit, self.device, self.keys = task, limit, config.device, keys
        self.noise = task.step_noise + task.reset_noise
        self.seen: set[str] = set()
        self.gaps: set[str] = set()

    def begin(self, slots: np.ndarray, rng: np.random.Generator) -> Tensor:
        noise = rng.random((len(slots), self.task.reset_noise), np.float32)
        return self.task.reset(tensor(noise, self.device))

    def observe(self, state: Tensor) -> Tensor:
        return self.task.observe(state).to(state.dtype)

    def step(
        self, state: Tensor, action: Tensor, noise: Tensor, clock: Tensor, left: Tensor
    ) -> Moved:
        """`clock` counts the episode's steps with this one, and `left` the life's episodes."""
        task, split = self.task, self.task.step_noise
        if isinstance(space := task.action_space, gym.spaces.Box):
            action = action.clamp(*(action.new_tensor(x.tolist()) for x in (space.low, space.high)))
        state, reward, terminated, info = task.step(state, action, noise[:, :split])
        done, again = terminated | (clock >= self.limit), noise[:, split:]
        fresh = task.restart(state, again) if isinstance(task, Family) else task.reset(again)
        self.seen.update(info := flattened(info, reward.ndim))
        kept = {key: info.get(key, 0 * reward).to(state.dtype) for key in self.keys}
        said = task_success(info)
        kept[VERDICT] = (torch.full_like(reward, -1) if said is None else said).to(state.dtype)
        following = torch.where(done[:, None], fresh, state)
        return Moved(following, self.observe(state), reward.to(state.dtype), terminated, done, kept)

    def state_dict(self) -> Any:
        return None

    def load_state_dict(self, saved: Any) -> list[int]:
        return []

    def close(self) -> None:
        pass


class GymWorld:
    """A life's state is its observation. Its seed and its actions are enough to replay it."""

    noise = 0

    def __init__(
        self, config: Config, spaces: Spaces, keys: Mapping[str, str], wanted: Wanted
    ) -> None:
        self.config, self.spaces, self.keys, self.name = config, spaces, keys, config.env.id
        self.wanted = wanted
        self.gaps: set[str] = set()
        self.copies: list[Carried] = []
        self.lives: list[dict[str, Any]] = []
        self.seen = Seen(asked(config.env, keys))
        self.opened = ExitStack()

    def begin(self, slots: np.ndarray, rng: np.random.Generator) -> Tensor:
        seeds = rng.integers(2**32, size=len(slots)).tolist()
        return self._tensor([self._begin(*life) for life in zip(slots, seeds, strict=True)])

    def _copy(self, slot: int, like: Any = None) -> Carried:
        env = self.config.env
        while len(self.copies) <= slot:
            self.copies.append(new_copy(env, seed_limit(env), self.wanted, like))
            self.opened.enter_context(closed_after(self.copies[-1].env))
            self.lives.append({})
        return self.copies[slot]

    def _begin(self, slot: int, seed: int) -> np.ndarray:
        copy = self._copy(slot)
        self.lives[slot] = {"seed": seed, "actions": bytearray(), "sum": 0}
        with seeding.globals_kept():  # so that a task drawn from np.random can be replayed too
            seeding.seed_globals(seed)
            return guarded_encode(self.spaces, self.name, copy.reset(seed, new_task=True)[0])

    def _restart(self, slot: int) -> np.ndarray:
        obs, _ = guarded_reset(self.copies[slot].env, self.name, None)
        return guarded_encode(self.spaces, self.name, obs)

    def observe(self, state: Tensor) -> Tensor:
        return state

    def _step(self, slot: int, action: np.ndarray, last: bool) -> tuple[Any, ...]:
        life, given = self.lives[slot], self.spaces.decode_actions(action[None])[0]
        env = self.copies[slot].env
        given = given.item() if isinstance(given, np.integer) else given
        obs, reward, terminated, truncated, info = guarded_step(env, self.name, given)
        obs, done = guarded_encode(self.spaces, self.name, obs), terminated or truncated
        life["actions"] += action.astype(self.spaces.action_dtype).tobytes()
        life["sum"] = zlib.crc32(obs.tobytes() + np.float64(reward).tobytes(), life["sum"])
        self.seen.note(info)
        numbers = [
            number(info, key, reader, self.gaps) if done or reader != "env.log" else 0.0
            for key, reader in self.keys.items()
        ]
        numbers.append(-1.0 if (said := success(info)) is None else float(said))
        state = self._restart(slot) if done and not last else obs
        return state, obs, reward, terminated, done, *numbers

    def step(
        self, state: Tensor, action: Tensor, noise: Tensor, clock: Tensor, left: Tensor
    ) -> Moved:
        """The environment of a life that has ended is left alone."""
        rows = [
            self._step(slot, taken, episodes == 1)
            if episodes > 0
            else (obs, obs, 0.0, False, False, *[0.0] * len(self.keys), -1.0)
            for slot, (obs, taken, episodes) in enumerate(
                zip(state.cpu().numpy(), action.cpu().numpy(), left.tolist(), strict=True)
            )
        ]
        state, obs, reward, terminated, done, *info = map(self._tensor, zip(*rows, strict=True))
        named = dict(zip((*self.keys, VERDICT), info, strict=True))
        return Moved(state, obs, reward, terminated, done, named)

    def _tensor(self, rows: Any) -> Tensor:
        return tensor(np.array(rows), self.config.device)

    def state_dict(self) -> Any:
        return [
            life | {"actions": np.array(life["actions"], np.uint8), "carried": copy.state_dict()}
            for life, copy in zip(self.lives, self.copies, strict=True)
        ]

    def load_state_dict(self, saved: Any) -> list[int]:
        """Replay each life. Returns the slots whose environments did not do the same again."""
        if any(life.get("carried") for life in saved):  # which needs a copy that was never reset
            self.close()
            self.copies, self.lives = [], []
        for slot, life in enumerate(saved):
            carried = life.get("carried", {})
            self._copy(slot, carried).load_state_dict(carried)
            self._begin(slot, life["seed"])
            actions = np.frombuffer(life["actions"].tobytes(), self.spaces.action_dtype)
            for action in actions.reshape(-1, *(self.spaces.action.shape or ())):
                self._step(slot, action, last=False)
        return [i for i, life in enumerate(saved) if life["sum"] != self.lives[i]["sum"]]

    def close(self) -> None:
        self.opened.close()


World = TensorWorld | GymWorld


def info_keys(config: Config, readers: Mapping[str, str]) -> dict[str, str]:
    """Each key of `info` to keep, with the config key that asks for it."""
    return dict.fromkeys(config.env.log, "env.log") | dict(readers)


def tensor_world(config: Config, spaces: Spaces, keys: Mapping[str, str]) -> TensorWorld | None:
    """None unless the environment is a `Task` that networks can use as it is, with no wrapper."""
    with closed_after(make(config.env), config.env.id) as env:
        layer, limits = env, []
        while isinstance(layer, _PLAIN_WRAPPERS):
            limits += [layer._max_episode_steps] if isinstance(layer, _PLAIN_WRAPPERS[0]) else []
            layer = layer.env
    seen, actions = spaces.observation_space, spaces.action_space
    floats = isinstance(seen, gym.spaces.Box) and seen.shape and not spaces.bytes
    if isinstance(layer, TaskEnv) and floats and actions == spaces.action:
        return TensorWorld(layer.task, min(limits, default=layer.task.max_steps), config, keys)
    return None
