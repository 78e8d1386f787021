"""The meta-gradient for A2C and PPO: how η reaches a step, and which rows each step takes."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lirpg.compilation import Program, Scan
from lirpg.envs.rollout import Rollout, flat
from lirpg.learners.base import Metrics, average
from lirpg.learners.on_policy import OnPolicy
from lirpg.learners.policy_gradient import (
    Batch,
    Coefficients,
    OuterBatch,
    Played,
    PolicyGradient,
    Samples,
    Values,
)
from lirpg.meta import State
from lirpg.metagrad.eta import Outputs, OwnEta, paired_term
from lirpg.metagrad.method import Lesson, meta_gradient
from lirpg.metagrad.split import Split
from lirpg.metagrad.unroll import Unroll, gain_over_start
from lirpg.networks.memory import with_memory
from lirpg.rewards.mixture import Mixture
from lirpg.rewards.weighted import Inputs
from lirpg.trees import joined, leaves, mapped, rebuild


class Data(NamedTuple):
    """One rollout."""

    samples: Samples  # with the extrinsic advantages
    values: Values  # of the learner's own critic
    inputs: Inputs  # what the reward reads
    seen: Any  # the observations, as V_ex reads them
    judged: Tensor  # V_ex


class Numbers(NamedTuple):
    lr: Tensor  # [K], for the K = meta.unroll steps
    coef: Coefficients
    value_coef: Tensor  # of V_ex's loss


class MetaStep:
    """One member's pure functions. `data` holds one rollout or more, with their rows end to end."""

    def __init__(self, rule: PolicyGradient, eta: OwnEta) -> None:
        self.rule, self.eta = rule, eta
        self.own_loss = eta.config.meta.outer_loss, "meta.outer_loss"

    def meta_update(
        self,
        eta: Tensor,
        state: State,
        data: tuple[Data, ...],
        rows: Tensor,  # [K, B]
        held_out: Tensor | None,  # the rows of the outer loss, if they are not `rows`
        numbers: Numbers,
    ) -> tuple[State, Tensor, Metrics]:
        """K steps on the reward of η, and the meta-gradient through them."""
        samples = joined([each.samples for each in data])

        def teach(eta: Tensor) -> Lesson:
            advantage, coef, loss, metrics = self.taught(eta, data, rows.flatten(), numbers)
            batches = self.batches(samples, advantage[rows], rows, numbers._replace(coef=coef))
            return Lesson(batches, loss, metrics)

        outer = self.outer_batch(samples, rows, held_out, numbers)
        state, gradient, metrics = meta_gradient(
            self.rule, teach, eta, state, outer, self.eta.beyond
        )
        return state, gradient, metrics | self.eta.metrics(gradient)

    def taught(
        self, eta: Tensor, data: tuple[Data, ...], rows: Tensor, numbers: Numbers, steps: int = 1
    ) -> tuple[Tensor, Coefficients, Tensor, Metrics]:
        """Every row's advantage and the settings under η, and the rest of η's loss for `steps`."""
        columns = joined([(each.seen, each.judged, each.samples.advantage) for each in data])
        obs, old, extrinsic = mapped(lambda column: column[rows], columns)
        outputs = self.eta(eta, [each.inputs for each in data], obs, rows)
        value_loss = self.rule.value_loss(outputs.value, old, old + extrinsic, numbers.coef)
        loss = steps * outputs.penalty + numbers.value_coef * value_loss
        metrics = outputs.metrics | {"loss/extrinsic_value": value_loss}
        return *_advantages(outputs, data, numbers.coef), loss, metrics

    def batches(
        self, samples: Samples, advantages: Tensor, rows: Tensor, numbers: Numbers
    ) -> list[Batch]:
        steps = zip(rows, advantages, numbers.lr, strict=True)
        return [Batch(samples(i)._replace(advantage=a), lr, numbers.coef) for i, a, lr in steps]

    def outer_batch(
        self, samples: Samples, rows: Tensor, held_out: Tensor | None, numbers: Numbers
    ) -> OuterBatch:
        parts = [samples(chosen) for chosen in (rows if held_out is None else [held_out])]
        return OuterBatch(joined(parts), numbers.coef, self.own_loss)

    def both_steps(self, fixed: Any, states: tuple[State, State], chosen: Any) -> Any:
        """A meta-step and the step of η that follows it, as the body of one loop."""
        (data, numbers, rates), (theta, eta), (rows, held_out) = fixed, states, chosen
        theta, gradient, metrics = self.meta_update(
            eta.params, theta, data, rows, held_out, numbers
        )
        return (theta, self.eta.reward_step(gradient, eta, rates)), metrics

    @torch.no_grad()
    def plain_advantages(self, eta: Tensor, data: Data, coef: Coefficients) -> Any:
        return _advantages(self.eta(eta, [data.inputs]), (data,), coef)

    @torch.no_grad()
    def both_values(self, theta: Tensor, eta: Tensor, obs: Any, seen: Any) -> Any:
        return *self.rule.value(theta, obs), self.eta(eta, (), seen).value

    @torch.no_grad()
    def survey(
        self, theta: Tensor, eta: Tensor, played: Played, seen: Played, reward: Tensor, outer: Any
    ) -> Any:
        """log π and the values of both critics before any step, and the extrinsic advantages."""
        judged = seen.values(self.eta(eta, (), seen.obs).value)
        log_prob, values = self.rule.survey(theta, played)
        return log_prob, *values[:2], judged.now.flatten(), judged.advantage(reward, outer)


