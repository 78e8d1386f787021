"""The reward of Zheng et al. (2020), which reads all of an agent's life so far."""

from typing import Any

import torch
from torch import Tensor

from lirpg.networks.history import History
from lirpg.rewards.term import BuiltIn, Context, Steps


class Remembering(BuiltIn):
    """One of ours that keeps all that it knows of a life in `size` numbers, which start at 0."""

    size: int

    def initial_memory(self) -> Tensor | None:
        return torch.zeros(self.size) if self.size else None

    def forward(self, steps: Steps, *memory: Any) -> Any:
        """With no memory given, each column of `steps` is scored as the start of a life."""
        if memory:
            return self.recall(steps, *memory)
        blank: Any = steps.reward.new_zeros(steps.reward.shape[1], self.size) if self.size else None
        return self.recall(steps, blank)[0]

    def recall(self, steps: Steps, memory: Tensor) -> tuple[Tensor, Any]:
        raise NotImplementedError


class Recurrent(Remembering):
    """r_in = arctan f(s, a, r, s′, done, and all of those before; η)."""

    meta_learned = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        spaces, settings = (context.observation_space, context.action_space), context.settings
        self.network = History(*spaces, settings.lifetime, settings.memory)  # type: ignore[attr-defined]
        self.size = self.network.size
        with torch.no_grad():  # so that the first agents learn little, and go on exploring
            for weight in self.network.out.parameters():
                weight.mul_(0.1)

    def recall(self, steps: Steps, memory: Tensor) -> tuple[Tensor, Any]:
        value, after = self.network(steps, memory)
        return value.atan(), after
