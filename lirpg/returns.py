"""Returns and advantages. Arrays are [T, N]: time by environment."""

import numpy as np
import torch
from torch import Tensor

_WIDE = 256  # numbers for each step, from which a plain loop over time is the faster way


def same_shape(*tensors: Tensor) -> None:
    """Refuse to let [B, 1] meet [B], which would broadcast to [B, B] without a word."""
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"expected tensors of one shape, got {shapes}")


def discounted_sum(values: Tensor, decay: Tensor) -> Tensor:
    """G[t] = values[t] + decay[t] · G[t + 1], with nothing after the last row.

    Each pass doubles the number of terms in every sum, so the graph has log₂ T levels, where
    a loop has T of them and a discount matrix has T² entries.
    """
    same_shape(values, decay)
    span = 1
    while span < len(values):
        nothing = torch.zeros_like(decay[:span])
        values = values + decay * torch.cat([values[span:], nothing])
        decay = decay * torch.cat([decay[span:], nothing])
        span *= 2
    return values


def running_sums(values: np.ndarray, decay: np.ndarray, carried: np.ndarray) -> np.ndarray:
    """S[t] = values[t] + decay[t − 1] · S[t − 1], with `carried` added to S[0], for [..., T, N]."""
    result = values.astype(float)
    result[..., 0, :] += carried
    sums, decay, span = result.swapaxes(0, -2), decay.swapaxes(0, -2)[:-1], 1
    if sums[0].size >= _WIDE:
        for t, factor in enumerate(decay):
            sums[t + 1] += factor * sums[t]
        return result
    while span < len(sums):
        sums[span:] += decay * sums[:-span]
        decay, span = decay[span:] * decay[:-span], 2 * span
    return result


def gae(
    reward: Tensor, value: Tensor, next_value: Tensor, discount: Tensor, decay: Tensor
) -> Tensor:
    """A[t] = δ[t] + decay[t] · A[t + 1], where δ = r + discount · V(s′) − V(s).

    `discount` is γ, or 0 at a termination. `decay` is γλ, or 0 at any episode's end. So a time
    limit stops the sum but still bootstraps.
    """
    same_shape(reward, value, next_value, discount)
    return discounted_sum(reward + discount * next_value - value, decay)


def standardize(values: Tensor) -> Tensor:
    """Mean 0 and deviation 1. The ε sits inside the root, whose slope at 0 is infinite."""
    centred = values - values.mean()
    return centred * (centred.square().mean() + 1e-12).rsqrt()
