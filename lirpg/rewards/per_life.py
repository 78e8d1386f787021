"""The baselines for lifetimes. What they learn is in their memory, so it ends with the life."""

import math

import torch
from torch import Tensor

from lirpg.config.lifetimes import FIT_RATE
from lirpg.networks.history import action_features
from lirpg.networks.layers import width
from lirpg.rewards.recurrent import Remembering
from lirpg.rewards.term import Context, Steps


def _flat(obs: Tensor) -> Tensor:
    return obs.reshape(*obs.shape[:2], -1)


def _fit(weights: Tensor, features: Tensor, error: Tensor) -> Tensor:
    """Remove `error` from a linear prediction by the least change (normalised LMS)."""
    return weights + error * features / (features.square().sum(-1, keepdim=True) + 1e-8)


class LifeCount(Remembering):
    """r = 1 / √n(φ(s′)), where n counts this life's visits up to this one, and φ is SimHash."""

    SLOTS = 1021  # a prime

    planes: Tensor
    offsets: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        bits, size = context.settings.hash_bits, math.prod(context.observation_space.shape or ())
        self.register_buffer("planes", torch.randn(size, bits))
        self.register_buffer("offsets", torch.randn(bits) / math.sqrt(size))
        self.size = min(2**bits, self.SLOTS)

    def recall(self, steps: Steps, memory: Tensor) -> tuple[Tensor, Tensor]:
        signs = _flat(steps.next_obs) @ self.planes + self.offsets > 0
        powers = 2 ** torch.arange(len(self.offsets), device=signs.device)
        slots = ((signs * powers).sum(-1) % self.size).T
        lately = (slots[:, :, None] == slots[:, None]).tril().sum(-1)
        value = (memory.gather(1, slots) + lately).rsqrt().T
        return value, memory.scatter_add(1, slots, torch.ones_like(value.T))


class LifeRND(Remembering):
    """r = ‖f̂(s′) − f(s′)‖², where f is fixed, and a linear f̂ takes a step at each visit."""

    FEATURES = 8

    target: Tensor

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        size = math.prod(context.observation_space.shape or ())
        self.register_buffer("target", torch.randn(size, self.FEATURES))
        self.size, self.rate = size * self.FEATURES, context.settings.lr or FIT_RATE

    def recall(self, steps: Steps, memory: Tensor) -> tuple[Tensor, Tensor]:
        weights, values = memory.unflatten(1, (self.FEATURES, -1)), []
        for obs in _flat(steps.next_obs)[:, :, None].unbind():
            error = (obs @ self.target).tanh().mT - (weights * obs).sum(-1, keepdim=True)
            weights = _fit(weights, obs, self.rate * error)
            values.append(error.square().mean((1, 2)))
        return torch.stack(values), weights.flatten(1)


class LifeRedistribute(Remembering):
    """r(s, a) is linear in s for each action. Its sum over each episode is fitted to the return.

    The memory is the weights, the episode's sum of features, and its return so far.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.features = math.prod(context.observation_space.shape or ())
        self.features *= width(context.action_space)
        self.size, self.rate = 2 * self.features + 1, context.settings.lr or FIT_RATE

    def recall(self, steps: Steps, memory: Tensor) -> tuple[Tensor, Tensor]:
        assert self.action_space is not None
        weights, visited, total = memory.split([self.features, self.features, 1], -1)
        actions, values = action_features(steps.action, self.action_space, steps.reward), []
        rows = _flat(steps.obs), actions, steps.reward[..., None], steps.done[..., None]
        for obs, action, reward, done in zip(*rows, strict=True):
            features = (action[:, :, None] * obs[:, None]).flatten(1)
            visited, total = visited + features, total + reward
            error = total - (weights * visited).sum(-1, keepdim=True)
            weights = _fit(weights, visited, self.rate * done * error)
            values.append((weights * features).sum(-1))
            visited, total = visited * ~done, total * ~done
        return torch.stack(values), torch.cat([weights, visited, total], -1)
