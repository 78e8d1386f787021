"""A fast path for A2C and PPO, which gives the same gradient as method.py alone.

A step reads the rewards only through their discounted sums G, so the chain rule is split there:

    ∇η L_ex = ∂L_ex/∂G · ∂G/∂η

`meta_step` gives the first factor: it is the method, with G in the place of η. `reward_gradient`
applies the second. So several meta-steps can share one pass of the reward over the rollout, and
on images the extrinsic critic shares that pass too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lirpg.compilation import Program
from lirpg.learners.base import Metrics, average
from lirpg.learners.policy_gradient import (
    Batch,
    Coefficients,
    Loss,
    OuterBatch,
    PolicyGradient,
    Samples,
    returns,
)
from lirpg.meta import State
from lirpg.metagrad.eta import Eta
from lirpg.metagrad.method import meta_gradient
from lirpg.rewards.weighted import Inputs


class Data(NamedTuple):
    """One or more rollouts, with their rows end to end."""

    samples: Samples  # with the advantages of a reward of 0
    extrinsic: Samples  # as the extrinsic critic saw them
    inputs: tuple[Inputs, ...]  # what the reward reads of each rollout
    decay: tuple[Tensor, ...]

    @staticmethod
    def join(parts: Sequence["Data"]) -> "Data":
        samples, extrinsic, inputs, decay = zip(*parts, strict=True)
        return Data(Samples.join(samples), Samples.join(extrinsic), sum(inputs, ()), sum(decay, ()))


class _OnReturns:
    def __init__(self, rule: PolicyGradient) -> None:
        self.update, self.outer_loss = rule.update_on_returns, rule.outer_loss


class Split:
    def __init__(self, rule: PolicyGradient, eta: Eta, outer_loss: Loss) -> None:
        self.rule, self.eta, self.outer_loss = rule, eta, outer_loss
        self.forward, self.backward = Program(self.returns), Program(self.reward_gradient)
        self.inner = Program(self.meta_step)

    @torch.no_grad()
    def returns(self, eta: Tensor, data: Data) -> tuple[Tensor]:
        return (_summed(self.eta(eta, data.inputs).rewards, data),)

    def meta_step(
        self,
        state: State,
        samples: Samples,
        extrinsic_advantage: Tensor,
        sums: Tensor,  # G, for every row
        rows: Tensor,  # [K, B], for K = meta.unroll minibatches
        held_out: Tensor | None,  # the rows of the outer loss, if they are not `rows`
        lr: Tensor,  # [K]
        coef: Coefficients,
    ) -> tuple[State, Tensor, Metrics]:
        """K steps, and then ∂L_ex/∂G[rows]."""
        batches = [Batch(k, samples, None, rows[k], lr[k], coef) for k in range(len(rows))]
        judged = samples._replace(advantage=extrinsic_advantage)
        parts = (
            [judged(batch.rows) for batch in batches] if held_out is None else [judged(held_out)]
        )
        outer = OuterBatch(Samples.join(parts), coef, self.outer_loss)
        return meta_gradient(_OnReturns(self.rule), _kth, sums[rows], state, batches, outer)

    def reward_gradient(
        self,
        eta: Tensor,
        data: Data,
        rows: Tensor,
        slopes: Tensor,
        coef: Coefficients,
        value_coef: Tensor,
    ) -> tuple[Tensor, Metrics]:
        """∇η of the outer losses, whose slopes in G[rows] are given, and of V_ex's loss."""
        eta, count, rows = eta.detach().requires_grad_(), len(rows), rows.flatten()
        seen = data.extrinsic(rows)
        rewards, penalty, value = self.eta(eta, data.inputs, seen.obs, rows)
        outer = (_summed(rewards, data).index_select(0, rows) * slopes.flatten()).sum()
        value_loss = self.rule.value_loss(value, seen.value, seen.value + seen.advantage, coef)
        (gradient,) = torch.autograd.grad(outer + count * penalty + value_coef * value_loss, eta)
        metrics = {"loss/extrinsic_value": value_loss.detach()}
        return gradient, metrics | self.eta.metrics(gradient, penalty)

    def meta_update(
        self,
        eta: Tensor,
        state: State,
        data: Data,
        rows: Tensor,  # [k, K, B], for k = meta.reward_every meta-steps
        held_out: Tensor | None,  # [k, B]
        lr: Tensor,
        coef: Coefficients,
        value_coef: Tensor,
    ) -> tuple[State, Tensor, Metrics]:
        """k meta-steps under one η, and the sum of their meta-gradients."""
        (sums,), slopes, logs = self.forward(eta, data), [], []
        fixed = data.samples, data.extrinsic.advantage, sums
        for i, chosen in enumerate(rows):
            outer = None if held_out is None else held_out[i]
            state, slope, metrics = self.inner(state, *fixed, chosen, outer, lr, coef)
            slopes.append(slope)
            logs.append(metrics)
        gradient, metrics = self.backward(eta, data, rows, torch.stack(slopes), coef, value_coef)
        return state, gradient, average(logs) | metrics


def _kth(sums: Tensor, k: int) -> Tensor:
    return sums[k]


def _summed(rewards: list[Tensor], data: Data) -> Tensor:
    sums = [returns(reward, decay) for reward, decay in zip(rewards, data.decay, strict=True)]
    return torch.cat(sums) if len(sums) > 1 else sums[0]
