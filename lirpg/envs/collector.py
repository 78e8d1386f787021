"""Steps a vector of environments, and turns what happens into rollouts."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lirpg.compilation import Example
from lirpg.config import Config
from lirpg.envs.accounts import DIVERGED, Accounts
from lirpg.envs.adapter import Adapter, carried_by
from lirpg.envs.attributes import LIMIT
from lirpg.envs.carried import as_first_reset
from lirpg.envs.factory import new_copy, seed_limit
from lirpg.envs.gathering import Wanted
from lirpg.envs.info import SUCCESS_KEYS, Awaited, asked, refuse_non_finite
from lirpg.envs.native import Native, has_native_form
from lirpg.envs.processes import apart
from lirpg.envs.rollout import Rollout
from lirpg.envs.scoring import Queue, Scored
from lirpg.envs.spaces import Spaces
from lirpg.envs.vector import InProcess
from lirpg.errors import RunError, notify
from lirpg.returns import running_sums


class Collected(NamedTuple):
    rollout: Rollout
    hidden: np.ndarray  # the undelayed reward, for logs only
    episodes: list[tuple[int, float, int]]  # step, raw return, length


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


def carried_in(saved: dict[str, Any], seed: int, count: int) -> list[dict[str, Any]]:
    """The state of the first copies' `Carried`, from that of any collector."""
    if isinstance(envs := saved["envs"], list):
        return [carried_by(snapshot, seed, index) for index, snapshot in enumerate(envs[:count])]
    return [as_first_reset(0, 1, {"0.state": row.cpu().double()}) for row in envs[0][0][:count]]


class BaseCollector:
    """`readers` has the `info` keys that rollouts must hold, each with who asks for it."""

    pure = False  # whether it is known to draw nothing from the global random generators

    def __init__(self, config: Config, spaces: Spaces, readers: Mapping[str, str] | None) -> None:
        self.config, self.spaces, self.readers = config, spaces, dict(readers or {})
        self.accounts = Accounts(config)
        self.awaited = Awaited(config.env, asked(config.env, self.readers), config.total_steps)
        self.gaps: set[str] = set()  # the readers' keys that some step has lacked
        self.divergence, self.episodes = self.accounts.divergence, 0
        self.outcomes: list[dict[str, float]] = []  # from `info`, for the last rollout's episodes
        self.queue = Queue(config.env.num_envs)
        self.scored: list[Scored] = []  # the episodes that the last rollout let into the score

    def examples(self) -> list[Example]:
        """The programs that it acts with, in place of the learner's own."""
        return []

    def _collected(
        self,
        obs: np.ndarray,
        action: np.ndarray,
        next_obs: np.ndarray,
        hidden: np.ndarray,
        terminated: np.ndarray,
        over: np.ndarray,
        done: np.ndarray,
        info: dict[str, np.ndarray],
        keys: Iterable[str],
    ) -> Collected:
        payments, window_end, episodes = self.accounts.settle(hidden, over, done)
        self.episodes, self.scored = self.episodes + len(episodes), []
        if episodes:
            places, oldest = self.accounts.places(episodes, over)
            outcomes = self.outcomes or [{}] * len(episodes)
            rows = ((*episode[1:], info) for episode, info in zip(episodes, outcomes, strict=True))
            self.scored = self.queue.passed(zip(places, rows, strict=True), oldest)
        if self.awaited.missing:
            self.awaited.check(keys, self.accounts.steps, self.episodes)
        flags = window_end, terminated if self.config.env.bootstrap_time_limit else done, done
        rollout = Rollout(obs, action, next_obs, payments, *flags, *self.accounts.scale(), info)
        return Collected(rollout, hidden, episodes)

    def _environments(self) -> Any:
        raise NotImplementedError

    def _restore(self, saved: Any) -> list[int]:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        keys = {"awaited": (self.episodes, sorted(self.awaited.seen)), "gaps": sorted(self.gaps)}
        own = {"envs": self._environments(), "waiting": list(self.queue.waiting)}
        return self.accounts.state_dict() | keys | own

    def load_state_dict(self, saved: dict[str, Any]) -> list[int]:
        """Returns the environments that had to start a new episode."""
        self.episodes, seen = saved.get("awaited", (0, ()))
        self.awaited.check(seen, 0, 0)
        self.gaps = set(saved.get("gaps", self.readers))
        self.queue.waiting = saved.get("waiting", [])
        lost = self._restore(saved["envs"])
        self.accounts.load_state_dict(saved, lost)
        return lost

    def close(self) -> None:
        pass


class BatchCollector(BaseCollector):
    """For environments that give all they have to say as arrays over the copies."""

    def __init__(self, config: Config, spaces: Spaces, readers: Mapping[str, str]) -> None:
        super().__init__(config, spaces, readers)
        self.successes = np.zeros(config.env.num_envs)  # steps that said so, in each episode

    def _from_arrays(
        self,
        taken: tuple[np.ndarray, np.ndarray, np.ndarray],  # obs, action and next_obs
        hidden: np.ndarray,
        terminated: np.ndarray,
        over: np.ndarray,
        done: np.ndarray,
        info: Mapping[str, np.ndarray],
        keys: Iterable[str],
    ) -> Collected:
        env, (_, action, next_obs) = self.config.env, taken

        def read(key: str, reader: str) -> np.ndarray:
            values = info[key] if key in info else np.zeros(hidden.shape, np.float32)
            return refuse_non_finite(values, key, reader)

        if self.spaces.continuous and not np.isfinite(action).all():
            raise RunError(f"the policy gave an action that is NaN or infinite. {DIVERGED}")
        if not (np.isfinite(next_obs).all() and np.isfinite(hidden).all()):
            raise RunError(f"{env.id} gave an observation or a reward that is NaN or infinite.")
        ended = {f"info/{key}": read(key, "env.log")[over].tolist() for key in env.log}
        if said := [abs(info[key]) > 0 for key in SUCCESS_KEYS if key in info]:
            counts = running_sums(1.0 * (said[0] | said[-1]), 1.0 - over, self.successes)
            self.successes = counts[-1] * ~over[-1]
            ended["success_rate"] = (1.0 * (counts[over] > 0)).tolist()
        self.outcomes = [
            dict(zip(ended, row, strict=True)) for row in zip(*ended.values(), strict=True)
        ]
        own = {key: read(key, reader) for key, reader in self.readers.items()}
        return self._collected(*taken, hidden.astype(float), terminated, over, done, own, keys)


