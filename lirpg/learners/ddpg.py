"""DDPG (Lillicrap et al., 2015), and TD3 (Fujimoto et al., 2018)."""

import numpy as np
from torch import nn

from lirpg.config import Config
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.learners.deterministic import Deterministic
from lirpg.learners.off_policy import OffPolicy
from lirpg.members import Members
from lirpg.meta.model import Network
from lirpg.networks.deterministic import Actor, Critics


class DDPG(OffPolicy):
    STATE = *OffPolicy.STATE, "drift"
    critics = 1

    def __init__(self, members: Members, spaces: Spaces) -> None:
        super().__init__(members, spaces)
        # Of Ornstein-Uhlenbeck noise.
        self.drift = np.zeros((members.count, self.config.env.num_envs, self.width))
        self.kept = 1 - members.numbers(lambda own: own.ddpg.ou_theta)[:, None, None]

    def _actor(self, config: Config) -> nn.Module:
        own, squash = config.network.policy, self.settings.action_bounds == "tanh"
        return Actor(self.spaces.obs, self.spaces.action, self.settings.hidden, own, squash)

    def _critic(self, config: Config) -> nn.Module:
        own, hidden = config.network.critic, self.settings.hidden
        return Critics(self.spaces.obs, self.spaces.action, hidden, own, self.critics)

    def _rule(self, actor: Network, critic: Network) -> Deterministic:
        invert, huber = self.settings.action_bounds == "invert", self.settings.loss == "huber"
        return Deterministic(actor, critic, self.delay, invert, huber)

    def noise(self, member: int, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self.members.configs[member].ddpg.noise_scale * rng.standard_normal(shape)

    def action_noise(self, shape: tuple[int, ...]) -> np.ndarray:
        shock = super().action_noise(shape)
        if self.settings.noise == "gaussian":
            return shock
        self.drift = self.kept * self.drift + shock
        return self.drift

    def advance(self, rollout: Rollout) -> None:
        super().advance(rollout)
        self.drift[rollout.done[:, -1]] = 0

    def cut(self, member: int, envs: list[int]) -> None:
        super().cut(member, envs)
        self.drift[member, envs] = 0


class TD3(DDPG):
    def __init__(self, members: Members, spaces: Spaces) -> None:
        self.critics = 2 if members.config.td3.twin_critics else 1
        self.delay = members.config.td3.policy_delay
        super().__init__(members, spaces)

    def _update_noise(self, member: int, rng: np.random.Generator, rows: int) -> np.ndarray:
        own = self.members.configs[member].td3
        noise = own.target_noise * rng.standard_normal((rows, self.width))
        return noise.clip(-own.target_noise_clip, own.target_noise_clip)