def _advantages(
    outputs: Outputs, data: tuple[Data, ...], coef: Coefficients
) -> tuple[Tensor, Coefficients]:
    coef, pairs = coef._replace(**outputs.settings), zip(data, outputs.rewards, strict=True)
    return joined([each.values.advantage(reward, coef) for each, reward in pairs]), coef


class _OnPolicy(Unroll):
    learner: OnPolicy

    def __init__(self, learner: OnPolicy, reward: Mixture) -> None:
        super().__init__(learner, reward)
        members = self.members
        self.own = list(map(MetaStep, learner.rules, self.eta.networks))
        self.meta_update = Program(members, [own.meta_update for own in self.own])
        self.advantages = Program(members, [own.plain_advantages for own in self.own])
        self.values = learner.per_rollout([own.both_values for own in self.own])
        self.survey = learner.per_rollout([own.survey for own in self.own])
        self.outer = learner.coef._replace(
            gamma=members.setting(lambda own: own.outer_gamma),
            gae_lambda=members.setting(lambda own: own.outer_lambda),
        )
        paired = paired_term(self.config, reward.weighted[0])
        # A borrowed reward keeps its own normaliser, and V_ex reads the same features.
        self.normalizer = paired.normalizer.whole if paired else learner.normalizer

    def start_from(self, member: int, saved: dict[str, Any]) -> None:
        """V_ex, if that run has one of the same shape."""
        own = self.eta.state_dict(member)["weights"]
        theirs, ours = (
            {k: x for k, x in weights.items() if k.startswith("extrinsic_critic.")}
            for weights in (saved["models"].get("eta", {"weights": {}})["weights"], own)
        )
        if {k: x.shape for k, x in theirs.items()} == {k: x.shape for k, x in ours.items()}:
            self.eta.load_weights(member, own | theirs)
            self.eta.start = self.eta.state.params

    def data(self, rollout: Rollout) -> Data:
        learner, inputs = self.learner, self.reward.inputs(rollout)
        params = learner.actor.state.params, self.eta.state.params
        normalizers = learner.normalizer, self.normalizer

        def values(obs: np.ndarray, memory: Tensor | None) -> Any:
            seen = (with_memory(learner.tensor(own(obs)), memory) for own in normalizers)
            return self.values(*params, *seen)

        played, seen = learner.played(rollout, values)
        if self.normalizer is not learner.normalizer:
            obs = learner.tensor(self.normalizer(flat(rollout.obs)))
            seen = seen._replace(obs=with_memory(obs, seen.obs.memory if learner.memory else None))
        objective = self.reward.objective(rollout, inputs)
        found = self.survey(*params, played, seen, objective, self.outer)
        log_prob, now, following, judged, advantage = found
        samples = played.samples(log_prob, now.flatten(1), advantage)
        return Data(samples, Values(now, following, played.goes_on), inputs, seen.obs, judged)

    def _plain_steps(self, data: Data, minibatches: np.ndarray) -> list[Metrics]:
        """Steps that the reward learns nothing from."""
        if not (count := minibatches.shape[1]):
            return []
        advantage, coef = self.advantages(self.eta.state.params, data, self.learner.coef)
        samples = data.samples._replace(advantage=advantage)
        return [self.learner.train(samples, minibatches, coef)] * count


