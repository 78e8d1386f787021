"""A reward learned across lifetimes (Zheng et al., 2020), as two pure functions.

`live` takes each agent's steps on one rollout. `meta_update` takes those of K rollouts again, with
a graph, and scores the rollout that followed each:

    θₖ₊₁ = θₖ − α ∇θ L(θₖ, r_η(rollout k, and the life before it))
    L_ex = −mean over k = 1 … K of [log π(a | s; θₖ) · A_life + c · entropy]

A_life is the advantage in the extrinsic return over the rest of the life. It is a constant, and
has a recurrent critic of its own. Tensors are [T, N, ...]: time by life.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from lirpg.learners.base import Metrics
from lirpg.learners.lives import Experience, Lives, Rates
from lirpg.lifetimes.eta import LifeEta, Memories
from lirpg.meta import State
from lirpg.meta.functional import tracked
from lirpg.meta.optimizers import as_constant
from lirpg.metagrad.method import meta_loss
from lirpg.returns import gae
from lirpg.rewards.term import Steps
from lirpg.trees import joined, mapped


class Minds(NamedTuple):
    """All that a life has learned or remembers, with a leading axis of lives."""

    agent: State
    memories: Memories  # of the reward's terms
    critic: Tensor | None  # the lifetime critic's memory


class Lived(NamedTuple):
    steps: Steps
    left: Tensor  # episodes to go, before each step; at 0 the life's steps count for nothing
    rows: Tensor  # of each of an agent's steps on it

    def paid(self, reward: Tensor) -> tuple[Experience, Tensor]:
        return Experience(*self.steps[:6])._replace(reward=reward), self.rows


class Outer(NamedTuple):
    gamma: Tensor
    gae_lambda: Tensor
    entropy: Tensor
    value: Tensor


class _Unroll(NamedTuple):
    """The `Rule` for `meta_loss`. Its state is every θ so far."""

    agents: Lives
    rates: Rates
    outer: Outer

    def update(self, states: list[State], batch: Any) -> tuple[list[State], Metrics]:
        steps, rows = batch
        return [*states, self.agents.update(states[-1], steps, rows, self.rates)], {}

    def outer_loss(self, states: list[State], outer_batch: Any) -> Tensor:
        (later, advantage), judged = outer_batch, torch.vmap(self.agents.judged, (0, 1, 1, 1))
        found = [
            judged(state.params, lived.steps.obs, lived.steps.action, lived.left > 0)
            for state, lived in zip(states[1:], later, strict=True)
        ]
        log_prob, entropy = (torch.cat(parts, -1) for parts in zip(*found, strict=True))
        return -(log_prob.T * advantage).mean() - self.outer.entropy * entropy.mean()


class Method:
    def __init__(self, agents: Lives, eta: LifeEta) -> None:
        self.config, self.agents, self.eta = agents.config, agents, eta

    def live(self, eta: Any, minds: Minds, lived: Lived, rates: Rates) -> tuple[Minds, Tensor]:
        """The lives after they have learned from a rollout, and its reward."""
        with torch.no_grad():
            reward, memories = self.eta.reward(eta, lived.steps, minds.memories)
        agent = self.agents.update(tracked(minds.agent), *lived.paid(reward), rates)
        return Minds(agent.detach(), memories, minds.critic), reward

    def meta_update(
        self, eta: Any, before: Minds, rollouts: tuple[Lived, ...], rates: Rates, outer: Outer
    ) -> tuple[Tensor, Tensor, Metrics]:
        """The critic's memory after K + 1 rollouts, and the gradient of L_ex and of its loss."""
        eta, length = (eta[0].detach().requires_grad_(), eta[1]), len(rollouts[0].left)
        steps, left = joined([lived[:2] for lived in rollouts])
        alive = left > 0
        value, memory = self.eta.value(eta, steps, before.critic)
        advantage = alive[1:] * self._advantage(as_constant.get()(value), steps, left, outer)
        target = as_constant.get()(value[:-1] + advantage)
        value_loss = (alive[1:] * (value[:-1] - target)).square().mean() / 2
        reward, _ = self.eta.reward(eta, mapped(lambda x: x[:-length], steps), before.memories)
        batches = list(map(Lived.paid, rollouts, reward.split(length)))
        rule, scored = _Unroll(self.agents, rates, outer), (rollouts[1:], advantage[length - 1 :])
        loss, _, _ = meta_loss(rule, [tracked(before.agent)], batches, scored)
        (gradient,) = torch.autograd.grad(loss + outer.value * value_loss, eta[0])
        metrics = {"meta/loss": loss, "meta/value_loss": value_loss}
        return memory.detach(), gradient, mapped(Tensor.detach, metrics)

    def _advantage(self, value: Tensor, steps: Steps, left: Tensor, outer: Outer) -> Tensor:
        """Of every step but the first. `value[t]` has seen step t, and is about those after it."""
        ends = (
            steps.done if self.config.lifetime.objective == "episode" else steps.done & (left <= 1)
        )
        discount = outer.gamma * ~ends[1:]
        return gae(steps.reward[1:], value[:-1], value[1:], discount, outer.gae_lambda * discount)
