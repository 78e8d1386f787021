"""The step of learned weights, which must work whatever the units of their terms.

Adam steps z = w · σ / S, where σ is a term's running size and S is that of the whole reward at
the first weights. So every term moves at the same pace, and z is kept inside the unit ball, since
a common factor on the weights changes nothing once the reward is normalised.

A harmful term can make the policy deterministic within a few rollouts, after which no gradient is
left. So the rate starts high. It then falls as 1/n, so that noise does not undo what was found.

The meta-gradient is greedy: it favours whatever pays off in one step. Where the terms explain the
payments almost exactly, the true reward is known, and z is drawn towards it (`meta.anchor`).
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lirpg.config import Config
from lirpg.envs.rollout import tensor
from lirpg.meta import State
from lirpg.meta.optimizers import Optimizer
from lirpg.rewards.mixture import Mixture

_ROUND = 512  # the rate is for one rollout, or for this many steps if a rollout is shorter
_DECAY = 0.2  # after n rounds, the rate is meta.weight_lr / (1 + 0.2 n)
_EXACT = 0.01  # the pull fades once the fit leaves more than this share of the variance
_MOMENTS = 3  # Adam's count and its two averages


class Geometry(NamedTuple):
    units: Tensor  # S / σ for each learned weight, or 0 while its term has been 0
    on: Tensor  # false until the objective has told one outcome from another
    target: Tensor  # z of the least-squares fit
    pull: Tensor  # towards it, as a multiple of the rate


def rounds_per_step(config: Config, delay: int = 1) -> float:
    """The share of a round that passes between two steps of η, with `delay` updates a cycle."""
    envs, settings = config.env.num_envs, config.learner
    rows = envs * getattr(settings, "rollout_steps", 1)
    updates = settings.updates(2 * rows, envs) - settings.updates(rows, envs)
    return min(1, rows / _ROUND) / updates * config.meta.reward_every * config.meta.unroll * delay


class WeightStep:
    """The weights are the first part of η, and their functions of the state are the next."""

    def __init__(self, mixture: Mixture, rounds: float) -> None:
        self.mixture, self.rounds = mixture, rounds
        self.places = [list(mixture.components).index(name) for name in mixture.weighted.learned]
        self._known: tuple[Any, Any] = None, None

    def geometry(self) -> Geometry:
        mixture, config = self.mixture, self.mixture.config
        if self._known[0] is not mixture.units:  # which are new after each rollout
            statistics, fit = mixture.statistics, mixture.fitted * mixture.statistics.sizes
            on = statistics.informative and not config.meta.frozen
            target = fit[self.places] / (math.hypot(*fit) or 1.0)
            pull = config.meta.anchor / (1 + statistics.unexplained(mixture.fitted) / _EXACT) ** 2
            numbers = mixture.units[self.places], on, target, pull
            self._known = mixture.units, Geometry._make(tensor(x, config.device) for x in numbers)
        return self._known[1]

    def __call__(
        self, optimizer: Optimizer, grad: Tensor, state: State, lr: Tensor, geometry: Geometry
    ) -> State:
        units, on, target, pull = geometry
        size, gates = len(self.places), len(self.mixture.weighted.gated)
        weights, live = state.params[:size], units > 0
        z = torch.where(live, weights / units, 0)
        rate = lr[:1] * self.rounds / (1 + _DECAY * self.rounds * state.moments[0])
        after = optimizer.apply(
            torch.cat([grad[:size] * units, grad[size:]]),
            state._replace(params=torch.cat([z, state.params[size:]])),
            torch.cat([rate, lr[1 : 1 + gates] * on, lr[1 + gates :]]),
        )
        z = after.params[:size].lerp(target, (rate * pull).clamp(max=1))
        weights = torch.where(on & live, z * units * z.square().sum().clamp(min=1).rsqrt(), weights)
        pairs = zip(after.moments[:_MOMENTS], state.moments, strict=False)
        moments = tuple(torch.where(on, new, old) for new, old in pairs)
        return State(torch.cat([weights, after.params[size:]]), moments + after.moments[_MOMENTS:])
