"""Terms that the environment supplies."""

from typing import Any

from torch import Tensor

from lirpg.rewards.term import BuiltIn, Context, Steps


class Signal(BuiltIn):
    """One number from `info`, or with no key, the environment's own reward after any delay."""

    in_reward_units, reads_observations = True, False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.info_keys = (context.settings.key,) if context.settings.key else ()

    def read(self, steps: Any) -> Any:
        """From `Steps`, or straight from a rollout, which saves making tensors of the rest."""
        return steps.info[self.info_keys[0]] if self.info_keys else steps.reward

    def forward(self, steps: Steps, *_: Any) -> Tensor:
        return self.read(steps)
