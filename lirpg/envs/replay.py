"""The replay buffer. It holds what happened; rewards are worked out when a step is sampled."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from lirpg.envs.rollout import Rollout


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


_FIELDS = ("obs", "action", "next_obs", "reward", "terminated", "done")
_INFO = "info/"


def as_rollout(columns: dict[str, np.ndarray], newest: Rollout) -> Rollout:
    """Samples, on the scale that rewards have now."""
    own: Any = {name: columns[name] for name in _FIELDS}
    info = {k.removeprefix(_INFO): x for k, x in columns.items() if k not in _FIELDS}
    return Rollout(**own, window_end=own["done"], scale=newest.scale, limit=newest.limit, info=info)


class Replay:
    """One member's."""

    def __init__(self, capacity: int, envs: int) -> None:
        self.length, self.envs, self.added = capacity // envs, envs, 0
        # Made at the first write, so that loading an agent to act claims no memory for them.
        self.columns: dict[str, np.ndarray] = {}

    def _allocate(self, like: dict[str, np.ndarray]) -> None:
        self.columns = {k: np.zeros((self.length, *v.shape[1:]), v.dtype) for k, v in like.items()}

    def add(self, rollout: Rollout) -> None:
        new = {name: getattr(rollout, name) for name in _FIELDS}
        new |= {_INFO + key: values for key, values in rollout.info.items()}
        if not self.columns:
            self._allocate(new)
        for t in range(len(rollout.obs)):
            for name, column in self.columns.items():
                column[self.added % self.length] = new[name][t]
            self.added += 1

    def cut(self, envs: list[int]) -> None:
        """End these environments' episodes at their newest step, as a time limit would."""
        if self.added:
            self.columns["done"][(self.added - 1) % self.length, envs] = True

    def sample(
        self, rng: np.random.Generator, size: int, n_step: int
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """`size` runs of consecutive steps, as columns [n, size], and which of them are real.

        A run that meets the end of its episode repeats its last step.
        """
        held = min(self.added, self.length)
        start, env = np.divmod(rng.integers(held * self.envs, size=size), self.envs)
        times, real = [start + self.added - held], [np.ones(size, bool)]
        for _ in range(n_step - 1):
            ended = self.columns["done"][times[-1] % self.length, env]
            real.append(~ended & (times[-1] + 1 < self.added))
            times.append(times[-1] + real[-1])
        rows = np.array(times) % self.length * self.envs + env
        taken = {k: x.reshape(-1, *x.shape[2:]).take(rows, 0) for k, x in self.columns.items()}
        return taken, np.array(real)

    def state_dict(self) -> dict[str, Any]:
        return {"added": self.added, **{k: v[: self.added] for k, v in self.columns.items()}}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.added, self.columns = saved["added"], {}
        if self.added:
            self._allocate({name: rows for name, rows in saved.items() if name != "added"})
        for name, column in self.columns.items():
            column[: self.added] = saved[name]
