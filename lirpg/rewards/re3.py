"""RE3 (Seo et al., 2021): the entropy of the visited states, in the space of a random encoder."""

from typing import Any

import torch
from torch import Tensor, nn

from lirpg.networks.layers import Trunk, mlp
from lirpg.rewards.moments import Moments
from lirpg.rewards.term import BuiltIn, Context, Steps


class RE3(BuiltIn):
    """r = log(1 + d / σ), where d is the distance from f(s′) to its k-th nearest neighbour.

    The neighbours are the latest states of all environments, and σ is the deviation of d so far.

    This mixes two variants in the authors' code. For control from pixels they pay d / σ, with no
    logarithm. On MiniGrid they take the logarithm, but d is the mean distance to the nearest five.
    """

    raw_observations = True  # or a stored code would come to mean another state
    K, FEATURES, KEPT = 3, 50, 10_000
    CHUNK = 512  # rows whose distances to every kept state are held at once

    codes: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        trunk = Trunk(context.observation_space)
        head = mlp([trunk.size, *context.network.hidden, self.FEATURES], "relu", 1.0)
        self.encoder = nn.Sequential(trunk, head).requires_grad_(False)
        self.register_buffer("codes", torch.zeros(1, self.FEATURES))
        self.distances = Moments()

    def _distance(self, codes: Tensor) -> Tensor:
        k = min(self.K + 1, len(self.codes))  # the nearest to a visited state is itself
        nearest = [
            torch.cdist(part, self.codes).topk(k, largest=False).indices[:, -1]
            for part in codes.split(self.CHUNK)
        ]
        # Measured again, since cdist's rounding puts a state some way from its own copy.
        return (codes - self.codes[torch.cat(nearest)]).norm(dim=-1)

    def observe(self, steps: Steps) -> None:
        codes = self.encoder(steps.next_obs.flatten(0, 1))
        room = min(max(self.KEPT - len(codes), 0), int(self.distances.count), len(self.codes))
        self.codes = torch.cat([self.codes[len(self.codes) - room :], codes])
        self.distances.update(self._distance(codes))

    def forward(self, steps: Steps, *_: Any) -> Tensor:
        distance = self._distance(self.encoder(steps.next_obs.flatten(0, 1)))
        return (distance / self.distances.std).log1p().view_as(steps.reward)
