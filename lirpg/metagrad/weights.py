"""The step of learned weights, which must work whatever the units of their terms."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from lirpg.envs.rollout import tensor
from lirpg.meta import State
from lirpg.meta.optimizers import Optimizer
from lirpg.rewards.mixture import Mixture


class Geometry(NamedTuple):
    sizes: Tensor
    radius: Tensor
    on: Tensor


class WeightStep:
    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.own = np.isin(list(mixture.components), mixture.weighted.learned)
        self.start = mixture.weights

    def geometry(self) -> Geometry:
        mixture, device = self.mixture, self.mixture.config.device
        sizes = mixture.sizes[self.own]
        radius = np.linalg.norm(self.start[self.own] * sizes)
        return Geometry(*(tensor(x, device) for x in (sizes, radius, mixture.statistics.varied)))

    def __call__(
        self, optimizer: Optimizer, grad: Tensor, state: State, lr: Tensor, geometry: Geometry
    ) -> State:
        return optimizer.apply(grad, state, lr)
