"""The learner's settings that `meta.learn` makes part of η (Xu et al., 2018; Zahavy et al., 2020).

Each is a function of a free number, so that no step can take it out of its range.
"""

import torch
from torch import Tensor, nn

from lirpg.config import Config

_MARGIN = 1e-4  # a sigmoid never reaches 0 or 1, so a start there is moved inside


def to_free(name: str, value: Tensor) -> Tensor:
    return value.log() if name == "entropy_coef" else value.logit(_MARGIN)


def from_free(name: str, free: Tensor) -> Tensor:
    return free.exp() if name == "entropy_coef" else free.sigmoid()


class Settings(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        for name in config.meta.learn:
            start = torch.tensor(getattr(config if name == "gamma" else config.learner, name))
            self.register_parameter(name, nn.Parameter(to_free(name, start)))

    def forward(self) -> dict[str, Tensor]:
        return {name: from_free(name, free) for name, free in self.named_parameters()}
