"""The learner's settings that `meta.learn` makes part of η (Xu et al., 2018; Zahavy et al., 2020).

Each is a function of a free number, so that no step can take it out of its range.
"""

import torch
from torch import Tensor, nn

from lirpg.config import Config

_MARGIN = 1e-4  # a sigmoid never reaches 0 or 1, so a start there is moved inside
SETTLING = 10  # after n rounds, their rate is divided by √(1 + n / 10)


def bounds(name: str, config: Config) -> tuple[float, float]:
    """Where the meta-gradient has no signal, its noise would carry a setting anywhere.

    As in Zahavy et al., γ does not outgrow the objective's.
    """
    start = _start(name, config)
    if name == "gamma":
        return min(start, 0.5), max(start, config.outer_gamma)
    return 0.0, 10 * start if name == "entropy_coef" else 1.0


def _start(name: str, config: Config) -> float:
    return getattr(config if name == "gamma" else config.learner, name)


def to_free(name: str, value: Tensor) -> Tensor:
    return value.log() if name == "entropy_coef" else value.logit(_MARGIN)


def from_free(name: str, free: Tensor) -> Tensor:
    return free.exp() if name == "entropy_coef" else free.sigmoid()


class Settings(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        for name in config.meta.learn:
            start = torch.tensor(_start(name, config))
            self.register_parameter(name, nn.Parameter(to_free(name, start)))

    def forward(self) -> dict[str, Tensor]:
        return {name: from_free(name, free) for name, free in self.named_parameters()}
