"""The losses of A2C and PPO, and their plain step. A2C is PPO with one step and no clipping."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lirpg.config import Config
from lirpg.config.references import resolve
from lirpg.learners.base import Metrics
from lirpg.meta import State, ratio_loss
from lirpg.meta.functional import tracked
from lirpg.meta.model import Model
from lirpg.returns import same_shape, standardize


class Batch(NamedTuple):
    """Rows of a rollout. All of it is data: nothing here has a graph."""

    obs: Tensor
    action: Tensor
    log_prob: Tensor  # under the policy that acted
    value: Tensor  # of the mixed critic, at that time
    advantage: Tensor  # A_mix, less the part that depends on η
    extrinsic_advantage: Tensor | None  # A_ex

    def __call__(self, rows: Tensor) -> "Batch":
        return Batch._make(None if column is None else column[rows] for column in self)

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return Batch._make(torch.cat(columns) for columns in zip(*batches, strict=True))


class Coefficients(NamedTuple):
    """Tensors, so that a sweep over them shares one compiled update."""

    entropy: Tensor
    value: Tensor
    clip: Tensor | None
    intrinsic: Tensor
    extrinsic_value: Tensor


class PolicyGradient:
    def __init__(self, config: Config, agent: Model) -> None:
        self.agent, settings = agent, config.on_policy
        self.normalize = settings.normalize_advantage
        self.clip_value = config.algo == "ppo" and config.ppo.clip_value
        self.own_loss = settings.policy_loss, f"{config.algo}.policy_loss"

    def loss(
        self, params: Tensor, batch: Batch, advantage: Tensor, coef: Coefficients
    ) -> tuple[Tensor, Metrics]:
        """L_mix = L_policy + c_v · L_value − c_e · entropy. No part detaches `advantage`."""
        policy, value = self.agent(params, batch.obs)
        log_prob, entropy = policy.log_prob(batch.action), policy.entropy()
        value_loss = self.value_loss(value, batch.value, batch.value + advantage, coef)
        if self.normalize:
            advantage = standardize(advantage)
        reference, key = self.own_loss
        if reference:  # found only now, so that an agent can act where its loss is not installed
            policy_loss = resolve(reference, key)(log_prob, batch.log_prob, advantage).mean()
        else:
            policy_loss = ratio_loss(log_prob, batch.log_prob, advantage, coef.clip)
        shift = log_prob.detach() - batch.log_prob
        metrics = {
            "loss/policy": policy_loss.detach(),
            "loss/value": value_loss.detach(),
            "policy/entropy": entropy.detach(),
            "policy/kl": (shift.exp() - 1 - shift).mean(),
        }
        return policy_loss + coef.value * value_loss - coef.entropy * entropy, metrics

    def value_loss(self, value: Tensor, old: Tensor, target: Tensor, coef: Coefficients) -> Tensor:
        """½ (V − G)². With `clip_value`, moving V more than the clip from `old` earns nothing."""
        same_shape(value, old, target)
        error = (value - target).square()
        if self.clip_value and coef.clip is not None:
            clipped = (old + (value - old).clamp(-coef.clip, coef.clip) - target).square()
            error = torch.where(error >= clipped, error, clipped)
        return 0.5 * error.mean()

    def outer_loss(self, params: Tensor, batch: Batch, coef: Coefficients) -> Tensor:
        """L_ex = −mean(A_ex · π(a|s; θ) / π_old(a|s)), clipped if the inner loss is."""
        assert batch.extrinsic_advantage is not None
        advantage = batch.extrinsic_advantage
        log_prob = self.agent(params, batch.obs, value=False)[0].log_prob(batch.action)
        advantage = standardize(advantage) if self.normalize else advantage
        return ratio_loss(log_prob, batch.log_prob, advantage, coef.clip)

    def step(
        self, state: State, data: Batch, rows: Tensor, lr: Tensor, coef: Coefficients
    ) -> tuple[State, Metrics]:
        """θ′ = θ − α ∇θ L_mix, for a reward that does not learn from this step."""
        batch, params = data(rows), tracked(state).params
        loss, metrics = self.loss(params, batch, batch.advantage, coef)
        (grad,) = torch.autograd.grad(loss, params)
        return self.agent.optimizer.apply(grad, state, lr), metrics
