"""LIRPG's reward."""

from typing import Any

from torch import Tensor

from lirpg.networks.reward import RewardNetwork
from lirpg.rewards.term import BuiltIn, Context, Steps


def reward_network(context: Context, bounded: bool) -> RewardNetwork:
    spaces = context.observation_space, context.action_space
    own = context.settings.network, f"{context.key}.network"
    return RewardNetwork(*spaces, context.network, own, bounded)


class Learned(BuiltIn):
    """r_in(s, a; η). It learns only through a learner's step, so it has no `observe`."""

    meta_learned = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.network = reward_network(context, bounded=True)

    def forward(self, steps: Steps, *_: Any) -> Tensor:
        value = self.network(steps.obs.flatten(0, 1), steps.action.flatten(0, 1))
        return value.view_as(steps.reward)
