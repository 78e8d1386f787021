"""A reward learned across lifetimes (Zheng et al., 2020), as two pure functions.

`live` plays one rollout of every life, and takes each agent's step on it. `meta_update` takes
K of those steps again, with a graph, and scores the rollout that followed each:

    θₖ₊₁ = θₖ − α ∇θ L(θₖ, r_η(rollout k, and the life before it))
    L_ex = −mean over k = 1 … K of [log π(a | s; θₖ) · A_life + c · entropy]

A_life is the advantage in the extrinsic return over the rest of the life. It is a constant, and
has a recurrent critic of its own. Tensors are [T, P, ...]: time by life.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from lirpg.compilation.trees import leaves, mapped, rebuild
from lirpg.config import Config
from lirpg.learners.base import Metrics
from lirpg.lifetimes.agents import Agents, Rates
from lirpg.lifetimes.eta import LifeEta, Memories
from lirpg.lifetimes.worlds import World
from lirpg.meta import State
from lirpg.meta.functional import tracked
from lirpg.meta.optimizers import as_constant
from lirpg.metagrad.method import meta_loss
from lirpg.returns import gae
from lirpg.rewards.term import Steps


class Lives(NamedTuple):
    """All that belongs to a life, with a leading axis of P."""

    world: Tensor
    clock: Tensor  # steps in the episode so far
    owed: Tensor  # reward that the delay holds back
    left: Tensor  # episodes to go; at 0 the life's steps count for nothing
    agent: State
    memories: Memories  # of the reward's terms
    critic: Tensor | None  # the lifetime critic's memory


class Lived(NamedTuple):
    steps: Steps
    left: Tensor  # before each step


class Outer(NamedTuple):
    gamma: Tensor
    gae_lambda: Tensor
    entropy: Tensor
    value: Tensor


def joined(parts: Any, join: Any = torch.cat) -> Any:
    columns = zip(*map(leaves, parts), strict=True)
    return rebuild(parts[0], map(join, columns))


class _Batch(NamedTuple):
    steps: slice  # of the whole window, on which the reward is computed in one pass
    data: Steps


class _Unroll:
    """The `Rule` for `meta_loss`. Its state is θ, with the outputs of each θ before it."""

    def __init__(self, agents: Agents, rates: Rates, outer: Outer) -> None:
        self.agents, self.rates, self.outer = agents, rates, outer

    def update(self, state: Any, batch: _Batch, reward: Tensor) -> tuple[Any, Metrics]:
        agent, outputs = self.agents.update(state[0], batch.data, reward, self.rates)
        return (agent, [*state[1], outputs]), {}

    def outer_loss(self, state: Any, outer_batch: Any) -> Tensor:
        (agent, earlier), (obs, action, advantage, alive) = state, outer_batch
        outputs = torch.cat([*earlier[1:], self.agents.outputs(agent.params, obs)])
        policy = self.agents.policy(torch.where(alive[..., None], outputs, 0))
        log_prob = policy.log_prob(action.flatten(0, 1))
        return -(log_prob * advantage.flatten()).mean() - self.outer.entropy * policy.entropy()


class Method:
    def __init__(self, config: Config, agents: Agents, eta: LifeEta) -> None:
        self.config, self.agents, self.eta = config, agents, eta

    def live(
        self, world: World, eta: Any, lives: Lives, noise: Tensor, rates: Rates
    ) -> tuple[Lives, Lived, Tensor]:
        """The lives after one rollout and one step, the rollout, and its reward.

        `noise` is uniform, [T, P, the agents' width + 1 + the world's noise].
        """
        (state, clock, owed, left), rows = lives[:4], []
        delay, own = self.config.env.reward_delay, self.agents.width + 1
        with torch.no_grad():
            for draw in noise.unbind():
                obs, clock = world.observe(state), clock + 1
                action = self.agents.choose(lives.agent.params, obs, draw[:, :own], rates)
                state, next_obs, paid, terminated, done, info = world.step(
                    state, action, draw[:, own:], clock, left
                )
                if delay != 1:
                    pays = done if delay == "episode" else done | (clock % delay == 0)
                    paid, owed = (owed + paid) * pays, (owed + paid) * ~pays
                rows.append(Lived(Steps(obs, action, next_obs, paid, terminated, done, info), left))
                clock, left = clock * ~done, left - done.to(left.dtype)
            lived = joined(rows, torch.stack)
            reward, memories = self.eta.reward(eta, lived.steps, lives.memories)
        agent, _ = self.agents.update(tracked(lives.agent), lived.steps, reward, rates)
        return (
            Lives(state, clock, owed, left, agent.detach(), memories, lives.critic),
            lived,
            reward,
        )

    def meta_update(
        self, eta: Any, before: Lives, rollouts: tuple[Lived, ...], rates: Rates, outer: Outer
    ) -> tuple[Tensor, Tensor, Metrics]:
        """The critic's memory after K + 1 rollouts, and the gradient of L_ex and of its loss."""
        eta, length = (eta[0].detach().requires_grad_(), eta[1]), len(rollouts[0].left)
        steps, left = joined(rollouts)
        alive = left > 0
        value, memory = self.eta.value(eta, steps, before.critic)
        advantage = alive[1:] * self._advantage(as_constant.get()(value), steps, left, outer)
        target = as_constant.get()(value[:-1] + advantage)
        value_loss = (alive[1:] * (value[:-1] - target)).square().mean() / 2
        reward, _ = self.eta.reward(eta, mapped(lambda x: x[:-length], steps), before.memories)
        batches = [
            _Batch(slice(k * length, (k + 1) * length), rollout.steps)
            for k, rollout in enumerate(rollouts[:-1])
        ]
        scored = steps.action[length:], advantage[length - 1 :], alive[length:]
        loss, _, _ = meta_loss(
            _Unroll(self.agents, rates, outer),
            lambda _, rows: reward[rows],
            eta,
            (tracked(before.agent), []),
            batches,
            (rollouts[-1].steps.obs, *scored),
        )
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
