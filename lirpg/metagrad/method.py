"""The method (Zheng, Oh and Singh, 2018), from the reward's parameters η to the outer loss L_ex.

    r    = Σ wₖ(η) · termₖ(steps; η)       the reward, which `teach` puts into each batch
    θ′   = θ − α ∇θ L(θ, r)                the learner's real step, taken through `higher`
    L_ex = −mean(A_ex · π(θ′) / π_old)     for A2C and PPO, or −mean Q_ex(s, μ(s; θ′)) off-policy
    η    ← η − β ∇η L_ex                   in eta.py

A_ex and Q_ex come from the extrinsic reward and a critic of its own, and are constants. Every
learner and every term goes through `meta_loss`, and so do lifetimes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from lirpg.learners.base import Metrics, average
from lirpg.trees import mapped


class Rule(Protocol):
    """A learner's maths. It knows nothing of η."""

    def update(self, state: Any, batch: Any, /) -> tuple[Any, Metrics]:
        """θ′, differentiable in the batch."""

    def outer_loss(self, state: Any, outer_batch: Any, /) -> Tensor: ...


class Lesson(NamedTuple):
    """All that depends on η before the learner has moved."""

    batches: Sequence[Any]  # one for each of the learner's steps
    loss: Any = 0  # what else η descends: the extrinsic critic's loss, and any penalty
    metrics: Metrics | None = None


def meta_loss(
    learner: Rule, state: Any, batches: Sequence[Any], outer_batch: Any
) -> tuple[Tensor, Any, Metrics]:
    """θ′ = θ − α ∇θ L(θ, r_η), once for each batch, and then L_ex(θ′)."""
    logs = []
    for batch in batches:
        state, metrics = learner.update(state, batch)
        logs.append(metrics)
    return learner.outer_loss(state, outer_batch), state, average(logs)


def meta_gradient(
    learner: Rule,
    teach: Callable[[Tensor], Lesson],
    eta: Tensor,
    state: Any,
    outer_batch: Any,
    beyond: Callable[[Tensor, Any, Any], Any] = lambda *_: 0,
) -> tuple[Any, Tensor, Metrics]:
    """θ′, which the learner keeps, and ∇η L_ex, which is taken through it.

    An estimator that looks `beyond` these steps adds to the loss, given L_ex, θ and θ′.
    """
    eta, state = mapped(lambda x: x.detach().requires_grad_(), (eta, state))
    lesson = teach(eta)
    loss, updated, metrics = meta_loss(learner, state, lesson.batches, outer_batch)
    (gradient,) = torch.autograd.grad(loss + lesson.loss + beyond(loss, state, updated), eta)
    with torch.no_grad():
        gain = learner.outer_loss(state, outer_batch) - loss
    metrics = metrics | (lesson.metrics or {}) | {"meta/loss": loss, "meta/gain": gain}
    return mapped(Tensor.detach, (updated, gradient, metrics))
