"""Return decomposition: spread each payment over the steps that earned it."""

import math
from collections.abc import Callable

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from lirpg.config import Config
from lirpg.networks.reward import RewardNetwork
from lirpg.rewards.source import RewardSource, Steps


def _grown(ring: np.ndarray, rows: int, like: np.ndarray) -> np.ndarray:
    grown = np.zeros((rows, *like.shape[1:]), like.dtype)
    grown.reshape(-1)[: ring.size] = ring.reshape(-1)
    return grown


class Redistribute(RewardSource):
    """r(s, a) is regressed so that its mean over a delay window is the payment per step.

    A long window is estimated from a sample of its steps, as in RRD (Ren et al., 2022).

    `observe` takes raw observations, and `normalize` is applied to each batch as it is drawn.
    The statistics move, so a number stored normalised would come to mean another state.
    """

    WINDOWS, SAMPLED = 32, 64  # a batch is 32 windows, with at most 64 steps of each
    EVERY = 32  # new transitions for each gradient step
    KEPT_STEPS, KEPT_NUMBERS = 100_000, 2**26

    unit: Tensor
    scale: Tensor

    def __init__(self, observation_space: Space, action_space: Space, config: Config) -> None:
        super().__init__(observation_space, action_space)
        self.network = RewardNetwork(observation_space, action_space, config, bounded=False)
        self.optimizer = torch.optim.Adam(self.network.parameters(), config.intrinsic.lr)
        # The network's targets are kept near size 1, whatever the size of the task's rewards.
        self.register_buffer("unit", torch.ones(()))
        self.register_buffer("scale", torch.ones(()))
        self.rng = np.random.default_rng(int(torch.randint(2**62, ())))
        envs, size = config.env.num_envs, math.prod(observation_space.shape or ())
        self.length = max(1, min(self.KEPT_STEPS, self.KEPT_NUMBERS // size) // envs)
        self.obs, self.action = np.zeros(0), np.zeros(0)  # rings [length, N, ...]
        self.normalize: Callable[[np.ndarray], np.ndarray] = np.asarray
        self.keeps_raw = True  # a checkpoint that lacks this holds normalised observations
        self.seen, self.owed = 0, 0
        self.opened = np.zeros(envs, np.int64)
        self.windows = np.zeros((0, 3), np.int64)  # environment, first step, one past the last
        self.rates = np.zeros(0)  # payment per step

    def forward(self, obs: Tensor, action: Tensor, next_obs: Tensor) -> Tensor:
        return self.network(obs, action) * self.unit * self.scale

    def observe(self, steps: Steps) -> None:
        self._remember(steps)
        self.scale.fill_(steps.scale)
        updates, self.owed = divmod(self.owed + steps.paid.numel(), self.EVERY)
        if updates and len(self.rates):
            self.unit.fill_(math.sqrt(np.square(self.rates).mean()) or float(self.unit))
            for _ in range(updates):
                self.optimizer.zero_grad()
                self._loss().backward()
                self.optimizer.step()

    def _remember(self, steps: Steps) -> None:
        obs, action = steps.obs.cpu().numpy(), steps.action.cpu().numpy()
        if len(self.obs) < min(self.seen + len(obs), self.length):
            rows = min(2 * (self.seen + len(obs)), self.length)  # so early checkpoints are small
            self.obs, self.action = _grown(self.obs, rows, obs), _grown(self.action, rows, action)
        slots = (self.seen + np.arange(len(obs)))[-self.length :] % self.length
        self.obs[slots], self.action[slots] = obs[-self.length :], action[-self.length :]
        closed, rates, paid = [], [], steps.paid.cpu().numpy()
        for t, env in np.argwhere(steps.pays.cpu().numpy()).tolist():
            end = self.seen + t + 1
            closed.append((env, self.opened[env], end))
            rates.append(paid[t, env] / (end - self.opened[env]))
            self.opened[env] = end
        self.seen += len(obs)
        # Windows are in the order of their ends, so the forgotten ones are at the front.
        gone = np.searchsorted(self.windows[:, 2], self.seen - self.length, side="right")
        self.windows, self.rates = self.windows[gone:], self.rates[gone:]
        if closed:
            self.windows = np.concatenate([self.windows, closed])
            self.rates = np.concatenate([self.rates, rates])

    def cut(self, envs: list[int]) -> None:
        """Drop the open windows of these environments, which will never be paid."""
        self.opened[envs] = self.seen

    def _loss(self) -> Tensor:
        chosen = self.rng.integers(len(self.rates), size=self.WINDOWS)
        env, first, end = self.windows[chosen].T
        first = np.clip(first, self.seen - self.length, end - 1)
        size = (end - first)[:, None]
        place = np.arange(min(self.SAMPLED, size.max()))[None]
        # One step from each of SAMPLED equal stretches of a long window, and all of a short one.
        spread = (place + self.rng.random((self.WINDOWS, 1))) * size / self.SAMPLED
        offset = np.where(size > self.SAMPLED, spread.astype(np.int64), place % size)
        rows = (first[:, None] + offset) % self.length, env[:, None]

        def tensor(array: np.ndarray) -> Tensor:
            return torch.as_tensor(array, device=self.unit.device)

        obs, action = tensor(self.normalize(self.obs[rows])), tensor(self.action[rows])
        reward = self.network(obs.flatten(0, 1), action.flatten(0, 1)).view(offset.shape)
        real = tensor(place < size)
        mean = (reward * real).sum(1) / real.sum(1)
        return (mean - tensor(self.rates[chosen]).to(mean) / self.unit).square().mean()
