"""What a recurrent learner remembers, as it acts and as it trains.

Acting needs only the policy's memory. For training, both memories are worked out again from the
rollout, before any step changes θ. So no environment has to store them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg.compilation import Scan
from lirpg.members import Members
from lirpg.meta.model import Network
from lirpg.networks.memory import Remembered, memory_size
from lirpg.rows import Rows


class _Recall:
    """One member's."""

    def __init__(self, agent: Network) -> None:
        self.agent = agent

    @torch.no_grad()
    def recall(self, params: Tensor, memory: Tensor, step: tuple[Tensor, Tensor]) -> Any:
        obs, goes_on = step
        _, after = self.agent(params, Remembered(obs, memory), remember=True)
        return after * goes_on[:, None], (memory, after)


class Memory(Rows):
    """`acting` is [P, N, size]. `kept` has both memories, as the next rollout begins."""

    STATE = "acting", "kept"

    def __init__(self, members: Members, agents: Sequence[Network]) -> None:
        self.members, config = members, members.config
        self.acting, self.kept = (
            members.tensor(
                np.zeros((members.count, config.copies, n * memory_size(config.network)))
            )
            for n in (1, 2)
        )
        self.ending = self.kept
        self.scan = Scan(members, [_Recall(agent).recall for agent in agents])

    def along(self, params: Tensor, obs: Tensor, done: np.ndarray) -> tuple[Tensor, Tensor]:
        """For each of a rollout's T·N rows, the memory before its step and after it."""
        steps = obs.unflatten(1, done.shape[1:]), self.members.tensor(~done)
        self.ending, (before, after) = self.scan(params, self.kept, steps)
        return before.flatten(1, 2), after.flatten(1, 2)

    def advance(self) -> None:
        self.kept = self.ending

    def forget(self, done: np.ndarray) -> None:
        """The episodes of these copies [P, N] have ended."""
        if done.any():
            self.acting = self.acting * self.members.tensor(~done[..., None])

    def cut(self, member: int, envs: list[int]) -> None:
        self.acting, self.kept = self.acting.clone(), self.kept.clone()
        self.acting[member, envs] = self.kept[member, envs] = 0
