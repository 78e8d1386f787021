"""LIRPG for DDPG and TD3."""

from typing import NamedTuple

from torch import Tensor
from torch.autograd import grad

from lirpg.learners.base import Metrics, average
from lirpg.learners.deterministic import Deterministic, Networks, Rates, Transitions
from lirpg.meta import State
from lirpg.meta.functional import tracked
from lirpg.meta.model import Model


class Chain(NamedTuple):
    """What LIRPG adds: each of the n steps, for r_in, and the extrinsic critic's own sums."""

    obs: Tensor  # [S·B·n, ...]
    action: Tensor
    weight: Tensor  # [S, B, n]: w_in · γⁱ, and 0 past an episode's end
    reward: Tensor  # [S, B]
    discount: Tensor


class MetaDeterministic:
    """`judge` pairs the same actor with the extrinsic critic."""

    def __init__(self, learner: Deterministic, judge: Deterministic, eta: Model) -> None:
        self.learner, self.judge, self.eta = learner, judge, eta

    def meta_cycles(
        self,
        nets: Networks,
        extrinsic: tuple[State, Tensor],  # the extrinsic critic and its target
        eta: Tensor,
        batches: Transitions,
        chain: Chain,
        held_out: Tensor | None,
        rates: Rates,
    ) -> tuple[Networks, tuple[State, Tensor], Tensor, Metrics]:
        """K cycles on the mixed reward, then ∇η of L_ex = −mean Q_ex(s, μ(s; θ′)).

        The reward reaches the actor only through the critic, so both steps are in the graph.
        """
        learner, judge = self.learner, self.judge
        eta = eta.detach().requires_grad_()
        reward, _ = self.eta(eta, chain.obs, chain.action)
        bonus = (chain.weight * reward.view_as(chain.weight)).sum(-1)
        mixed, logs = batches._replace(reward=batches.reward + bonus), []
        updated = nets._replace(actor=tracked(nets.actor), critic=tracked(nets.critic))
        for first in range(0, len(bonus), learner.delay):
            steps = mixed(slice(first, first + learner.delay))
            updated, metrics = learner.cycle(updated, steps, rates, unrolled=True)
            logs.append(metrics)
        obs = batches.obs.flatten(0, 1) if held_out is None else held_out

        def outer_loss(actor: Tensor) -> Tensor:
            action = learner.actor(actor, obs).clamp(-1, 1)
            return -judge.critic(extrinsic[0].params, obs, action, first_only=True).mean()

        loss = outer_loss(updated.actor.params)
        (gradient,) = grad(loss, eta)

        gain = outer_loss(nets.actor.params) - loss.detach()
        paid = batches._replace(reward=chain.reward, discount=chain.discount)
        extrinsic, critic_loss = self._fit_extrinsic(*extrinsic, nets.target_actor, paid, rates)
        metrics = average(logs) | {
            "meta/loss": loss.detach(),
            "meta/gain": gain,
            "meta/grad_norm": gradient.norm(),
            "loss/extrinsic_value": critic_loss,
        }
        return Networks._make(part.detach() for part in updated), extrinsic, gradient, metrics

    def _fit_extrinsic(
        self, critic: State, target_critic: Tensor, actor: Tensor, paid: Transitions, rates: Rates
    ) -> tuple[tuple[State, Tensor], Tensor]:
        for i in range(len(paid.obs)):
            params, target = (
                tracked(critic).params,
                self.judge.target(actor, target_critic, paid(i)),
            )
            loss = self.judge.critic_loss(params, paid(i), target)
            critic = self.judge.critic.optimizer.apply(grad(loss, params)[0], critic, rates.critic)
            if (i + 1) % self.judge.delay == 0:
                target_critic = target_critic + rates.tau * (critic.params - target_critic)
        return (critic, target_critic), loss.detach()
