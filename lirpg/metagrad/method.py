"""The method (Zheng, Oh and Singh, 2018), from the reward's parameters η to the outer loss L_ex.

    r    = Σ wₖ(η) · termₖ(steps; η)       the reward
    θ′   = θ − α ∇θ L(θ, r)                the learner's real step, taken through `higher`
    L_ex = −mean(A_ex · π(θ′) / π_old)     for A2C and PPO, or −mean Q_ex(s, μ(s; θ′)) off-policy
    η    ← η − β ∇η L_ex                   in eta.py

A_ex and Q_ex come from the extrinsic reward and a critic of its own, and are constants. Every
learner and every term goes through `meta_loss`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from lirpg.compilation.trees import mapped
from lirpg.learners.base import Metrics, average

Reward = Callable[[Tensor, Any], Tensor]  # (η, steps) to one reward for each step


class Rule(Protocol):
    """A learner's maths. It knows nothing of η."""

    def update(self, state: Any, batch: Any, reward: Tensor, /) -> tuple[Any, Metrics]:
        """θ′, differentiable in `reward`."""

    def outer_loss(self, state: Any, outer_batch: Any, /) -> Tensor: ...


def meta_loss(
    learner: Rule, reward: Reward, eta: Tensor, state: Any, batches: Sequence[Any], outer_batch: Any
) -> tuple[Tensor, Any, Metrics]:
    """θ′ = θ − α ∇θ L(θ, r_η), once for each batch, and then L_ex(θ′)."""
    logs = []
    for batch in batches:
        state, metrics = learner.update(state, batch, reward(eta, batch.steps))
        logs.append(metrics)
    return learner.outer_loss(state, outer_batch), state, average(logs)


def meta_gradient(
    learner: Rule, reward: Reward, eta: Tensor, state: Any, batches: Sequence[Any], outer_batch: Any
) -> tuple[Any, Tensor, Metrics]:
    """θ′, which the learner keeps, and ∇η L_ex, which is taken through it."""
    eta, state = mapped(lambda x: x.detach().requires_grad_(), (eta, state))
    loss, updated, metrics = meta_loss(learner, reward, eta, state, batches, outer_batch)
    (gradient,) = torch.autograd.grad(loss, eta)
    with torch.no_grad():
        gain = learner.outer_loss(state, outer_batch) - loss
    metrics = metrics | {"meta/loss": loss.detach(), "meta/gain": gain}
    return mapped(Tensor.detach, updated), gradient, metrics
