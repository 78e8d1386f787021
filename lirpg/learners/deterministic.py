"""The maths of DDPG and TD3, as pure functions. SAC keeps the cycle, and changes the losses."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.autograd import grad

from lirpg.learners.base import Metrics, average
from lirpg.meta import State
from lirpg.meta.functional import tracked
from lirpg.meta.model import Network
from lirpg.returns import same_shape


def invert_gradients(gradient: Tensor, action: Tensor, low: Any, high: Any) -> Tensor:
    """Inverting gradients (Hausknecht and Stone, 2016), for each element of ∂Q/∂a.

    A push upward is scaled by (high − a) / (high − low), and a push downward by
    (a − low) / (high − low). So a push fades towards a bound, and turns round beyond it.
    `gradient` is the direction of ascent. The bounds are finite numbers, arrays or tensors.
    """
    same_shape(gradient, action)
    low, high = (torch.as_tensor(bound).to(action) for bound in (low, high))
    if not ((high - low).isfinite() & (high > low)).all():
        raise ValueError("inverting gradients needs finite bounds, with low below high")
    return _inverted(gradient, action, low, high)


def _inverted(gradient: Tensor, action: Tensor, low: Any, high: Any) -> Tensor:
    return gradient * torch.where(gradient > 0, high - action, action - low) / (high - low)


class Transitions(NamedTuple):
    """[S, B, ...]: a batch for each of S critic steps."""

    obs: Tensor
    action: Tensor
    next_obs: Tensor  # n steps on
    reward: Any  # Σ γⁱ r[t + i], or None until a reward is given
    discount: Tensor  # γⁿ, or 0 after a termination
    noise: Tensor | None  # for the actions that an update draws

    def __call__(self, step: int) -> "Transitions":
        return Transitions._make(None if column is None else column[step] for column in self)


class Networks(NamedTuple):
    actor: State
    critic: State
    target_actor: Tensor
    target_critic: Tensor


class Rates(NamedTuple):
    """Tensors, so that a sweep over them shares one compiled update."""

    actor: Tensor
    critic: Tensor
    tau: Tensor


class Batch(NamedTuple):
    """What one cycle trains on."""

    transitions: Transitions
    weights: Tensor  # [n, S, B]: γⁱ, and 0 past an episode's end
    rates: Rates
    reward: Any = None  # [n, S·B], once one is given

    def given(self) -> Transitions:
        """With the sums of the rewards."""
        reward = (self.weights * self.reward.view_as(self.weights)).sum(0)
        return self.transitions._replace(reward=reward)


class OuterBatch(NamedTuple):
    obs: Tensor
    q: Callable[[Tensor, Tensor], Tensor]  # the critic to judge an actor by


def _alias(state: State) -> State:
    """In an unroll the targets depend on θ too. A gradient for the alias leaves them out."""
    return State(state.params.view_as(state.params), state.moments)


class Deterministic:
    def __init__(
        self, actor: Network, critic: Network, delay: int, invert: bool, huber: bool
    ) -> None:
        self.actor, self.critic = actor, critic
        self.delay, self.invert, self.huber = delay, invert, huber

    def with_critic(self, critic: Network) -> Self:
        """The same actor, with a critic of another reward."""
        other = copy.copy(self)
        other.critic = critic
        return other

    @torch.no_grad()
    def act(self, params: Tensor, obs: Tensor, noise: Tensor) -> tuple[Tensor]:
        return ((self.actor(params, obs).clamp(-1, 1) + noise).clamp(-1, 1),)

    def target(self, actor: Tensor, critic: Tensor, batch: Transitions) -> Tensor:
        """y = r + γ min_j Q′_j(s′, μ′(s′) + noise)."""
        action = self.actor(actor, batch.next_obs)
        action = (action if batch.noise is None else action + batch.noise).clamp(-1, 1)
        value = self.critic(critic, batch.next_obs, action).amin(0)
        same_shape(batch.reward, batch.discount, value)
        return batch.reward + batch.discount * value

    def critic_loss(self, params: Tensor, batch: Transitions, target: Tensor) -> Tensor:
        """The mean of (Q(s, a) − y)², or of Huber's loss, summed over the critics."""
        q = self.critic(params, batch.obs, batch.action)
        same_shape(q[0], target)
        error = (q - target).abs()
        loss = (
            torch.where(error < 1, error**2 / 2, error - 0.5) if self.huber else (q - target) ** 2
        )
        return loss.mean(1).sum()

    def policy_gradient(
        self, actor: Tensor, critic: Tensor, obs: Tensor, create_graph: bool = False
    ) -> tuple[Tensor, Tensor]:
        """∇θ of −mean Q(s, μ(s; θ)), as −∂Q/∂a fed back through the actor. Also that mean."""
        action = self.actor(actor, obs)
        q = self.critic(critic, obs, action, first_only=True)[0]
        (ascent,) = grad(q.sum(), action, create_graph=create_graph)
        if self.invert:
            ascent = _inverted(ascent, action, -1.0, 1.0)
        (gradient,) = grad(
            action, actor, grad_outputs=-ascent / len(obs), create_graph=create_graph
        )
        return gradient, q.detach().mean()

    def actor_gradient(
        self, actor: Tensor, critic: Tensor, batch: Transitions, rates: Any, create_graph: bool
    ) -> tuple[Tensor, Metrics]:
        gradient, q = self.policy_gradient(actor, critic, batch.obs, create_graph)
        return gradient, {"critic/q": q}

    def next_target_actor(self, target: Tensor, actor: Tensor, tau: Tensor) -> Tensor:
        return target + tau * (actor - target)

    def cycle(
        self, nets: Networks, batches: Transitions, rates: Rates, unrolled: bool = False
    ) -> tuple[Networks, Metrics]:
        """`policy_delay` steps of the critic, one of the actor, and one of the targets."""
        actor, critic, target_actor, target_critic = nets
        start, logs = _alias if unrolled else tracked, []
        for i in range(self.delay):
            batch, critic = batches(i), start(critic)
            target = self.target(target_actor, target_critic, batch)
            loss = self.critic_loss(critic.params, batch, target)
            if unrolled:
                critic = self.critic.optimizer.step(loss, critic, rates.critic)
            else:
                (gradient,) = grad(loss, critic.params)
                critic = self.critic.optimizer.apply(gradient, critic.detach(), rates.critic)
            logs.append({"loss/critic": loss.detach()})
        gradient, own = self.actor_gradient(
            start(actor).params, critic.params, batch, rates, unrolled
        )
        actor = self.actor.optimizer.apply(gradient, actor, rates.actor)
        target_actor = self.next_target_actor(target_actor, actor.params, rates.tau)
        target_critic = target_critic + rates.tau * (critic.params - target_critic)
        return Networks(actor, critic, target_actor, target_critic), average(logs) | own

    def step(self, nets: Networks, batch: Batch) -> tuple[Networks, Metrics]:
        """One cycle, with no graph kept."""
        return self.cycle(nets, batch.given(), batch.rates)

    def update(self, nets: Networks, batch: Batch) -> tuple[Networks, Metrics]:
        """The same cycle, differentiable in the reward, which reaches the actor by the critic."""
        return self.cycle(nets, batch.given(), batch.rates, unrolled=True)

    def outer_loss(self, nets: Networks, outer: OuterBatch) -> Tensor:
        """−mean Q(s, μ(s; θ))."""
        return -outer.q(outer.obs, self.actor(nets.actor.params, outer.obs).clamp(-1, 1)).mean()

    def evaluate(self, nets: Networks, batch: Batch) -> tuple[Networks, Tensor]:
        """A cycle of the critic and its target alone. Also its last loss."""
        critic, batches, rates = nets.critic, batch.given(), batch.rates
        for i in range(self.delay):
            params = tracked(critic).params
            target = self.target(nets.target_actor, nets.target_critic, batches(i))
            loss = self.critic_loss(params, batches(i), target)
            critic = self.critic.optimizer.apply(grad(loss, params)[0], critic, rates.critic)
        slow = nets.target_critic + rates.tau * (critic.params - nets.target_critic)
        return nets._replace(critic=critic, target_critic=slow), loss.detach()
