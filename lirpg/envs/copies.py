"""Copies of any gymnasium environment, which are stepped one by one or in subprocesses."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from lirpg.config import Config
from lirpg.config.schema import Env
from lirpg.envs.adapter import Adapter
from lirpg.envs.attributes import LIMIT
from lirpg.envs.carried import as_first_reset
from lirpg.envs.factory import new_copy, seed_limit
from lirpg.envs.gathering import Wanted
from lirpg.envs.native import Native, has_native_form
from lirpg.envs.processes import apart
from lirpg.envs.source import BAD_ACTION, Actor, Envs, Taken
from lirpg.envs.spaces import Spaces
from lirpg.envs.vector import InProcess
from lirpg.errors import RunError, notify
from lirpg.members import Members


def _build(
    spaces: Spaces,
    readers: Mapping[str, str],
    wanted: Wanted,
    limit: int,
    config: Config,
    index: int,
) -> Adapter:
    copy = new_copy(config.env, limit, wanted if index == 0 else wanted._replace(told=None))
    return Adapter(copy, spaces, config.env, config.seed, index, readers)


def _is_gymnasiums(settings: Env) -> bool:
    """Its own environments draw only from their `np_random`."""
    spec = gym.registry.get(settings.id)
    if spec is None or spec.additional_wrappers or settings.factory or settings.wrappers:
        return False
    return str(spec.entry_point).startswith("gymnasium.envs.")


def carried_in(saved: dict[str, Any], count: int) -> list[dict[str, Any]]:
    """The state of the first copies' `Carried`, from that of any collector."""
    if isinstance(envs := saved["envs"], list):
        return [snapshot["carried"] for snapshot in envs[:count]]
    return [as_first_reset(0, 1, {"0.state": row.cpu().double()}) for row in envs[0][0][:count]]


class Copies(Envs):
    def __init__(self, members: Members, spaces: Spaces, readers: Mapping[str, str]) -> None:
        super().__init__(members, spaces, readers)
        settings = self.config.env
        self.native = not settings.subprocess and has_native_form(settings, bool(readers))
        self.pure = _is_gymnasiums(settings)
        self.obs = np.zeros((members.count, self.count, *spaces.obs.shape), spaces.obs_dtype)
        self.own: dict[int, _Vector] = {}
        with ExitStack() as opened:
            for member in members.active:
                self.own[member] = opened.enter_context(closing(self._made(member)))
            opened.pop_all()

    def _made(self, member: int) -> "_Vector":
        self.members.enter(member)
        return _Vector(self.members.configs[member], self.spaces, self.readers, self.native)

    def start(self, member: int) -> None:
        self.obs[member] = self.own[member].reset()

    def take(self, actor: Actor, steps: int) -> Taken:
        spaces, shape = self.spaces, (self.members.count, steps, self.count)
        obs = np.zeros((shape[0], steps + 1, *self.obs.shape[1:]), spaces.obs_dtype)
        action, reward = spaces.zero_actions(*shape), np.zeros(shape)
        terminated, truncated, life_lost = np.zeros((3, *shape), bool)
        ends: list[tuple[Any, ...]] = []  # the place, the last observation and the outcome of each

        def step(member: int) -> None:
            given, now = chosen[member], (member, t)
            if spaces.continuous and not math.isfinite(sum(given.ravel().tolist())):
                raise RunError(BAD_ACTION)
            result = self.own[member].step(spaces.decode_actions(given))
            obs[member, t + 1], reward[now], terminated[now], truncated[now], info = result
            if info:
                life_lost[now] = info.get("life_lost", False)
                for i in np.flatnonzero(info.get("_final_obs", ())):
                    outcome = dict(info["ended"][i] or ()) if "ended" in info else {}
                    ends.append(((*now, i), info["final_obs"][i], outcome))

        obs[:, 0] = self.obs
        # One draw costs less than many. Only a learner with `choosers` has noise with no state.
        ahead = actor.action_noise(shape[1:]).swapaxes(0, 1) if actor.choosers else [None] * steps
        for t, noise in enumerate(ahead):
            action[:, t] = chosen = actor.explore(obs[:, t], noise)
            self.members.each(step)
            if actor.memory:
                actor.memory.forget(terminated[:, t] | truncated[:, t] | life_lost[:, t])
        self.obs, next_obs = obs[:, -1].copy(), obs[:, 1:].copy()
        info, success = self._read(shape), np.full(shape, -1)
        logged = {key: np.zeros(shape) for key in self.keys if key not in info}
        for place, last, outcome in ends:
            next_obs[place], success[place] = last, outcome.get("success_rate", -1)
            for key, values in logged.items():
                values[place] = outcome[f"info/{key}"]
        over = terminated | truncated
        flags = terminated | life_lost, over, over | life_lost
        return Taken(obs[:, :-1], action, next_obs, reward, *flags, info | logged, success)

    def _read(self, shape: tuple[int, int, int]) -> dict[str, np.ndarray]:
        """Fetched once for each rollout, since gymnasium is slow to merge it at each step."""
        table = np.zeros((len(self.readers), *shape), np.float32)

        def drain(member: int) -> None:
            numbers, keys, gaps = zip(*self.own[member].call("drain"), strict=True)
            table[:, member] = np.reshape(numbers, (self.count, shape[1], len(self.readers))).T
            self.seen[member].update(*keys)
            self.gaps[member].update(*gaps)

        if self.keys or self.config.env.reward_from:
            self.members.each(drain)
        return dict(zip(self.readers, table, strict=True))

    def snapshot(self, member: int) -> Any:
        return self.own[member].snapshot()

    def restore(self, member: int, saved: Any) -> list[int]:
        if self.own[member].used:  # what a copy carries can be put back only into a new one
            self.own[member].close()
            self.own[member] = self._made(member)
        self.obs[member], lost = self.own[member].restore(saved)
        return lost

    def close(self) -> None:
        with ExitStack() as opened:
            for vector in self.own.values():
                opened.callback(vector.close)


