"""The meta-gradient for off-policy learners, with the extrinsic Q that judges their steps."""

from typing import Any

import torch
from torch import Tensor

from lirpg.compilation import Program
from lirpg.envs.rollout import Rollout
from lirpg.learners.base import Metrics, average
from lirpg.learners.deterministic import Batch, Deterministic, Networks, OuterBatch
from lirpg.learners.off_policy import Draw, OffPolicy
from lirpg.meta import State
from lirpg.meta.model import Network
from lirpg.metagrad.eta import OwnEta
from lirpg.metagrad.method import Lesson, meta_gradient
from lirpg.metagrad.unroll import Unroll
from lirpg.rewards.mixture import Mixture
from lirpg.rewards.weighted import Inputs
from lirpg.rows import with_row

Extrinsic = tuple[Tensor, Tensor, Tensor]  # a batch's reward, weights and discount, for Q_ex


class _MetaStep:
    """One member's."""

    def __init__(self, rule: Deterministic, eta: OwnEta, critic: Network) -> None:
        self.rule, self.eta, self.evaluation = rule, eta, rule.with_critic(critic)

    def meta_update(
        self,
        eta: Tensor,
        state: tuple[Networks, State, Tensor],  # the learner's, Q_ex and its target
        batches: tuple[Batch, ...],
        inputs: tuple[Inputs, ...],
        extrinsic: tuple[Extrinsic, ...],
        held_out: Tensor | None,
    ) -> tuple[tuple[Networks, State, Tensor], Tensor, Metrics]:
        nets, critic, target = state

        def teach(eta: Tensor) -> Lesson:
            outputs = self.eta(eta, inputs)
            given = [x._replace(reward=r) for x, r in zip(batches, outputs.rewards, strict=True)]
            return Lesson(given, outputs.penalty, outputs.metrics)

        def q(obs: Tensor, action: Tensor) -> Tensor:
            return self.evaluation.critic(critic.params, obs, action, first_only=True)

        seen = torch.cat([batch.transitions.obs.flatten(0, 1) for batch in batches])
        outer = OuterBatch(seen if held_out is None else held_out, q)
        updated, gradient, metrics = meta_gradient(
            self.rule, teach, eta, nets, outer, self.eta.beyond
        )

        judged = nets._replace(critic=critic, target_critic=target)
        for batch, (objective, weights, discount) in zip(batches, extrinsic, strict=True):
            transitions = batch.transitions._replace(discount=discount)
            own = Batch(transitions, weights, batch.rates, objective)
            judged, metrics["loss/extrinsic_value"] = self.evaluation.evaluate(judged, own)
        metrics |= self.eta.metrics(gradient)
        return (updated, judged.critic, judged.target_critic), gradient, metrics


class FromReplay(Unroll):
    STATE = *Unroll.STATE, "target"
    learner: OffPolicy

    def __init__(self, learner: OffPolicy, reward: Mixture) -> None:
        super().__init__(learner, reward, learner.delay)
        self.extrinsic = self.models["extrinsic_critic"] = learner.new_critic("reward", 1)
        self.target = self.extrinsic.state.params
        self.gamma = self.members.numbers(lambda own: own.outer_gamma)
        self.span = learner.delay * self.options.unroll
        steps = map(_MetaStep, learner.rules, self.eta.networks, self.extrinsic.networks)
        self.meta_update = Program(self.members, [own.meta_update for own in steps])

    def data(self, draw: Draw) -> tuple[Batch, Inputs, Extrinsic]:
        inputs = self.reward.inputs(draw.rollout)
        objective = self.reward.objective(draw.rollout, inputs)
        extrinsic = objective, *self.learner.discounts(draw, self.gamma)
        return self.learner.batch(draw), inputs, extrinsic

    def _held_out(self) -> Tensor | None:
        learner = self.learner

        def sample(member: int) -> Any:
            columns, _ = learner.replay[member].sample(self.stream[member], size, 1)
            return columns["obs"][0]

        if self.options.outer_data == "same":
            return None
        size = learner.settings.batch_size
        return learner.tensor(learner.normalizer(self.members.stacked(sample)))

    def update(self, rollout: Rollout) -> Metrics:
        learner, logs = self.learner, []
        for _ in range(learner.remember(rollout, self.options.unroll)):
            data = zip(*map(self.data, learner.draw(rollout, self.options.unroll)), strict=True)
            before = learner.state, self.extrinsic.state, self.target
            after, metrics = self._meta_step(1, before, *data, self._held_out())
            learner.state, self.extrinsic.state, self.target = after
            logs.append(metrics)
        return average(logs)

    def start_from(self, member: int, saved: dict[str, Any]) -> None:
        """Q_ex, if that run has one."""
        if theirs := saved["models"].get("extrinsic_critic"):
            self.extrinsic.load_weights(member, theirs["weights"])
            self.target = with_row(self.target, member, self.extrinsic.params(member))
