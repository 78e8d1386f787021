"""DDPG (Lillicrap et al., 2015), and TD3 (Fujimoto et al., 2018)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lirpg.compilation import Program
from lirpg.config import Config
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.learners.deterministic import Deterministic
from lirpg.learners.off_policy import OffPolicy
from lirpg.networks.deterministic import Actor, Critics


class DDPG(OffPolicy):
    critics, policy_delay = 1, 1

    def __init__(self, config: Config, spaces: Spaces) -> None:
        super().__init__(config, spaces)
        self.policy = Program(self._policy, takes_arrays=True)
        self.drift = np.zeros((config.env.num_envs, self.width))  # Ornstein-Uhlenbeck's

    def _actor(self) -> nn.Module:
        own, squash = self.config.network.policy, self.settings.action_bounds == "tanh"
        return Actor(self.spaces.obs, self.spaces.action, self.settings.hidden, own, squash)

    def _critic(self) -> nn.Module:
        own, hidden = self.config.network.critic, self.settings.hidden
        return Critics(self.spaces.obs, self.spaces.action, hidden, own, self.critics)

    def _rule(self) -> Deterministic:
        invert, huber = self.settings.action_bounds == "invert", self.settings.loss == "huber"
        return Deterministic(self.actor, self.critic, self.policy_delay, invert, huber)

    def _policy(self, params: Tensor, obs: Tensor) -> tuple[Tensor]:
        with torch.no_grad():
            return (self.actor(params, obs),)

    def act(self, obs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        action = self._ask(self.policy, self.actor.state.params, self.normalizer(obs)).clip(-1, 1)
        if rng is None:
            return action
        return (action + self.settings.noise_scale * rng.standard_normal(action.shape)).clip(-1, 1)

    def _explore(self, obs: np.ndarray) -> np.ndarray:
        if self.settings.noise == "gaussian":
            return super()._explore(obs)
        shock = self.settings.noise_scale * self.action_rng.standard_normal(self.drift.shape)
        self.drift = (1 - self.settings.ou_theta) * self.drift + shock
        return (self.act(obs, None) + self.drift).clip(-1, 1)

    def advance(self, rollout: Rollout) -> None:
        super().advance(rollout)
        self.drift[rollout.done[-1]] = 0

    def cut(self, envs: list[int]) -> None:
        super().cut(envs)
        self.drift[envs] = 0

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"drift": self.drift}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.drift = saved["drift"].copy()


class TD3(DDPG):
    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.critics = 2 if config.td3.twin_critics else 1
        self.policy_delay = config.td3.policy_delay
        super().__init__(config, spaces)

    def _noise(self, rows: int) -> np.ndarray:
        scale, limit = self.config.td3.target_noise, self.config.td3.target_noise_clip
        return (scale * self.batch_rng.standard_normal((rows, self.width))).clip(-limit, limit)
