"""The one interface of every part of a reward, fixed or learned."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from torch import Tensor, nn

from lirpg.config.rewards import TermSettings
from lirpg.config.schema import Network
from lirpg.rewards import attributes


class Steps(NamedTuple):
    """Transitions, as tensors [T, N, ...]: time by environment."""

    obs: Tensor
    action: Tensor
    next_obs: Tensor  # at an episode's end, its last observation
    reward: Tensor  # the environment's, after any delay
    terminated: Tensor  # the episode ended here, and not by a time limit
    done: Tensor  # the episode ended here
    info: dict[str, Tensor]  # for the term's `info_keys`
    # Only `observe` gets these two.
    window_end: Tensor | None = None  # a delay window closes here
    scale: float | None = None  # the reward normaliser's factor


class Term(nn.Module):
    """Subclass this, write `forward`, and name it as `terms.NAME.source`.

    The meta-gradient trains its parameters. To carry memory from one rollout to the next, return
    a tensor from `initial_memory`, and write `forward(steps, memory)` to return (value, memory).
    """

    info_keys: tuple[str, ...] = ()
    raw_observations = False  # True skips the learner's normaliser
    reads_observations = True  # False saves the cost of preparing them, and the actions
    meta_learned = True  # False leaves its parameters to `observe`
    in_reward_units = True  # False adds it after the reward has been normalised

    def __init__(
        self, observation_space: Space | None = None, action_space: Space | None = None
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space

    def forward(self, steps: Steps, *memory: Any) -> Any:
        """The term's value [T, N]. It may see a step many times, so it changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} needs forward(steps)")

    def initial_memory(self) -> Tensor | None:
        """What one environment's memory is before its first step."""
        return None

    def observe(self, steps: Steps) -> None:
        """Learn from new transitions. Each comes here once, before the learner trains on it."""

    def cut(self, envs: list[int]) -> None:
        """These environments have dropped their episodes without finishing them."""

    def get_state(self) -> dict[str, Any]:
        """What a checkpoint holds beside `state_dict`: by default, every plain attribute."""
        return attributes.read(self)

    def set_state(self, state: dict[str, Any]) -> None:
        attributes.write(self, state)

    def _stored(self) -> nn.Module:
        """The module whose weights and buffers a checkpoint holds."""
        return self


class Context(NamedTuple):
    """What one of our own terms is built from."""

    key: str  # its place in the config, for messages
    settings: TermSettings
    observation_space: Space
    action_space: Space
    network: Network
    envs: int
    normalize: Callable[[np.ndarray], np.ndarray]  # the observation normaliser, as it moves


class BuiltIn(Term):
    """Each of ours lists what it stores, so that renaming an attribute changes no format."""

    meta_learned = in_reward_units = False

    def __init__(self, context: Context) -> None:
        super().__init__(context.observation_space, context.action_space)

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        pass
