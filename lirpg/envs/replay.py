"""The replay buffer. It holds what happened; rewards are worked out when a step is sampled."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError


class Chains(NamedTuple):
    """B chains of n consecutive steps. A chain that ends early repeats its last step."""

    obs: np.ndarray  # [B, n, ...]
    action: np.ndarray
    next_obs: np.ndarray
    paid: np.ndarray  # [B, n]
    real: np.ndarray  # [B, n], false on the repeats
    terminated: np.ndarray  # [B], of the last step


def memory_limit() -> float:
    """Bytes of memory in the machine, or in this container or job if that has less."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    own = Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for name in (f"{folder}/memory.max", f"memory/{folder}/memory.limit_in_bytes"):
                path = Path("/sys/fs/cgroup", name)
                if path.is_file() and (text := path.read_text().strip()).isdigit():
                    limits.append(int(text))
    return min(limits)


def _layout(spaces: Spaces) -> dict[str, tuple[tuple[int, ...], Any]]:
    return {
        "obs": (spaces.obs.shape, spaces.obs_dtype),
        "action": (spaces.action.shape or (), spaces.action_dtype),
        "next_obs": (spaces.obs.shape, spaces.obs_dtype),
        "paid": ((), np.float32),
        "terminated": ((), bool),
        "done": ((), bool),
    }


def check_fits(spaces: Spaces, capacity: int) -> None:
    """Pages are claimed only as they fill, so without this the run would die hours in."""
    each = sum(
        math.prod(shape) * np.dtype(kind).itemsize for shape, kind in _layout(spaces).values()
    )
    if each * capacity > (room := 0.8 * memory_limit()):
        raise UsageError(
            f"a replay buffer of {capacity:,} steps needs {each * capacity / 1e9:,.1f} GB, and "
            f"{room / 1e9:.1f} GB of memory can be spared. "
            f"Set ddpg.buffer_size to {int(room // each):,} or less."
        )


class Replay:
    def __init__(self, spaces: Spaces, capacity: int, envs: int) -> None:
        self.length, self.envs, self.added = capacity // envs, envs, 0
        self._layout = _layout(spaces)
        # Made at the first write, so that loading an agent to act claims no memory for them.
        self.columns: dict[str, np.ndarray] = {}

    def _allocate(self) -> None:
        self.columns = {
            name: np.zeros((self.length, self.envs, *shape), kind)
            for name, (shape, kind) in self._layout.items()
        }

    def add(self, rollout: Rollout) -> None:
        if not self.columns:
            self._allocate()
        for t in range(len(rollout.obs)):
            for name, column in self.columns.items():
                column[self.added % self.length] = getattr(rollout, name)[t]
            self.added += 1

    def cut(self, envs: list[int]) -> None:
        """End these environments' episodes at their newest step, as a time limit would."""
        if self.added:
            self.columns["done"][(self.added - 1) % self.length, envs] = True

    def sample(self, rng: np.random.Generator, size: int, n_step: int) -> Chains:
        held = min(self.added, self.length)
        start, env = np.divmod(rng.integers(held * self.envs, size=size), self.envs)
        times, real = [start + self.added - held], [np.ones(size, bool)]
        for _ in range(n_step - 1):
            ended = self.columns["done"][times[-1] % self.length, env]
            real.append(~ended & (times[-1] + 1 < self.added))
            times.append(times[-1] + real[-1])
        rows = np.stack(times, 1) % self.length * self.envs + env[:, None]

        def take(name: str) -> np.ndarray:
            column = self.columns[name]
            return column.reshape(-1, *column.shape[2:]).take(rows, axis=0)

        taken = map(take, ("obs", "action", "next_obs", "paid"))
        return Chains._make((*taken, np.stack(real, 1), take("terminated")[:, -1]))

    def state_dict(self) -> dict[str, Any]:
        return {"added": self.added, **{k: v[: self.added] for k, v in self.columns.items()}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.added = saved["added"]
        if self.added:
            self._allocate()
        for name, column in self.columns.items():
            column[: self.added] = saved[name]
