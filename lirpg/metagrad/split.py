"""A fast path for PPO with `meta.reward_every` above 1. It gives the sum of the same gradients.

A step reads the reward only through its advantages A, so the chain rule is split there:

    ∇η L_ex = ∂L_ex/∂A · ∂A/∂η

Each meta-step gives the first factor, and the second is applied once. So they all share one pass
of the reward over the rollout, and k of them take no longer to compile than one.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from lirpg.compilation import Program
from lirpg.learners.base import Metrics, average
from lirpg.learners.policy_gradient import Samples
from lirpg.members import Members
from lirpg.meta import State
from lirpg.metagrad.method import Lesson, meta_gradient
from lirpg.trees import mapped


class _Factors:
    """Of one member's `MetaStep`."""

    def __init__(self, whole: Any) -> None:
        self.whole = whole

    def meta_step(
        self,
        state: State,
        samples: Samples,
        advantage: Tensor,
        rows: Tensor,
        held_out: Tensor | None,
        numbers: Any,
    ) -> tuple[State, Tensor, Metrics]:
        """K steps, and then ∂L_ex/∂A[rows]."""
        whole = self.whole
        outer = whole.outer_batch(samples, rows, held_out, numbers)

        def teach(advantages: Tensor) -> Lesson:
            return Lesson(whole.batches(samples, advantages, rows, numbers))

        return meta_gradient(whole.rule, teach, advantage[rows], state, outer, whole.eta.beyond)

    def reward_gradient(
        self, eta: Tensor, data: Any, rows: Tensor, slopes: Tensor, numbers: Any
    ) -> tuple[Tensor, Metrics]:
        """∇η of the outer losses, whose slopes in A[rows] are given, and of the rest."""
        eta, steps, rows = eta.detach().requires_grad_(), len(rows), rows.flatten()
        advantage, _, loss, metrics = self.whole.taught(eta, data, rows, numbers, steps)
        outer = (advantage.index_select(0, rows) * slopes.flatten()).sum()
        (gradient,) = torch.autograd.grad(outer + loss, eta)
        return gradient, mapped(Tensor.detach, metrics) | self.whole.eta.metrics(gradient)


class Split:
    def __init__(self, members: Members, steps: Sequence[Any], forward: Program) -> None:
        factors, self.forward = list(map(_Factors, steps)), forward
        self.inner = Program(members, [own.meta_step for own in factors])
        self.backward = Program(members, [own.reward_gradient for own in factors])

    def __call__(
        self,
        eta: Tensor,
        state: State,
        data: Any,
        rows: Tensor,  # [P, k, K, B]
        held_out: Tensor | None,  # [P, k, B]
        numbers: Any,
    ) -> tuple[State, Tensor, Metrics]:
        """k meta-steps under one η, and the sum of their meta-gradients."""
        (advantage, _), slopes, logs = self.forward(eta, *data, numbers.coef), [], []
        for i in range(rows.shape[1]):
            chosen = rows[:, i], None if held_out is None else held_out[:, i]
            state, slope, metrics = self.inner(state, data[0].samples, advantage, *chosen, numbers)
            slopes.append(slope)
            logs.append(metrics)
        gradient, metrics = self.backward(eta, data, rows, torch.stack(slopes, 1), numbers)
        return state, gradient, average(logs) | metrics
