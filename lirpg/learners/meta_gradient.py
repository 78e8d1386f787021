"""LIRPG for A2C and PPO (Zheng, Oh and Singh, 2018).

An advantage is linear in the rewards, so A_mix = A + bonus, where only the bonus, the weighted
and discounted sum of r_in, depends on η. The chain rule is split there:

    ∇η L_ex = ∂L_ex/∂bonus · ∂bonus/∂η

`meta_step` gives the first factor, through the policy's step. `reward_step` gives the second,
through the reward network, and can share one pass of that network among several meta-steps.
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
        self.inner = Program(self.meta_step)

    def meta_step(
        self,
        state: State,
        data: Batch,
        bonus: Tensor,  # [K, B], for K = meta.unroll minibatches
        rows: Tensor,  # [K, B]
        held_out: Tensor | None,  # the rows of the outer loss, if they are not `rows`
        lr: Tensor,  # [K]
        coef: Coefficients,
    ) -> tuple[State, Tensor, Metrics]:
        """θ′ = θ − α ∇θ L_mix(θ, bonus), K times, and then ∂L_ex(θ′)/∂bonus."""
        learner, optimizer = self.learner, self.learner.agent.optimizer
        start, bonus = tracked(state), bonus.detach().requires_grad_()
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

    def reward_step(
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
        """k meta-steps, and ∇η of the sum of their outer losses plus the extrinsic critic's."""
        eta, used = eta.detach().requires_grad_(), rows.flatten()
        reward, value = self.eta(eta, whole.obs, whole.action, used)
        bonus = self.bonus(reward, whole, coef).index_select(0, used).view(rows.shape)
        slopes, logs = [], []
        for i, extra in enumerate(bonus.detach()):
            outer = None if held_out is None else held_out[i]
            state, slope, metrics = self.inner(state, data, extra, rows[i], outer, lr, coef)
            slopes.append(slope)
            logs.append(metrics)
        value_loss = self.learner.value_loss(value, whole.value[used], whole.target[used], coef)
        objective = (bonus * torch.stack(slopes)).sum() + coef.extrinsic_value * value_loss
        (gradient,) = grad(objective, eta)

        metrics = average(logs) | {
            "meta/grad_norm": self._reward_norm(gradient),
            "loss/extrinsic_value": value_loss.detach(),
        }
        return state, gradient, metrics

    @staticmethod
    def bonus(reward: Tensor, whole: RewardBatch, coef: Coefficients) -> Tensor:
        """w_in · Σ (γλ)ⁱ r_in[t + i]: what the intrinsic reward adds to each advantage."""
        return coef.intrinsic * discounted_sum(reward.view_as(whole.decay), whole.decay).flatten()

    def _reward_norm(self, gradient: Tensor) -> Tensor:
        """Over the weights that only the meta-gradient reaches, so no critic can hide a zero."""
        named = self.eta.named(gradient)
        own = [x.flatten() for name, x in named.items() if name.startswith("reward.head")]
        return torch.cat(own).norm() if own else gradient.new_zeros(())
