"""SAC, with a learned temperature α (Haarnoja et al., 2018, arXiv 1812.05905)."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import grad

from lirpg.config import Config
from lirpg.envs.spaces import Spaces
from lirpg.learners.base import Metrics
from lirpg.learners.deterministic import Deterministic, Networks, OuterBatch, Transitions
from lirpg.learners.off_policy import OffPolicy
from lirpg.members import Members
from lirpg.meta.model import Network
from lirpg.networks.stochastic import SquashedActor, TwinCritics
from lirpg.returns import same_shape


class SoftRates(NamedTuple):
    actor: Tensor
    critic: Tensor
    tau: Tensor
    target_entropy: Tensor


class Soft(Deterministic):
    """Given its noise, the policy is deterministic, so the cycle is DDPG's with other losses.

    A batch's noise is [B, 2, A]: for the action at s′, and for the action at s.
    """

    pays_entropy = True

    def with_critic(self, critic: Network) -> Self:
        """That critic judges a step by the reward alone."""
        other = super().with_critic(critic)
        other.pays_entropy = False
        return other

    @torch.no_grad()
    def act(self, params: Tensor, obs: Tensor, noise: Tensor) -> tuple[Tensor]:
        return (self.actor(params, obs, noise)[0],)

    def target(self, actor: Tensor, critic: Tensor, batch: Transitions) -> Tensor:
        """y = r + γ (min_j Q′_j(s′, a′) − α log π(a′ | s′))."""
        assert batch.noise is not None
        action, log_prob, log_alpha = self.actor(actor, batch.next_obs, batch.noise[:, 0])
        value = self.critic(critic, batch.next_obs, action).amin(0)
        if self.pays_entropy:
            value = value - log_alpha.exp() * log_prob
        same_shape(batch.reward, batch.discount, value)
        return batch.reward + batch.discount * value

    def actor_gradient(
        self, actor: Tensor, critic: Tensor, batch: Transitions, rates: Any, create_graph: bool
    ) -> tuple[Tensor, Metrics]:
        """Of mean(α log π − min_j Q_j) for the policy, and of log α · (H − H_target) for α.

        Each loss takes the other's variable as given. A `detach` would say so too, but would also
        hide that variable from the meta-gradient.
        """
        assert batch.noise is not None
        action, log_prob, log_alpha = self.actor(actor, batch.obs, batch.noise[:, 1])
        q = self.critic(critic, batch.obs, action).amin(0).mean()
        alpha, entropy = log_alpha.exp(), -log_prob.mean()
        slopes = -torch.ones_like(q), -alpha, entropy - rates.target_entropy
        (gradient,) = grad((q, entropy, log_alpha), actor, slopes, create_graph=create_graph)
        metrics = {"critic/q": q, "policy/entropy": entropy, "policy/temperature": alpha}
        return gradient, {name: value.detach() for name, value in metrics.items()}

    def next_target_actor(self, target: Tensor, actor: Tensor, tau: Tensor) -> Tensor:
        """The policy itself draws the action at s′."""
        return actor.clone()

    def outer_loss(self, nets: Networks, outer: OuterBatch) -> Tensor:
        """−mean Q(s, tanh μ(s; θ)), for the action that an evaluation would take."""
        return -outer.q(outer.obs, self.actor(nets.actor.params, outer.obs)[0]).mean()


class SAC(OffPolicy):
    def __init__(self, members: Members, spaces: Spaces) -> None:
        super().__init__(members, spaces)
        given = self.config.sac.target_entropy
        entropy = members.setting(lambda _: -self.width if given is None else given)
        self.rates = SoftRates._make((*self.rates, entropy))

    def _actor(self, config: Config) -> nn.Module:
        own, alpha = config.network.policy, self.settings.initial_temperature
        return SquashedActor(self.spaces.obs, self.spaces.action, self.settings.hidden, own, alpha)

    def _critic(self, config: Config) -> nn.Module:
        own = config.network.critic
        return TwinCritics(self.spaces.obs, self.spaces.action, self.settings.hidden, own)

    def _rule(self, actor: Network, critic: Network) -> Soft:
        return Soft(actor, critic, self.delay, invert=False, huber=False)

    def noise(self, member: int, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    def _update_noise(self, member: int, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.standard_normal((rows, 2, self.width), np.float32)
