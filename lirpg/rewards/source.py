"""A reward written for flat batches that trains itself, and the term that wraps one."""

from typing import Any, NamedTuple

from gymnasium import Space
from torch import Tensor, nn

from lirpg.errors import UsageError, notify
from lirpg.meta.functional import trainable
from lirpg.networks.custom import construct, shaped
from lirpg.plain import RECORDS
from lirpg.rewards import attributes, term


class Steps(NamedTuple):
    """New transitions, as tensors [T, N, ...]: time by environment."""

    obs: Tensor
    action: Tensor
    next_obs: Tensor
    paid: Tensor  # the extrinsic reward after the delay, not normalised
    pays: Tensor  # whether a delay window closes here
    done: Tensor
    scale: float  # what the learner multiplies `paid` by


class RewardSource(nn.Module):
    """Subclass this, write `forward`, and name it as `intrinsic.source`.

    Checkpoints hold its weights and buffers, and each attribute that is an optimiser, a NumPy
    array or generator, or plain Python data.
    """

    raw_observations = False  # True skips the learner's normaliser

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space

    def forward(self, obs: Tensor, action: Tensor, next_obs: Tensor) -> Tensor:
        """The reward [B] of B transitions. It may see one many times, so it changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} needs forward(obs, action, next_obs)")

    def observe(self, steps: Steps) -> None:
        """Learn from new transitions. Each comes here once, before the learner trains on it."""


RECORDS["Steps"] = Steps


class _SourceTerm(term.Term):
    meta_learned = in_reward_units = False

    def __init__(self, source: RewardSource, key: str) -> None:
        super().__init__()
        self.source, self.key, self.raw_observations = source, key, source.raw_observations

    def forward(self, steps: term.Steps, *_: Any) -> Tensor:
        value = self.source(*(part.flatten(0, 1) for part in steps[:3]))
        return shaped(value, (steps.reward.numel(),), self.key).view_as(steps.reward)

    def observe(self, steps: term.Steps) -> None:
        self.source.observe(Steps._make((*steps[:4], steps.window_end, steps.done, steps.scale)))

    def get_state(self) -> dict[str, Any]:
        return attributes.read(self.source)

    def set_state(self, state: dict[str, Any]) -> None:
        attributes.write(self.source, state)

    def _stored(self) -> nn.Module:
        return self.source


def custom(context: term.Context) -> term.Term:
    """A user's `Term`, or their `RewardSource` as one."""
    key, settings = f"{context.key}.source", context.settings
    spaces = context.observation_space, context.action_space
    built = construct(str(settings.source), key, *spaces, settings.kwargs)
    if isinstance(built, term.Term):
        if not key.startswith("terms."):
            raise UsageError(f"{key}: {settings.source} is a Term. Name it as terms.NAME.source.")
        return built
    if not isinstance(built, RewardSource):
        raise UsageError(f"{key}: {settings.source} must be a subclass of Term or RewardSource.")
    if trainable(built) and type(built).observe is RewardSource.observe:
        notify(
            f"{settings.source} has parameters and no observe(), so they never train. For the "
            "meta-gradient to train them, subclass lirpg.Term"
        )
    return _SourceTerm(built, key)
