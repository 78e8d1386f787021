"""The meta-gradient for on-policy learners: which rows each inner step and outer loss takes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg.compilation import Program, Scan
from lirpg.compilation.trees import mapped
from lirpg.envs.rollout import Rollout, flat
from lirpg.learners.base import Metrics, average
from lirpg.learners.on_policy import OnPolicy
from lirpg.learners.policy_gradient import Samples, Trajectory
from lirpg.meta import State
from lirpg.metagrad.split import Data, Split
from lirpg.rewards.mixture import Mixture
from lirpg.rewards.term import Steps
from lirpg.rewards.weighted import Inputs
from lirpg.trainers.base import MetaTrainer, gain_over_start


class _OnPolicyTrainer(MetaTrainer):
    learner: OnPolicy

    def __init__(self, learner: OnPolicy, reward: Mixture) -> None:
        super().__init__(learner, reward)
        self.split = Split(learner.rule, self.eta, (self.meta.outer_loss, "meta.outer_loss"))
        self.meta_update = Program(self.split.meta_update)
        self.advantages = learner.per_rollout(self._advantages)

    @torch.no_grad()
    def _advantages(
        self, theta: Tensor, eta: Tensor, mixed: Trajectory, extrinsic: Trajectory, action: Tensor
    ) -> tuple[Samples, Tensor, Tensor]:
        values = self.eta(eta, (), extrinsic.obs).value
        samples = self.learner.rule.advantages(theta, mixed, action)
        return samples, values[: len(action)], extrinsic.advantage(values)

    def start_from(self, saved: dict[str, Any], returns: dict[str, Any]) -> None:
        """V_ex comes too, if that run has one of the same shape."""
        super().start_from(saved, returns)
        theirs, ours = (
            {k: x for k, x in eta["weights"].items() if k.startswith("extrinsic_critic.")}
            for eta in (saved["models"].get("eta", {"weights": {}}), self.eta.state_dict())
        )
        if {k: x.shape for k, x in theirs.items()} == {k: x.shape for k, x in ours.items()}:
            self.eta.load_weights(self.eta.state_dict()["weights"] | theirs)
            self.eta.start = self.eta.state.params

    def prepare(self, rollout: Rollout) -> Data:
        learner, paired, inputs = self.learner, self.eta.paired, self.reward.inputs(rollout)
        objective = self.reward.objective(rollout, inputs)
        mixed = learner.trajectory(rollout, torch.zeros_like(objective))
        extrinsic = mixed._replace(reward=objective)
        if paired and paired.normalizer is not learner.normalizer:
            extrinsic = learner.trajectory(rollout, objective, paired.normalizer)
        if (own := (self.meta.gamma, self.meta.gae_lambda)) != (None, None):
            extrinsic = Trajectory(*extrinsic[:3], *learner.discounts(rollout, *own))
        params = learner.agent.state.params, self.eta.state.params
        action = learner.tensor(flat(rollout.action))
        samples, value, advantage = self.advantages(*params, mixed, extrinsic, action)
        seen = samples._replace(obs=extrinsic.obs[: len(action)], value=value, advantage=advantage)
        return Data(samples, seen, (inputs,), (mixed.decay,))

    def _plain_steps(self, data: Data, minibatches: np.ndarray) -> list[Metrics]:
        """Steps that the reward learns nothing from."""
        if not len(minibatches):
            return []
        (sums,) = self.split.forward(self.eta.state.params, data)
        return [self.learner.train(data.samples.plus(sums), minibatches)] * len(minibatches)


class MinibatchTrainer(_OnPolicyTrainer):
    """Many steps on each rollout, so an unroll stays within one."""

    def __init__(self, learner: OnPolicy, reward: Mixture) -> None:
        super().__init__(learner, reward)
        self.both_steps = Scan(self._both_steps, mean=True)

    @property
    def _fused(self) -> bool:
        """k meta-steps in one graph would take k times as long to compile, and gain little."""
        return self.probing

    def _both_steps(self, fixed: Any, states: tuple[State, State], chosen: Any) -> Any:
        """A meta-step and the step of η that follows it, as the body of one loop."""
        (data, numbers, rates), (theta, eta) = fixed, states
        rows, held_out = mapped(lambda x: x[None], chosen)
        theta, gradient, metrics = self.split.meta_update(
            eta.params, theta, data, rows, held_out, *numbers
        )
        return (theta, self.eta.step.function(gradient, eta, rates)), metrics

    def _every_step(self, data: Data, chosen: Any, numbers: Any) -> list[Metrics]:
        agent, eta, count = self.learner.agent, self.eta, len(chosen[0])
        fixed, logs = (data, numbers, eta.schedule(self.learner.lr_factor)), []
        if self._comparing():
            first, chosen = mapped(lambda x: x[:1], chosen), mapped(lambda x: x[1:], chosen)
            start = eta.state._replace(params=eta.start)
            _, before = self.both_steps(fixed, (agent.state, start), first)
            (agent.state, eta.state), metrics = self.both_steps(
                fixed, (agent.state, eta.state), first
            )
            logs, count = [gain_over_start(before, metrics)], count - 1
        if count:
            (agent.state, eta.state), metrics = self.both_steps(
                fixed, (agent.state, eta.state), chosen
            )
            logs += [metrics] * count
        return logs

    def _held_out(self, unrolls: np.ndarray) -> Tensor | None:
        """For each unroll, a minibatch of rows that it does not train on."""
        if self.meta.outer_data == "same":
            return None
        chosen = []
        for rows in unrolls:
            free = np.ones(self.learner.rows, bool)
            free[rows] = False
            chosen.append(self.outer_rng.choice(np.flatnonzero(free), rows.shape[1], replace=False))
        return self.learner.tensor(np.stack(chosen))

    def _update(self, rollout: Rollout) -> Metrics:
        learner, unroll = self.learner, self.meta.unroll
        every = 1 if self.probing else self.eta.every
        data, minibatches, logs = self.prepare(rollout), learner.minibatches(), []
        whole = len(minibatches) // unroll * unroll
        used, left = minibatches[:whole], minibatches[whole:]
        unrolls = used.reshape(-1, unroll, used.shape[1])
        # All at once, since a copy to a GPU waits for the steps before it.
        inner, outer = learner.tensor(unrolls), self._held_out(unrolls)
        numbers = learner.lr.expand(unroll), learner.coef, self.value_coef
        if every == 1 and not self.probing:
            return average(
                self._every_step(data, (inner, outer), numbers) + self._plain_steps(data, left)
            )
        for first in range(0, len(unrolls), every):
            chosen = slice(first, first + every)
            rows, held_out = inner[chosen], None if outer is None else outer[chosen]
            learner.agent.state, metrics = self._meta_step(
                len(rows), learner.agent.state, data, rows, held_out, *numbers
            )
            logs.append(metrics)
        return average(logs + self._plain_steps(data, left))


class RolloutTrainer(_OnPolicyTrainer):
    """One step on each rollout, so an unroll spans rollouts.

    No graph is kept between them. The steps are taken plainly, and their data is stored. At the
    unroll's end they are taken again, with a graph, from the state that they started at.
    """

    def __init__(self, learner: OnPolicy, reward: Mixture) -> None:
        super().__init__(learner, reward)
        self.holds_out = self.meta.outer_data == "held_out"
        self.span = self.meta.unroll + self.holds_out  # held-out data is the next rollout
        rows = learner.tensor(np.arange(self.span * learner.rows).reshape(1, self.span, -1))
        self.choice = rows[:, : self.meta.unroll], rows[:, -1] if self.holds_out else None
        self.stored: list[tuple[Data, Tensor]] = []  # with each step's rate
        self.anchor = learner.agent.state

    def _update(self, rollout: Rollout) -> Metrics:
        learner, data, logs = self.learner, self.prepare(rollout), []
        if not self.stored:
            self.anchor = learner.agent.state
        self.stored.append((data, learner.lr))
        if len(self.stored) == self.span:
            parts, rates = zip(*self.stored, strict=True)
            numbers = torch.stack(rates[: self.meta.unroll]), learner.coef, self.value_coef
            state, metrics = self._meta_step(
                1, self.anchor, Data.join(parts), *self.choice, *numbers
            )
            if not self.holds_out:
                learner.agent.state, self.stored = state, []
                return metrics
            self.anchor, self.stored, logs = learner.agent.state, self.stored[-1:], [metrics]
        return average(logs + self._plain_steps(data, learner.minibatches()))

    def _meta_state(self) -> dict[str, Any]:
        return super()._meta_state() | {"unroll": self.stored and (self.anchor, self.stored)}

    def _load_meta_state(self, saved: dict[str, Any]) -> None:
        super()._load_meta_state(saved)
        self.stored = []
        if saved["unroll"]:
            device = self.learner.config.device
            anchor, stored = mapped(lambda x: x.to(device, copy=True), saved["unroll"])
            self.anchor = State._make(anchor)
            self.stored = [(_named(data, self.reward.numbers[0]), lr) for data, lr in stored]


def _named(data: Any, fixed: Tensor) -> Data:
    """A checkpoint holds named tuples as plain ones, and in format 1 it holds no weights."""
    samples, extrinsic, ((steps, values, obs, weights, *more),), decay = data
    rest: Any = values, obs, fixed if weights is None else weights, *more
    steps = {name: (Steps._make(own), memory) for name, (own, memory) in steps.items()}
    return Data(Samples._make(samples), Samples._make(extrinsic), (Inputs(steps, *rest),), decay)
