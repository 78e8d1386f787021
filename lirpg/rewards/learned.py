"""LIRPG's reward, and η: the parameters that the meta-gradient trains."""

from typing import Any

import torch
from gymnasium import Space
from torch import Tensor, nn

from lirpg.compilation import Program
from lirpg.config import Config
from lirpg.errors import UsageError
from lirpg.meta import Adam, RMSprop, State
from lirpg.meta.model import Model
from lirpg.networks.actor_critic import Critic
from lirpg.networks.layers import to_float
from lirpg.networks.reward import RewardNetwork
from lirpg.rewards.source import RewardSource


class GradientCut(UsageError):
    """The reward does not depend on η, so nothing could be learned."""


class Learned(RewardSource):
    """r_in(s, a; η). It learns only through a learner's step, so it has no `observe`."""

    def __init__(self, observation_space: Space, action_space: Space, config: Config) -> None:
        super().__init__(observation_space, action_space)
        self.network = RewardNetwork(observation_space, action_space, config, bounded=True)

    def forward(self, obs: Tensor, action: Tensor, next_obs: Tensor) -> Tensor:
        return self.network(obs, action)


class _RewardAndCritic(nn.Module):
    """On images the two share a CNN. DDPG's extrinsic critic is a Q, and lives with DDPG."""

    def __init__(self, source: Learned, config: Config) -> None:
        super().__init__()
        self.reward = source.network
        if not config.off_policy:
            spaces = source.observation_space, source.action_space
            self.extrinsic_critic = Critic(*spaces, config.network, self.reward.trunk)

    def forward(
        self, obs: Tensor, action: Tensor | None = None, rows: Tensor | None = None
    ) -> tuple[Tensor | None, Tensor | None]:
        """(r_in, V_ex). Given actions, V_ex is only for `rows`; without them there is no r_in."""
        features = self.reward.features(obs)
        if action is None:
            return None, self.extrinsic_critic(to_float(obs), features)
        reward = self.reward.from_features(features, action)
        if torch.is_grad_enabled() and not reward.requires_grad:
            raise GradientCut(
                "the output of intrinsic.network is cut off from its parameters, so it could not "
                "learn. Run `lirpg check` on this config to see where the gradient stops."
            )
        if rows is None:
            return reward, None
        return reward, self.extrinsic_critic(to_float(obs[rows]), features.index_select(0, rows))


class Eta(Model):
    """η takes one step for every `meta.reward_every` meta-gradients, along their sum."""

    def __init__(self, source: Learned, config: Config) -> None:
        settings = config.meta
        lr, norm = settings.lr, settings.max_grad_norm
        module = _RewardAndCritic(source, config).to(config.device)
        if config.off_policy:  # through two steps the gradient is far below the paper's ε
            super().__init__(module, Adam(lr, eps=1e-12, max_grad_norm=norm))
        else:
            rule = RMSprop if config.on_policy.optimizer == "rmsprop" else Adam
            super().__init__(module, rule(lr, max_grad_norm=norm))
        self.every, self.count = settings.reward_every, 0
        self.pending: Tensor | None = None
        self.step = Program(self._reward_step)

    def _reward_step(self, grad: Tensor, state: State, lr: Tensor) -> State:
        return self.optimizer.apply(grad, state, lr)

    def accumulate(self, grad: Tensor, count: int, lr_factor: float = 1.0) -> None:
        self.pending = grad if self.pending is None else self.pending + grad
        self.count += count
        if self.count >= self.every:
            lr = grad.new_full((), self.optimizer.lr * lr_factor)
            self.state = self.step(self.pending, self.state, lr)
            self.pending, self.count = None, 0

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "pending": self.pending, "count": self.count}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        pending, self.count = saved["pending"], saved["count"]
        self.pending = None if pending is None else pending.to(self.state.params, copy=True)
