"""Steps a vector of environments, and turns what happens into rollouts."""

import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from lirpg import seeding
from lirpg.config import Config
from lirpg.envs.adapter import Adapter
from lirpg.envs.delay import Delay
from lirpg.envs.factory import make
from lirpg.envs.info import Awaited
from lirpg.envs.normalizers import CLIP, RunningMoments
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.envs.vector import InProcess
from lirpg.errors import STOP_SIGNALS, RunError, notify

DIVERGED = "Training has diverged: lower the learning rate, or look at your own networks and loss."
_LARGE_REWARD = 1e9
_UNPAID_STEPS = 2000  # of each environment, which is twice the usual time limit


class Collected(NamedTuple):
    rollout: Rollout
    hidden: np.ndarray  # the undelayed reward, for logs only
    episodes: list[tuple[int, float, int]]  # step, raw return, length


class _Account:
    """The running sums of one environment's episode."""

    def __init__(self, delay: Any) -> None:
        self.delay = Delay(delay)
        self.total, self.length, self.discounted = 0.0, 0, 0.0


def _build(
    config: Config, spaces: Spaces, index: int, parent: int, readers: Mapping[str, str]
) -> Adapter:
    if os.getpid() != parent:
        # Ctrl-C and schedulers signal the whole group, and the trainer needs us to save.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=_follow_parent, daemon=True).start()
        seeding.seed_globals(config.seed, index)
    return Adapter(make(config.env), spaces, config.env, config.seed, index, readers)


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


