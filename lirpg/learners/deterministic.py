"""DDPG (Lillicrap et al., 2015), with the options of TD3 (Fujimoto et al., 2018)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import grad

from lirpg.config import Config
from lirpg.learners.base import Metrics, average
from lirpg.meta import State
from lirpg.meta.functional import tracked
from lirpg.meta.model import Model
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
    reward: Tensor  # Σ γⁱ r[t + i]
    discount: Tensor  # γⁿ, or 0 after a termination
    noise: Tensor | None  # TD3's, for the target action

    def __call__(self, steps: int | slice) -> "Transitions":
        return Transitions._make(None if column is None else column[steps] for column in self)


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


def _alias(state: State) -> State:
    """In an unroll the targets depend on θ too. A gradient for the alias leaves them out."""
    return State(state.params.view_as(state.params), state.moments)


class Deterministic:
    def __init__(self, config: Config, actor: Model, critic: Model) -> None:
        self.actor, self.critic = actor, critic
        self.invert, self.huber = config.ddpg.action_bounds == "invert", config.ddpg.loss == "huber"
        self.delay = config.td3.policy_delay if config.algo == "td3" else 1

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
        gradient, q = self.policy_gradient(start(actor).params, critic.params, batch.obs, unrolled)
        actor = self.actor.optimizer.apply(gradient, actor, rates.actor)
        target_actor = target_actor + rates.tau * (actor.params - target_actor)
        target_critic = target_critic + rates.tau * (critic.params - target_critic)
        return Networks(actor, critic, target_actor, target_critic), average(logs) | {"critic/q": q}
