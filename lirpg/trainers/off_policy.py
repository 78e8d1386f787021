"""The meta-gradient for off-policy learners, with the extrinsic Q that judges their steps."""

from typing import Any

import torch
from torch import Tensor

from lirpg.compilation import Program
from lirpg.envs.rollout import Rollout
from lirpg.learners.base import Metrics, average
from lirpg.learners.deterministic import Batch, Networks, OuterBatch
from lirpg.learners.off_policy import Draw, OffPolicy
from lirpg.meta import State
from lirpg.metagrad.method import meta_gradient
from lirpg.rewards.mixture import Mixture
from lirpg.rewards.weighted import Inputs
from lirpg.trainers.base import MetaTrainer

Extrinsic = tuple[Tensor, Tensor, Tensor]  # a batch's reward, weights and discount, for Q_ex


class ReplayTrainer(MetaTrainer):
    learner: OffPolicy

    def __init__(self, learner: OffPolicy, reward: Mixture) -> None:
        super().__init__(learner, reward)
        self.extrinsic = self.models["extrinsic_critic"] = learner.new_critic("reward", 1)
        self.target = self.extrinsic.state.params
        self.evaluation = learner.rule.with_critic(self.extrinsic)
        self.span = learner.rule.delay * self.meta.unroll
        self.meta_update = Program(self._meta_update)

    def _meta_update(
        self,
        eta: Tensor,
        state: tuple[Networks, State, Tensor],  # the learner's, Q_ex and its target
        batches: tuple[Batch, ...],
        extrinsic: tuple[Extrinsic, ...],
        held_out: Tensor | None,
    ) -> tuple[tuple[Networks, State, Tensor], Tensor, Metrics]:
        nets, critic, target = state

        def reward(eta: Tensor, inputs: Inputs) -> Tensor:
            return self.eta(eta, [inputs]).rewards[0]

        def q(obs: Tensor, action: Tensor) -> Tensor:
            return self.extrinsic(critic.params, obs, action, first_only=True)

        seen = torch.cat([batch.transitions.obs.flatten(0, 1) for batch in batches])
        outer = OuterBatch(seen if held_out is None else held_out, q)
        updated, gradient, metrics = meta_gradient(
            self.learner.rule, reward, eta, nets, batches, outer
        )
        penalty = None
        if self.meta.penalty:
            eta = eta.detach().requires_grad_()
            penalty = self.eta(eta, [batch.steps for batch in batches]).penalty
            gradient = gradient + torch.autograd.grad(penalty + 0 * eta.sum(), eta)[0]

        judged = nets._replace(critic=critic, target_critic=target)
        for batch, (objective, weights, discount) in zip(batches, extrinsic, strict=True):
            transitions = batch.transitions._replace(discount=discount)
            own = batch._replace(transitions=transitions, weights=weights)
            judged, metrics["loss/extrinsic_value"] = self.evaluation.evaluate(
                judged, own, objective
            )
        metrics |= self.eta.metrics(gradient, penalty)
        return (updated, judged.critic, judged.target_critic), gradient, metrics

    def _batch(self, draw: Draw) -> tuple[Batch, Extrinsic]:
        batch = self.learner.batch(draw, self.reward.inputs(draw.rollout))
        discounts = batch.weights, batch.transitions.discount
        if self.meta.gamma is not None:
            discounts = self.learner.discounts(draw, self.meta.gamma)
        return batch, (self.reward.objective(draw.rollout, batch.steps), *discounts)

    def _update(self, rollout: Rollout) -> Metrics:
        learner, logs = self.learner, []
        for _ in range(learner.remember(rollout, self.meta.unroll)):
            data = zip(*map(self._batch, learner.draw(rollout, self.meta.unroll)), strict=True)
            held_out = None
            if self.meta.outer_data == "held_out":
                others, _ = learner.replay.sample(self.outer_rng, learner.settings.batch_size, 1)
                held_out = learner.tensor(learner.normalizer(others.obs[0]))
            before = learner.state, self.extrinsic.state, self.target
            after, metrics = self._meta_step(1, before, *data, held_out)
            learner.state, self.extrinsic.state, self.target = after
            logs.append(metrics)
        return average(logs)

    def start_from(self, saved: dict[str, Any], returns: dict[str, Any]) -> None:
        """Q_ex comes too, if that run has one."""
        super().start_from(saved, returns)
        if theirs := saved["models"].get("extrinsic_critic"):
            self.extrinsic.load_weights(theirs["weights"])
            self.target = self.extrinsic.state.params

    def _meta_state(self) -> dict[str, Any]:
        return super()._meta_state() | {"target": self.target}

    def _load_meta_state(self, saved: dict[str, Any]) -> None:
        super()._load_meta_state(saved)
        self.target = saved["target"].to(self.target, copy=True)