class Collector:
    def __init__(
        self, config: Config, spaces: Spaces, readers: Mapping[str, str] | None = None
    ) -> None:
        """`readers` has the `info` keys that rollouts must hold, each with who asks for it."""
        self.readers = dict(readers or {})
        self.awaited, self.episodes = Awaited(config, self.readers), 0
        self.config, self.spaces, self.steps = config, spaces, 0
        settings = config.env
        builders: list[Any] = [
            partial(_build, config, spaces, index, os.getpid(), self.readers)
            for index in range(settings.num_envs)
        ]
        # The default mode follows an episode's end with a step that never happened.
        apart = partial(AsyncVectorEnv, copy=False, autoreset_mode=AutoresetMode.SAME_STEP)
        self.envs = apart(builders) if settings.subprocess else InProcess(builders)
        self.accounts = [_Account(settings.reward_delay) for _ in builders]
        self.returns = RunningMoments()
        self.normalize = config.normalizes_reward
        self.obs: np.ndarray
        self.outcomes: list[dict[str, float]] = []  # from `info`, for the last rollout's episodes
        self._largest, self._waiting, self._told = 0.0, False, False

    def start(self) -> None:
        self.obs, info = self._ask(self.envs.reset)
        self._raise_fault(info)

    def collect(self, act: Callable[[np.ndarray], np.ndarray], steps: int) -> Collected:
        spaces, shape = self.spaces, (steps, len(self.accounts))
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
        done = over | life_lost
        payments, window_end, episodes = self._settle(hidden, over, done)
        ends = terminated | life_lost if self.config.env.bootstrap_time_limit else done
        self.episodes += len(episodes)
        extra = *self._scale(), self._info(shape)
        rollout = Rollout(obs[:-1], action, next_obs, payments, window_end, ends, done, *extra)
        return Collected(rollout, hidden, episodes)

    def _info(self, shape: tuple[int, int]) -> dict[str, np.ndarray]:
        """Fetched once for each rollout, since gymnasium is slow to merge it at each step."""
        if not (self.readers or self.awaited.missing):
            return {}
        numbers, keys = zip(*self._ask(self.envs.call, "drain"), strict=True)
        if self.awaited.missing:
            self.awaited.check({key for own in keys for key in own}, self.steps, self.episodes)
        table = np.array(numbers, np.float32).reshape(shape[1], shape[0], len(self.readers)).T
        return dict(zip(self.readers, np.ascontiguousarray(table), strict=True))

    def _settle(
        self, hidden: np.ndarray, over: np.ndarray, done: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[tuple[int, float, int]]]:
        """Delay the rewards, close the episodes, and update the statistics of the return."""
        clip, gamma = self.config.env.clip_reward, self.config.gamma
        sees_hidden = self.normalize == "before_delay"
        payments, window_end, discounted, episodes = [], [], [], []
        for row in zip(hidden.tolist(), over.tolist(), done.tolist(), strict=True):
            self.steps += len(self.accounts)
            for account, reward, is_over, is_done in zip(self.accounts, *row, strict=True):
                account.total += reward
                account.length += 1
                if is_over:
                    episodes.append((self.steps, account.total, account.length))
                    account.total, account.length = 0.0, 0
                reward = (reward > 0) - (reward < 0) if clip else reward
                payment = account.delay(reward, is_done)
                window_end.append(payment is not None)
                payments.append(payment or 0.0)
                account.discounted = gamma * account.discounted + (
                    reward if sees_hidden else payments[-1]
                )
                discounted.append(account.discounted)
                if is_done:
                    account.discounted = 0.0
        self._watch(payments)
        if self.normalize:
            self.returns.update(np.array(discounted))
        shape = hidden.shape
        return (
            np.array(payments, np.float32).reshape(shape),
            np.array(window_end).reshape(shape),
            episodes,
        )

    def _watch(self, payments: list[float]) -> None:
        """Name rewards that cannot be learned from: too large, or never paid."""
        env, each = self.config.env, self.steps // len(self.accounts)
        self._largest = max(self._largest, max(payments), -min(payments))
        if self._largest > float(np.finfo(np.float32).max):
            raise RunError(
                f"{env.id} paid a reward of size {self._largest:.3g}, which float32 cannot hold. "
                "Scale the reward down, or set env.clip_reward=true."
            )
        patience = min(_UNPAID_STEPS, self.config.total_steps // len(self.accounts) // 2)
        if (
            not self._told
            and each >= patience
            and all(a.delay.waited == each for a in self.accounts)
        ):
            self._told = True
            notify(
                f"no episode has ended in {each:,} steps, so with env.reward_delay="
                f"{env.reward_delay} the agent has had no reward yet. If none will, give {env.id} "
                "a time limit, or set a shorter delay."
            )

    def divergence(self) -> str:
        """The likeliest reason for a NaN in training."""
        if self._largest < _LARGE_REWARD:
            return DIVERGED
        return f"Training has diverged on rewards as large as {self._largest:.3g}: scale them down."

    def _scale(self) -> tuple[float, float]:
        """One over the deviation of the discounted return, and where to clip the result."""
        if not self.normalize:
            return 1.0, math.inf
        # Before the delay, each step of a sum could reach the clip, so the sum is left alone.
        limit = math.inf if self.normalize == "before_delay" else CLIP
        return (float(self.returns.var + 1e-8) ** -0.5 if self.returns.var else 1.0), limit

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

    def state_dict(self) -> dict[str, Any]:
        accounts = [
            (a.total, a.length, a.discounted, a.delay.held, a.delay.waited) for a in self.accounts
        ]
        return {
            "steps": self.steps,
            "envs": list(self._ask(self.envs.call, "snapshot")),
            "accounts": accounts,
            "returns": self.returns.state_dict(),
            "awaited": (self.episodes, sorted(self.awaited.seen)),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> list[int]:
        """Returns the environments that had to start a new episode."""
        self.steps = saved["steps"]
        self.returns.load_state_dict(saved["returns"])
        self.episodes, seen = saved.get("awaited", (0, ()))
        self.awaited.check(seen, 0, 0)
        restored = self._ask(self.envs.call, "restore", saved["envs"])
        self.obs = np.stack([obs for obs, _ in restored])
        for a, sums, (_, exact) in zip(self.accounts, saved["accounts"], restored, strict=True):
            if exact:
                a.total, a.length, a.discounted, a.delay.held, a.delay.waited = sums
        lost = [index for index, (_, exact) in enumerate(restored) if not exact]
        if lost:
            notify(
                f"{len(lost)} of {len(restored)} environments could not be restored exactly, and "
                "go on from a new episode. For an exact resume, an episode must depend only on "
                "the seed given to reset() and on the actions."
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