class Collector(BaseCollector):
    """For any gymnasium environment."""

    def __init__(
        self, config: Config, spaces: Spaces, readers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(config, spaces, readers)
        settings, wanted = config.env, Wanted.of(config, self.readers)
        build = partial(_build, spaces, self.readers, wanted, seed_limit(settings))
        builders = [partial(build, config, index) for index in range(settings.num_envs)]
        self.pure = not settings.subprocess and has_native_form(settings, bool(self.readers))
        together = Native if self.pure else InProcess
        self.envs = apart(config, build) if settings.subprocess else together(builders)
        self._snapshots: list[dict[str, Any]] = []
        self.obs: np.ndarray
        self._waiting = False

    def start(self) -> None:
        self.obs, info = self._ask(self.envs.reset)
        self._raise_fault(info)

    def collect(self, act: Callable[[np.ndarray], np.ndarray], steps: int) -> Collected:
        spaces, shape = self.spaces, (steps, self.config.env.num_envs)
        obs = np.empty((steps + 1, *self.obs.shape), spaces.obs_dtype)
        action = spaces.zero_actions(*shape)
        hidden = np.empty(shape)
        terminated, truncated, life_lost = np.zeros((3, *shape), bool)
        last_obs, self.outcomes = {}, []
        obs[0] = self.obs
        for t in range(steps):
            action[t] = chosen = act(obs[t])
            if spaces.continuous and not math.isfinite(sum(chosen.ravel().tolist())):
                raise RunError(f"the policy gave an action that is NaN or infinite. {DIVERGED}")
            obs[t + 1], hidden[t], terminated[t], truncated[t], info = self._ask(
                self.envs.step, spaces.decode_actions(chosen)
            )
            if info:
                self._raise_fault(info)
                life_lost[t] = info.get("life_lost", False)
                for index in np.flatnonzero(info.get("_final_obs", ())):
                    last_obs[t, index] = info["final_obs"][index]
                    self.outcomes.append(
                        dict(info["ended"][index] or ()) if "ended" in info else {}
                    )
        self.obs, next_obs = obs[-1], obs[1:].copy()
        for place, last in last_obs.items():
            next_obs[place] = last
        over = terminated | truncated
        ends = terminated | life_lost, over, over | life_lost
        return self._collected(obs[:-1], action, next_obs, hidden, *ends, *self._info(shape))

    def _info(self, shape: tuple[int, int]) -> tuple[dict[str, np.ndarray], set[str]]:
        """Fetched once for each rollout, since gymnasium is slow to merge it at each step."""
        if not (self.readers or self.awaited.missing):
            return {}, set()
        numbers, keys, gaps = zip(*self._ask(self.envs.call, "drain"), strict=True)
        self.gaps.update(*gaps)
        table = np.array(numbers, np.float32).reshape(shape[1], shape[0], len(self.readers)).T
        return dict(zip(self.readers, np.ascontiguousarray(table), strict=True)), set().union(*keys)

    def _ask(self, method: Callable[..., Any], *args: Any) -> Any:
        try:
            self._waiting = True
            answer = method(*args)
            self._waiting = False
            return answer
        except (EOFError, ConnectionError) as error:
            raise RunError(
                f"a subprocess of {self.config.env.id} died. "
                "Set env.subprocess=false to see the environment's own error."
            ) from error

    def _raise_fault(self, info: dict[str, Any]) -> None:
        if "fault" in info:
            index = int(np.flatnonzero(info["_fault"])[0])
            local: Any = getattr(self.envs, "envs", None)
            raise local[index].error if local else RunError(info["fault"][index])

    def _environments(self) -> Any:
        if not self.envs.closed:  # a callback may keep the agent, and evaluate it afterwards
            self._snapshots = list(self._ask(self.envs.call, "snapshot"))
        return self._snapshots

    def _restore(self, saved: Any) -> list[int]:
        restored = self._ask(self.envs.call, "restore", saved)
        self.obs = np.stack([obs for obs, *_ in restored])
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
        return lost

    def close(self) -> None:
        if isinstance(self.envs, InProcess):
            self.envs.close()
            return
        # gymnasium's close waits for ever on an environment that hangs, as ours ignore SIGTERM.
        deadline = time.monotonic() + (0 if self._waiting else 5)
        try:
            for pipe in filter(None, self.envs.parent_pipes):
                with suppress(OSError):
                    pipe.send(("close", None))
            for process in self.envs.processes:
                process.join(max(deadline - time.monotonic(), 0))
        finally:
            for process in self.envs.processes:
                process.kill()
                process.join()
            self.envs.closed = True