class _Vector:
    """One member's copies, as a gymnasium vector, whose faults become our errors."""

    def __init__(
        self, config: Config, spaces: Spaces, readers: Mapping[str, str], native: bool
    ) -> None:
        settings, wanted = config.env, Wanted.of(config, readers)
        build = partial(_build, spaces, readers, wanted, seed_limit(settings))
        builders = [partial(build, config, index) for index in range(settings.num_envs)]
        together = Native if native else InProcess
        self.vector = apart(config, build) if settings.subprocess else together(builders)
        self.name, self.used, self._waiting = settings.id, False, False
        self._snapshots: list[dict[str, Any]] = []

    def reset(self) -> np.ndarray:
        obs, info = self._ask(self.vector.reset)
        self._raise_fault(info)
        return obs

    def step(self, actions: np.ndarray) -> Any:
        result = self._ask(self.vector.step, actions)
        self._raise_fault(result[-1])
        return result

    def call(self, *arguments: Any) -> Any:
        return self._ask(self.vector.call, *arguments)

    def _ask(self, method: Callable[..., Any], *args: Any) -> Any:
        try:
            self._waiting = self.used = True
            answer = method(*args)
            self._waiting = False
            return answer
        except (EOFError, ConnectionError) as error:
            raise RunError(
                f"a subprocess of {self.name} died. "
                "Set env.subprocess=false to see the environment's own error."
            ) from error

    def _raise_fault(self, info: dict[str, Any]) -> None:
        if "fault" in info:
            index = int(np.flatnonzero(info["_fault"])[0])
            local: Any = getattr(self.vector, "envs", None)
            raise local[index].error if local else RunError(info["fault"][index])

    def snapshot(self) -> Any:
        if not self.vector.closed:  # a callback may keep the agent, and evaluate it afterwards
            self._snapshots = list(self.call("snapshot"))
        return self._snapshots

    def restore(self, saved: Any) -> tuple[np.ndarray, list[int]]:
        restored = self.call("restore", saved)
        lost = [index for index, (_, exact, _) in enumerate(restored) if not exact]
        if lost:
            notify(
                f"{len(lost)} of {len(restored)} environments could not be restored exactly, and "
                "go on from a new episode. For an exact resume, an episode must depend only on "
                "the seed given to reset(), on the actions and on attributes that are plain data."
            )
        if names := dict.fromkeys(name for *_, unlike in restored for name in unlike):
            notify(
                f"{', '.join(names)} could not be restored, and started again, so the resumed run "
                f"is not exact. A checkpoint holds an attribute that is plain data of {LIMIT:,} "
                "bytes or less."
            )
        return np.stack([obs for obs, *_ in restored]), lost

    def close(self) -> None:
        if isinstance(self.vector, InProcess):
            self.vector.close()
            return
        # gymnasium's close waits for ever on an environment that hangs, as ours ignore SIGTERM.
        deadline = time.monotonic() + (0 if self._waiting else 5)
        try:
            for pipe in filter(None, self.vector.parent_pipes):
                with suppress(OSError):
                    pipe.send(("close", None))
            for process in self.vector.processes:
                process.join(max(deadline - time.monotonic(), 0))
        finally:
            for process in self.vector.processes:
                process.kill()
                process.join()
            self.vector.closed = True