class WithinRollouts(_OnPolicy):
    """For a learner that takes many steps on each rollout, so that an unroll stays within one."""

    def __init__(self, learner: OnPolicy, reward: Mixture) -> None:
        super().__init__(learner, reward)
        self.both_steps = Scan(self.members, [own.both_steps for own in self.own], mean=True)
        # A split passes only the advantages back to η, and the entropy's weight is not in them.
        self.splits = self.eta.every > 1 and "entropy_coef" not in self.options.learn
        if self.splits:
            self.meta_update = Split(self.members, self.own, self.advantages)

    def update(self, rollout: Rollout) -> Metrics:
        learner, unroll = self.learner, self.options.unroll
        data, minibatches = self.data(rollout), learner.minibatches()
        whole = minibatches.shape[1] // unroll * unroll
        unrolls = minibatches[:, :whole].reshape(len(minibatches), -1, unroll, minibatches.shape[2])
        # All at once, since a copy to a GPU waits for the steps before it.
        chosen = learner.tensor(unrolls), self._held_out(unrolls)
        numbers = Numbers(learner.lr[:, None].expand(-1, unroll), learner.coef, self.value_coef)
        in_one_loop = self.eta.every == 1 and self.probed is None
        logs = (self._every_step if in_one_loop else self._in_groups)((data,), chosen, numbers)
        return average(logs + self._plain_steps(data, minibatches[:, whole:]))

    def _every_step(self, data: tuple[Data], chosen: Any, numbers: Numbers) -> list[Metrics]:
        """η steps after each meta-step."""
        actor, eta, count = self.learner.actor, self.eta, chosen[0].shape[1]
        fixed, logs = (data, numbers, eta.schedule(self.learner.lr_factor)), []
        if self._comparing():
            first, chosen = (
                mapped(part, chosen) for part in (lambda x: x[:, :1], lambda x: x[:, 1:])
            )
            start = eta.state._replace(params=eta.start)
            _, before = self.both_steps(fixed, (actor.state, start), first)
            (actor.state, eta.state), now = self.both_steps(fixed, (actor.state, eta.state), first)
            logs, count = [gain_over_start(before, now)], count - 1
        if count:
            (actor.state, eta.state), now = self.both_steps(fixed, (actor.state, eta.state), chosen)
            logs += [now] * count
        return logs

    def _in_groups(self, data: tuple[Data], chosen: Any, numbers: Numbers) -> list[Metrics]:
        actor, logs = self.learner.actor, []
        size = self.eta.every if self.splits and self.probed is None else 1
        for first in range(0, chosen[0].shape[1], size):
            part = slice(first, first + size) if self.splits else first
            rows, held_out = mapped(lambda x, part=part: x[:, part], chosen)  # type: ignore[misc]
            count = min(size, chosen[0].shape[1] - first)
            actor.state, metrics = self._meta_step(
                count, actor.state, data, rows, held_out, numbers
            )
            logs.append(metrics)
        return logs

    def _held_out(self, unrolls: np.ndarray) -> Tensor | None:
        """For each unroll, a minibatch of rows that it does not train on."""
        if self.options.outer_data == "same":
            return None
        chosen, sequences = np.empty_like(unrolls[:, :, 0]), self.learner.sequences
        for place in np.ndindex(chosen.shape[:2]):
            free = sequences[~np.isin(sequences[:, 0], unrolls[place])]
            count = chosen.shape[2] // sequences.shape[1]
            chosen[place] = self.stream[place[0]].choice(free, count, replace=False).ravel()
        return self.learner.tensor(chosen)


class AcrossRollouts(_OnPolicy):
    """For a learner that takes one step on each rollout, so that an unroll spans rollouts.

    No graph is kept between them. The steps are taken plainly, and their data is stored. At the
    unroll's end they are taken again, with a graph, from the state that they started at.
    """

    STATE = *Unroll.STATE, "anchor", "stored"

    def __init__(self, learner: OnPolicy, reward: Mixture) -> None:
        super().__init__(learner, reward)
        self.holds_out = self.options.outer_data == "held_out"
        self.span = self.options.unroll + self.holds_out  # held-out data is the next rollout
        rows = learner.rows * np.arange(self.span)[:, None] + learner.sequences.ravel()
        rows = learner.tensor(rows).expand(self.members.count, -1, -1)
        self.choice = rows[:, : self.options.unroll], rows[:, -1] if self.holds_out else None
        self.stored: tuple[tuple[Tensor, ...], ...] = ()  # the leaves of each step's data and rate
        self.anchor = learner.actor.state

    def update(self, rollout: Rollout) -> Metrics:
        learner, logs = self.learner, []
        newest = data, _ = self.data(rollout), learner.lr
        if not self.stored:
            self.anchor = learner.actor.state
        self.stored += (tuple(leaves(newest)),)
        if len(self.stored) == self.span:
            parts, rates = zip(*(rebuild(newest, iter(x)) for x in self.stored), strict=True)
            lr = torch.stack(rates[: self.options.unroll], 1)
            numbers = Numbers(lr, learner.coef, self.value_coef)
            state, metrics = self._meta_step(1, self.anchor, parts, *self.choice, numbers)
            if not self.holds_out:
                learner.actor.state, self.stored = state, ()
                return metrics
            self.anchor, self.stored, logs = learner.actor.state, self.stored[-1:], [metrics]
        return average(logs + self._plain_steps(data, learner.minibatches()))

    def state_dict(self, member: int) -> dict[str, Any]:
        """With nothing stored, the anchor is not needed."""
        return super().state_dict(member) | ({} if self.stored else {"anchor": None})

    def load_state_dict(self, member: int, saved: dict[str, Any]) -> None:
        if len(self.stored) != len(saved["stored"]):
            count, device = self.members.count, self.config.device
            self.stored = mapped(lambda x: torch.stack([x] * count).to(device), saved["stored"])
        anchor = saved["anchor"] or mapped(lambda x: x[member], self.anchor)
        super().load_state_dict(member, saved | {"anchor": anchor})
