"""Environments in which each copy is one life: it keeps its task until `begin` draws another."""

import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
from torch import Tensor

from lirpg import seeding
from lirpg.envs.carried import Carried
from lirpg.envs.factory import new_copy, seed_limit
from lirpg.envs.gathering import Wanted
from lirpg.envs.guards import closed_after, guarded_encode, guarded_reset, guarded_step
from lirpg.envs.info import Seen, asked, number, success
from lirpg.envs.on_tensors import OnTensors
from lirpg.envs.source import Actor, Envs, Taken
from lirpg.envs.spaces import Spaces
from lirpg.members import Members
from lirpg.rows import row, with_row


class LivesOnTensors(OnTensors):
    """All that is random in lives comes from one stream, which is the actor's."""

    def begin(self, slots: np.ndarray, rng: np.random.Generator) -> None:
        noise = rng.random((len(slots), self.task.reset_noise), np.float32)
        state, age = (x.clone() for x in self.carry)
        state[0, slots], age[0, slots] = self.task.reset(self.members.tensor(noise)), 0
        self.carry = state, age

    def _noise(self, actor: Any, steps: int) -> tuple[Tensor, Tensor]:
        task, own = self.task, actor.width + 1
        drawn = actor.action_noise((steps, self.count), task.step_noise + task.reset_noise)
        chance, for_step, for_reset = np.split(drawn, [own, own + task.step_noise], -1)
        uniform = np.concatenate([for_reset, for_step, chance[..., :1]], -1)
        return self.members.tensor(chance), self.members.tensor(uniform)

    def snapshot(self, member: int) -> Any:
        return row(self.carry, member)

    def restore(self, member: int, saved: Any) -> list[int]:
        if isinstance(saved, list):  # the lives were stepped one by one
            return list(range(self.count))
        self.carry = with_row(self.carry, member, saved)
        return []


class LivesOfCopies(Envs):
    """A life's seed and its actions are enough to replay it. One that has ended is left alone."""

    def __init__(self, members: Members, spaces: Spaces, readers: Mapping[str, str]) -> None:
        super().__init__(members, spaces, readers)
        self.name, self.wanted = self.config.env.id, Wanted.of(self.config, readers)
        self.copies: list[Carried] = []
        self.lives: list[dict[str, Any]] = []
        self.obs = np.zeros((self.count, *spaces.obs.shape), spaces.obs_dtype)
        self.left = np.zeros(self.count, int)  # episodes
        self.noted = Seen(asked(self.config.env, readers))
        self.seen, self.opened = [self.noted], ExitStack()

    def start(self, member: int) -> None:
        """`begin` does."""

    def begin(self, slots: np.ndarray, rng: np.random.Generator) -> None:
        for slot, seed in zip(slots, rng.integers(2**32, size=len(slots)).tolist(), strict=True):
            self._begin(slot, seed)

    def _copy(self, slot: int, like: Any = None) -> Carried:
        env = self.config.env
        while len(self.copies) <= slot:
            self.copies.append(new_copy(env, seed_limit(env), self.wanted, like))
            self.opened.enter_context(closed_after(self.copies[-1].env))
            self.lives.append({})
        return self.copies[slot]

    def _begin(self, slot: int, seed: int) -> None:
        copy, self.left[slot] = self._copy(slot), self.config.lifetime.episodes
        self.lives[slot] = {"seed": seed, "actions": bytearray(), "sum": 0}
        with seeding.globals_kept():  # so that a task drawn from np.random can be replayed too
            seeding.seed_globals(seed)
            obs, _ = copy.reset(seed, new_task=True)
        self.obs[slot] = guarded_encode(self.spaces, self.name, obs)

    def _step(self, slot: int, action: np.ndarray) -> tuple[Any, ...]:
        """The next observation, the reward, the two ends, the success, and each of `keys`."""
        if self.left[slot] <= 0:
            return self.obs[slot].copy(), 0.0, False, False, -1, *[0.0] * len(self.keys)
        life, given = self.lives[slot], self.spaces.decode_actions(action[None])[0]
        env = self.copies[slot].env
        given = given.item() if isinstance(given, np.integer) else given
        obs, reward, terminated, truncated, info = guarded_step(env, self.name, given)
        obs, done = guarded_encode(self.spaces, self.name, obs), terminated or truncated
        life["actions"] += action.astype(self.spaces.action_dtype).tobytes()
        life["sum"] = zlib.crc32(obs.tobytes() + np.float64(reward).tobytes(), life["sum"])
        self.noted.note(info)
        numbers = [
            number(info, key, reader, self.gaps[0]) if done or reader != "env.log" else 0.0
            for key, reader in self.keys.items()
        ]
        said = -1 if (succeeded := success(info)) is None else int(succeeded)
        self.obs[slot], self.left[slot] = obs, self.left[slot] - done
        if done and self.left[slot]:
            first, _ = guarded_reset(env, self.name, None)
            self.obs[slot] = guarded_encode(self.spaces, self.name, first)
        return obs, reward, terminated, done, said, *numbers

    def take(self, actor: Actor, steps: int) -> Taken:
        rows = []
        for _ in range(steps):
            obs = self.obs.copy()
            action = actor.explore(obs[None])[0]
            moves = (self._step(slot, taken) for slot, taken in enumerate(action))
            rows.append((obs, action, *zip(*moves, strict=True)))
        columns = [np.array([column]) for column in zip(*rows, strict=True)]
        *arrays, done, said = columns[:7]
        info = dict(zip(self.keys, columns[7:], strict=True))
        return Taken._make((*arrays, done, done, info, said, False))

    def snapshot(self, member: int) -> Any:
        return [
            life | {"actions": np.array(life["actions"], np.uint8), "carried": copy.state_dict()}
            for life, copy in zip(self.lives, self.copies, strict=True)
        ]

    def restore(self, member: int, saved: Any) -> list[int]:
        """Replay each life. Returns the slots whose environments did not do the same again."""
        if not isinstance(saved, list):  # the lives were stepped as one batch
            return list(range(self.count))
        for slot, life in enumerate(saved):
            self._copy(slot, life["carried"]).load_state_dict(life["carried"])
            self._begin(slot, life["seed"])
            actions = np.frombuffer(bytearray(life["actions"]), self.spaces.action_dtype)
            for action in actions.reshape(-1, *(self.spaces.action.shape or ())):
                self._step(slot, action)
        return [i for i, life in enumerate(saved) if life["sum"] != self.lives[i]["sum"]]

    def close(self) -> None:
        self.opened.close()
