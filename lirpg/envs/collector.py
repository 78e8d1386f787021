"""Steps a vector of environments, and turns what happens into rollouts."""

import math
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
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
from lirpg.envs.normalizers import CLIP, RunningMoments
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.envs.vector import InProcess
from lirpg.errors import RunError, notify

DIVERGED = "Training has diverged: lower the learning rate, or look at your own networks and loss."


class Collected(NamedTuple):
    rollout: Rollout
    hidden: np.ndarray  # the undelayed reward, for logs only
    episodes: list[tuple[int, float, int]]  # step, raw return, length


class _Account:
    """The running sums of one environment's episode."""

    def __init__(self, delay: Any) -> None:
        self.delay = Delay(delay)
        self.total, self.length, self.discounted = 0.0, 0, 0.0


def _build(config: Config, spaces: Spaces, index: int, parent: int) -> Adapter:
    if os.getpid() != parent:
        # Ctrl-C and schedulers signal the whole group, and the trainer needs us to save.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        threading.Thread(target=_follow_parent, daemon=True).start()
        seeding.seed_globals(config.seed, index)
    return Adapter(make(config.env), spaces, config.env, config.seed, index)


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


class Collector:
    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.config, self.spaces, self.steps = config, spaces, 0
        settings = config.env
        builders: list[Any] = [
            partial(_build, config, spaces, index, os.getpid())
            for index in range(settings.num_envs)
        ]
        # The default mode follows an episode's end with a step that never happened.
        apart = partial(AsyncVectorEnv, copy=False, autoreset_mode=AutoresetMode.SAME_STEP)
        self.envs = apart(builders) if settings.subprocess else InProcess(builders)
        self.accounts = [_Account(settings.reward_delay) for _ in builders]
        self.returns = RunningMoments()
        automatic = settings.normalize_reward == "auto"
        self.normalize = not config.off_policy if automatic else settings.normalize_reward
        self.obs: np.ndarray

    def start(self) -> None:
        self.obs, info = self._ask(self.envs.reset)
        self._raise_fault(info)

    def collect(self, act: Callable[[np.ndarray], np.ndarray], steps: int) -> Collected:
        spaces, shape = self.spaces, (steps, len(self.accounts))
        obs = np.empty((steps + 1, *self.obs.shape), spaces.obs_dtype)
        action = spaces.zero_actions(*shape)
        hidden = np.empty(shape)
        terminated, truncated, life_lost = np.zeros((3, *shape), bool)
        last_obs = {}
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
        self.obs, next_obs = obs[-1], obs[1:].copy()
        for place, last in last_obs.items():
            next_obs[place] = last
        over = terminated | truncated
        done = over | life_lost
        paid, pays, episodes = self._settle(hidden, over, done)
        ends = terminated | life_lost if self.config.env.bootstrap_time_limit else done
        rollout = Rollout(obs[:-1], action, next_obs, paid, pays, ends, done, *self._scale())
        return Collected(rollout, hidden, episodes)

    def _settle(
        self, hidden: np.ndarray, over: np.ndarray, done: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[tuple[int, float, int]]]:
        """Delay the rewards, close the episodes, and update the statistics of the return."""
        clip, gamma = self.config.env.clip_reward, self.config.gamma
        sees_hidden = self.normalize == "before_delay"
        paid, pays, discounted, episodes = [], [], [], []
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
                pays.append(payment is not None)
                paid.append(payment or 0.0)
                account.discounted = gamma * account.discounted + (
                    reward if sees_hidden else paid[-1]
                )
                discounted.append(account.discounted)
                if is_done:
                    account.discounted = 0.0
        if self.normalize:
            self.returns.update(np.array(discounted))
        shape = hidden.shape
        return np.array(paid, np.float32).reshape(shape), np.array(pays).reshape(shape), episodes

    def _scale(self) -> tuple[float, float]:
        """One over the deviation of the discounted return, and where to clip the result."""
        if not self.normalize:
            return 1.0, math.inf
        # Before the delay, each step of a sum could reach the clip, so the sum is left alone.
        limit = math.inf if self.normalize == "before_delay" else CLIP
        return (float(self.returns.var + 1e-8) ** -0.5 if self.returns.var else 1.0), limit

    def _ask(self, method: Callable[..., Any], *args: Any) -> Any:
        try:
            return method(*args)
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
        }

    def load_state_dict(self, saved: dict[str, Any]) -> list[int]:
        """Returns the environments that had to start a new episode."""
        self.steps = saved["steps"]
        self.returns.load_state_dict(saved["returns"])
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
            with suppress(Exception):  # a broken environment must not hide the first error
                self.envs.close()
            return
        with suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if all(process.is_alive() for process in self.envs.processes):
                self.envs.close(timeout=5)
        for process in self.envs.processes:
            process.kill()
            process.join()
        self.envs.closed = True
