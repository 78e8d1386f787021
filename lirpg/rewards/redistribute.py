"""Return decomposition: spread each payment over the steps that earned it."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg.rewards.learned import reward_network
from lirpg.rewards.term import BuiltIn, Context, Steps


def _grown(ring: np.ndarray, rows: int, like: np.ndarray) -> np.ndarray:
    grown = np.zeros((rows, *like.shape[1:]), like.dtype)
    grown.reshape(-1)[: ring.size] = ring.reshape(-1)
    return grown


class Redistribute(BuiltIn):
    """r(s, a) is regressed so that its mean over a delay window is the payment per step.

    A long window is estimated from a sample of its steps, as in RRD (Ren et al., 2022). The
    authors' network also reads s − s′, and this one does not. So a reward that depends on where a
    step led is fitted only by its mean, given s and a.

    It keeps raw observations, and normalises each batch as it is drawn. The statistics move, so
    a number stored normalised would come to mean another state.
    """

    raw_observations = in_reward_units = True
    WINDOWS, SAMPLED = 32, 64  # a batch is 32 windows, with at most 64 steps of each
    EVERY = 32  # new transitions for each gradient step
    KEPT_STEPS, KEPT_NUMBERS = 100_000, 2**26

    unit: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.network = reward_network(context, bounded=False)
        self.optimizer = torch.optim.Adam(self.network.parameters(), context.settings.lr or 1e-3)
        # The network's targets are kept near size 1, whatever the size of the task's rewards.
        self.register_buffer("unit", torch.ones(()))
        self.rng = np.random.default_rng(int(torch.randint(2**62, ())))
        envs, size = context.envs, math.prod(context.observation_space.shape or ())
        self.length = max(1, min(self.KEPT_STEPS, self.KEPT_NUMBERS // size) // envs)
        self.obs, self.action = np.zeros(0), np.zeros(0)  # rings [length, N, ...]
        self.normalize = context.normalize
        self.seen, self.owed = 0, 0
        self.opened = np.zeros(envs, np.int64)
        self.windows = np.zeros((0, 3), np.int64)  # environment, first step, one past the last
        self.rates = np.zeros(0)  # payment per step

    def _predict(self, obs: np.ndarray, action: Tensor) -> Tensor:
        seen = torch.as_tensor(self.normalize(obs)).to(self.unit)
        return self.network(seen.flatten(0, 1), action.flatten(0, 1)).view(obs.shape[:2])

    def forward(self, steps: Steps, *_: Any) -> Tensor:
        return self._predict(steps.obs.cpu().numpy(), steps.action) * self.unit

    def observe(self, steps: Steps) -> None:
        self._remember(steps)
        updates, self.owed = divmod(self.owed + steps.reward.numel(), self.EVERY)
        if updates and len(self.rates):
            self.unit.fill_(math.sqrt(np.square(self.rates).mean()) or float(self.unit))
            for _ in range(updates):
                self.optimizer.zero_grad()
                self._loss().backward()
                self.optimizer.step()

    def _remember(self, steps: Steps) -> None:
        assert steps.window_end is not None
        obs, action = steps.obs.cpu().numpy(), steps.action.cpu().numpy()
        if len(self.obs) < min(self.seen + len(obs), self.length):
            rows = min(2 * (self.seen + len(obs)), self.length)  # so early checkpoints are small
            self.obs, self.action = _grown(self.obs, rows, obs), _grown(self.action, rows, action)
        slots = (self.seen + np.arange(len(obs)))[-self.length :] % self.length
        self.obs[slots], self.action[slots] = obs[-self.length :], action[-self.length :]
        closed, rates, paid = [], [], steps.reward.cpu().numpy()
        for t, env in np.argwhere(steps.window_end.cpu().numpy()).tolist():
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
        self.opened[envs] = self.seen  # their open windows will never be paid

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

        reward = self._predict(self.obs[rows], tensor(self.action[rows]))
        real = tensor(place < size)
        mean = (reward * real).sum(1) / real.sum(1)
        return (mean - tensor(self.rates[chosen]).to(mean) / self.unit).square().mean()

    def get_state(self) -> dict[str, Any]:
        return {
            "optimizer": self.optimizer.state_dict(),
            "rng": self.rng,
            "steps": (self.obs, self.action, self.seen, self.owed),
            "windows": (self.opened, self.windows, self.rates),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        self.rng = state["rng"]
        self.obs, self.action, self.seen, self.owed = state["steps"]
        self.opened, self.windows, self.rates = state["windows"]
