"""Terms that the environment supplies."""

from typing import Any

from torch import Tensor

from lirpg.rewards.term import BuiltIn, Context, Steps


class Extrinsic(BuiltIn):
    """The environment's own reward, after any delay."""

    in_reward_units, reads_observations = True, False

    def forward(self, steps: Steps, *_: Any) -> Tensor:
        return steps.reward


class Info(BuiltIn):
    """One number from `info`, on the step that gave it."""

    in_reward_units, reads_observations = True, False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.info_keys = (str(context.settings.key),)

    def forward(self, steps: Steps, *_: Any) -> Tensor:
        return steps.info[self.info_keys[0]]
