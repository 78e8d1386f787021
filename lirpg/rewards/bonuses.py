"""Bonuses that take no notice of the extrinsic reward."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from lirpg.networks.layers import Trunk
from lirpg.rewards.moments import Moments
from lirpg.rewards.term import BuiltIn, Context, Steps


class Constant(BuiltIn):
    """r = 1: the paper's bonus for staying alive."""

    reads_observations = False

    def forward(self, steps: Steps, *_: Any) -> Tensor:
        return torch.ones_like(steps.reward)


class Count(BuiltIn):
    """r = 1 / √n(φ(s′)), where φ(s) = sign(A s + b) is SimHash (Tang et al., 2017).

    The offset b lets the code tell near from far, which matters in few dimensions.
    """

    SLOTS = 1_048_573  # a prime; a table of fixed size keeps memory flat

    planes: Tensor
    offsets: Tensor
    counts: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        bits, size = context.settings.hash_bits, math.prod(context.observation_space.shape or ())
        self.register_buffer("planes", torch.randn(size, bits) / math.sqrt(size))
        self.register_buffer("offsets", torch.randn(bits) / math.sqrt(size))
        self.register_buffer("counts", torch.zeros(min(2**bits, self.SLOTS), dtype=torch.int32))

    def _slots(self, obs: Tensor) -> Tensor:
        signs = obs.flatten(1) @ self.planes + self.offsets > 0
        powers = 2 ** torch.arange(len(self.offsets), device=obs.device)
        return (signs * powers).sum(-1) % len(self.counts)

    def observe(self, steps: Steps) -> None:
        slots = self._slots(steps.next_obs.flatten(0, 1))
        self.counts.index_add_(0, slots, torch.ones_like(slots, dtype=torch.int32))

    def forward(self, steps: Steps, *_: Any) -> Tensor:
        visits = self.counts[self._slots(steps.next_obs.flatten(0, 1))].view_as(steps.reward)
        return visits.clamp(min=1).to(steps.reward).rsqrt()


class RND(BuiltIn):
    """r = ‖f̂(s′) − f(s′)‖², over its recent mean (Burda et al., 2019).

    f is a fixed random network, and f̂ learns to copy it on the states that are visited. This is
    the form without `whiten`: it fits new steps before it scores them.
    """

    BATCH, FEATURES = 64, 64

    usual: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__(context)

        def network() -> nn.Module:
            trunk = Trunk(context.observation_space)
            return nn.Sequential(trunk, trunk.head(self.FEATURES, context.network, gain=1.0))

        self.target, self.predictor = network().requires_grad_(False), network()
        self.optimizer = torch.optim.Adam(self.predictor.parameters(), context.settings.lr or 1e-3)
        self.register_buffer("usual", torch.ones(()))
        self.waiting: list[Tensor] = []
        self.updates = 0

    def _error(self, obs: Tensor) -> Tensor:
        return (self.predictor(obs) - self.target(obs)).square().mean(-1)

    def observe(self, steps: Steps) -> None:
        self.waiting.append(steps.next_obs.flatten(0, 1))
        self._fit()

    def _fit(self) -> None:
        if (rows := sum(map(len, self.waiting))) < self.BATCH:
            return
        obs, self.waiting = torch.cat([x.to(self.usual.device) for x in self.waiting]), []
        # Strided, so that each batch spans the whole rollout and not one stretch of it.
        batches = rows // self.BATCH
        for first in range(batches):
            loss = self._error(obs[first::batches]).mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.updates += 1
            self.usual.lerp_(loss.detach(), max(0.05, 1 / self.updates))

    def forward(self, steps: Steps, *_: Any) -> Tensor:
        error = self._error(steps.next_obs.flatten(0, 1)).view_as(steps.reward)
        return error / (self.usual + 1e-12)

    def get_state(self) -> dict[str, Any]:
        optimizer = self.optimizer.state_dict()
        return {"optimizer": optimizer, "waiting": self.waiting, "updates": self.updates}

    def set_state(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        self.waiting, self.updates = state["waiting"], state["updates"]


class WhitenedRND(RND):
    """As in the paper, it whitens its inputs, and fits steps only after they have been scored.

    The error is divided by its deviation over the whole run, so the bonus fades as f̂ learns.
    """

    raw_observations = True
    CLIP = 5.0

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.inputs, self.errors = Moments(context.observation_space.shape or ()), Moments()

    def _error(self, obs: Tensor) -> Tensor:
        white = (obs - self.inputs.mean) / self.inputs.std
        return super()._error(white.clamp(-self.CLIP, self.CLIP))

    def observe(self, steps: Steps) -> None:
        self._fit()
        self.waiting.append(steps.next_obs.flatten(0, 1))
        self.inputs.update(self.waiting[-1])
        with torch.no_grad():
            self.errors.update(self._error(self.waiting[-1]))
        self.usual.copy_(self.errors.std)


def rnd(context: Context) -> RND:
    return (WhitenedRND if context.settings.whiten else RND)(context)
