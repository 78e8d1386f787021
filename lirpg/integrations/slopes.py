"""The meta-gradient in a trainer whose own step we cannot differentiate.

    θ′    = θ + α g(w),  where g(w) = ∇θ mean(Â(w) · log π)
    ∂J/∂w = α g_ex · ∂g/∂w + O(α²)

Â is the trainer's advantage, standardised, and g_ex is the objective's policy gradient.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.errors import UsageError
from lirpg.returns import running_sums

_MINIBATCHES, _ROWS = 4, 256  # the most that a round's meta-gradient is measured on
_MEMORY = 1 - 1 / (2 * _MINIBATCHES)  # of its averages: two rounds, as in a run


class Scored(NamedTuple):
    """What the trainer made of one rollout, as [T, N, ...]."""

    advantages: np.ndarray
    values: np.ndarray
    inputs: list[Any]  # of `log_prob`, on the trainer's device


def ahead(values: np.ndarray, decay: np.ndarray) -> np.ndarray:
    """G[t] = values[t] + decay[t] · G[t + 1], for values [T, N, K] and decay [T, N]."""
    before, by_term = np.roll(decay[::-1], -1, 0)[None], values[::-1].transpose(2, 0, 1)
    return running_sums(by_term, before, 0 * by_term[:, 0]).transpose(1, 2, 0)[::-1]


def advantage_changes(
    terms: np.ndarray, decay: np.ndarray, weights: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """∂A/∂w [T, N, K], with the critic held still, and the deviation of the return too.

    So only the weights' proportions count: a critic soon follows a change in their common scale.
    `covariance` is that of the terms' discounted returns.
    """
    sums, variance = ahead(terms, decay), weights @ covariance @ weights
    growth = covariance @ weights / variance if variance > 0 else 0 * weights
    return sums - (sums @ weights)[..., None] * growth


def beyond_expected(returns: np.ndarray, values: np.ndarray, horizon: np.ndarray) -> np.ndarray:
    """The objective's advantages: its returns, less a baseline that no action bears on.

    The objective has no critic here. The baseline is fitted to the trainer's values, and to how
    much of a return the rollout still has room for.
    """
    powers = np.vander((values - values.mean()) / (values.std() or 1), 3)
    known = np.concatenate([powers, powers * horizon[:, None]], 1)
    return returns - known @ np.linalg.lstsq(known, returns)[0]


def meta_gradient(
    log_prob: Tensor,
    parameters: Sequence[Tensor],
    advantage: np.ndarray,
    changes: np.ndarray,
    objective: np.ndarray,
) -> np.ndarray:
    """g_ex · ∂g/∂w [K] on one minibatch, in two backward passes however many terms there are."""
    judged = torch.from_numpy(_standardized(objective)[0]).to(log_prob).requires_grad_()
    found = torch.autograd.grad(log_prob, parameters, judged, create_graph=True, allow_unused=True)
    if not (grads := [grad for grad in found if grad is not None]):
        raise UsageError("log_prob depends on none of the parameters. Pass those of the policy.")
    # The slope of ½|g_ex|² in a row's advantage is g_ex · ∇θ log π of that row.
    (slope,) = torch.autograd.grad(grads, judged, [grad.detach() for grad in grads])
    worth, (trained, deviation) = slope.cpu().double().numpy(), _standardized(advantage)
    # Standardising undoes any change in the advantages' mean, and any in their scale.
    worth = worth - worth.mean() - trained * (worth * trained).mean()
    return worth @ changes / (deviation * len(advantage) ** 2)


def _standardized(values: np.ndarray) -> tuple[np.ndarray, float]:
    centred = values - values.mean()
    deviation = (centred @ centred / len(values)) ** 0.5 or 1.0
    return centred / deviation, deviation


class Slopes:
    """The running means of 1, of the meta-gradient and of its square. `decay` is γλ."""

    def __init__(self, terms: int, decay: float) -> None:
        self.moments, self.decay = np.zeros((3, terms)), decay
        self.rng = seeding.generator(0, "outer")

    @property
    def steady(self) -> np.ndarray:
        """[K]: the mean of ∂J/∂w over its root mean square, which is from −1 to 1."""
        count, mean, square = self.moments
        size = np.sqrt(square * count)
        return np.divide(mean, size, 0 * mean, where=size > 0).clip(-1, 1)

    def measure(
        self,
        log_prob: Callable[..., Tensor],
        parameters: Sequence[Tensor],
        rollouts: Sequence[Scored],
        terms: np.ndarray,
        objective: np.ndarray,
        done: np.ndarray,
        weights: np.ndarray,
        covariance: np.ndarray,
    ) -> None:
        """`terms` [T, N, K], `objective` and `done` [T, N] cover all `rollouts`, end to end."""
        envs = self.rng.permutation(done.shape[1])[:_ROWS]
        decay = self.decay * ~done[:, envs]
        returns = ahead(objective[:, envs, None], decay)[..., 0]
        decay[np.cumsum([len(each.values) for each in rollouts]) - 1] = 0  # as in the advantages
        changes = advantage_changes(terms[:, envs], decay, weights, covariance)

        t, n = np.divmod(self.rng.permutation(decay.size)[: _MINIBATCHES * _ROWS], len(envs))
        advantages = np.concatenate([each.advantages for each in rollouts])[t, envs[n]]
        values = np.concatenate([each.values for each in rollouts])[t, envs[n]]
        horizon = np.cumsum(self.decay ** np.arange(len(decay)))[::-1]
        judged = beyond_expected(returns[t, n], values, horizon[t])
        pieces = zip(*(each.inputs for each in rollouts), strict=True)
        chosen = torch.from_numpy(t), torch.from_numpy(envs[n])
        inputs = [(torch.cat(x) if x[1:] else x[0])[chosen] for x in pieces]

        size = len(t) // _MINIBATCHES
        for rows in (slice(i * size, (i + 1) * size) for i in range(_MINIBATCHES)):
            found = log_prob(*(x[rows] for x in inputs))
            if found.numel() != size or not found.requires_grad:
                raise UsageError(
                    f"log_prob must return one number for each of {size} rows, with a gradient. It "
                    f"gave the shape {tuple(found.shape)}, and requires_grad={found.requires_grad}."
                )
            numbers = advantages[rows], changes[t[rows], n[rows]], judged[rows]
            gradient = meta_gradient(found.flatten(), parameters, *numbers)
            if np.isfinite(gradient).all():  # an old action may by now be impossible
                new = gradient ** np.arange(3)[:, None]
                self.moments = _MEMORY * self.moments + (1 - _MEMORY) * new
