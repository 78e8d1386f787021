"""LIRPG for A2C and PPO (Zheng, Oh and Singh, 2018).

An advantage is linear in the rewards, so A_mix = A + bonus, where only the bonus, the weighted
and discounted sum of r_in, depends on η. The chain rule is split there:

    ∇η L_ex = ∂L_ex/∂bonus · ∂bonus/∂η

`meta_step` gives the first factor, through the policy's step. `reward_gradient` applies the second,
through the reward network. `block` runs the two, and lets several meta-steps share that network's
passes.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.autograd import grad

from lirpg.compilation import Program
from lirpg.learners.base import Metrics, average
from lirpg.learners.policy_gradient import Batch, Coefficients, PolicyGradient
from lirpg.meta import State
from lirpg.meta.functional import tracked
from lirpg.meta.model import Model
from lirpg.returns import discounted_sum


class RewardBatch(NamedTuple):
    """A whole rollout, as η sees it."""

    obs: Tensor  # [T·N, ...]
    action: Tensor
    decay: Tensor  # [T, N]: γλ, and 0 where an episode or the rollout ends
    value: Tensor  # [T·N], of the extrinsic critic when the rollout was made
    target: Tensor  # [T·N], the extrinsic return


class MetaGradient:
    def __init__(self, learner: PolicyGradient, eta: Model) -> None:
        self.learner, self.eta = learner, eta
        self.forward, self.backward = Program(self.bonus), Program(self.reward_gradient)
        self.inner = Program(self.meta_step)

    def meta_step(
        self,
        state: State,
        data: Batch,
        bonus: Tensor,  # [T·N]
        rows: Tensor,  # [K, B], for K = meta.unroll minibatches
        held_out: Tensor | None,  # the rows of the outer loss, if they are not `rows`
        lr: Tensor,  # [K]
        coef: Coefficients,
    ) -> tuple[State, Tensor, Metrics]:
        """θ′ = θ − α ∇θ L_mix(θ, bonus), K times, and then ∂L_ex(θ′)/∂bonus[rows]."""
        learner, optimizer = self.learner, self.learner.agent.optimizer
        start, bonus = tracked(state), bonus[rows].requires_grad_()
        batches, updated, logs = [data(chosen) for chosen in rows], start, []
        for batch, extra, rate in zip(batches, bonus, lr, strict=True):
            loss, metrics = learner.loss(updated.params, batch, batch.advantage + extra, coef)
            updated = optimizer.step(loss, updated, rate)
            logs.append(metrics)
        outer = Batch.join(batches) if held_out is None else data(held_out)
        outer_loss = learner.outer_loss(updated.params, outer, coef)
        (slope,) = grad(outer_loss, bonus)

        with torch.no_grad():
            gain = learner.outer_loss(start.params, outer, coef) - outer_loss
        metrics = average(logs) | {"meta/loss": outer_loss.detach(), "meta/gain": gain}
        return updated.detach(), slope, metrics

    def bonus(self, eta: Tensor, whole: RewardBatch, coef: Coefficients) -> tuple[Tensor]:
        """w_in · Σ (γλ)ⁱ r_in[t + i]: what the intrinsic reward adds to each advantage."""
        with torch.no_grad():
            return (_discounted(self.eta(eta, whole.obs, whole.action)[0], whole, coef),)

    def reward_gradient(
        self, eta: Tensor, whole: RewardBatch, rows: Tensor, slopes: Tensor, coef: Coefficients
    ) -> tuple[Tensor, Metrics]:
        """∇η of the outer losses, whose slopes in bonus[rows] are given, and of V_ex's loss."""
        eta, rows = eta.detach().requires_grad_(), rows.flatten()
        reward, value = self.eta(eta, whole.obs, whole.action, rows)
        outer = (_discounted(reward, whole, coef).index_select(0, rows) * slopes.flatten()).sum()
        value_loss = self.learner.value_loss(value, whole.value[rows], whole.target[rows], coef)
        (gradient,) = grad(outer + coef.extrinsic_value * value_loss, eta)

        # Over the weights that only the meta-gradient reaches, so that no critic can hide a zero.
        named = self.eta.named(gradient).items()
        norm = torch.cat(
            [x.flatten() for name, x in named if name.startswith("reward.head")]
        ).norm()
        return gradient, {"meta/grad_norm": norm, "loss/extrinsic_value": value_loss.detach()}

    def block(
        self,
        state: State,
        eta: Tensor,
        data: Batch,
        whole: RewardBatch,
        rows: Tensor,  # [k, K, B], for k = meta.reward_every meta-steps
        held_out: Tensor | None,  # [k, B]
        lr: Tensor,
        coef: Coefficients,
    ) -> tuple[State, Tensor, Metrics]:
        """k meta-steps under one η, and the sum of their meta-gradients."""
        (bonus,), slopes, logs = self.forward(eta, whole, coef), [], []
        for i, chosen in enumerate(rows):
            outer = None if held_out is None else held_out[i]
            state, slope, metrics = self.inner(state, data, bonus, chosen, outer, lr, coef)
            slopes.append(slope)
            logs.append(metrics)
        gradient, metrics = self.backward(eta, whole, rows, torch.stack(slopes), coef)
        return state, gradient, average(logs) | metrics


def _discounted(reward: Tensor, whole: RewardBatch, coef: Coefficients) -> Tensor:
    return coef.intrinsic * discounted_sum(reward.view_as(whole.decay), whole.decay).flatten()
