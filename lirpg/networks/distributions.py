"""Action distributions.

Those of torch validate their arguments and draw their own noise, and neither can be traced.
These take the noise as an argument. With zero noise, a sample is the most likely action.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class Gaussian(NamedTuple):
    mean: Tensor  # [B, A]
    log_std: Tensor  # [A], or [B, A] if it depends on the state

    def sample(self, noise: Tensor) -> Tensor:
        """`noise` is standard normal."""
        return self.mean + self.log_std.exp() * noise

    def log_prob(self, action: Tensor) -> Tensor:
        z = (action - self.mean) * (-self.log_std).exp()
        return (-0.5 * z.square() - self.log_std - 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self) -> Tensor:
        """The mean over the batch."""
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(-1).mean()


class Categorical(NamedTuple):
    """Independent choices, with their logits side by side."""

    logits: Tensor  # [B, sum(choices)]
    choices: list[int]

    def sample(self, noise: Tensor) -> Tensor:
        """`noise` is standard Gumbel. The result is [B, len(choices)]."""
        parts = (self.logits + noise).split(self.choices, -1)
        return torch.stack([part.argmax(-1) for part in parts], -1)

    def log_prob(self, action: Tensor) -> Tensor:
        return pick(self._log_probs().T, action, self.choices)

    def entropy(self) -> Tensor:
        """The mean over the batch."""
        log_probs = self._log_probs()
        return -(log_probs.exp() * log_probs).sum(0).mean()

    def _log_probs(self) -> Tensor:
        """[options, B], since a CPU is several times faster along the batch than along a row."""
        return torch.cat([part.log_softmax(0) for part in self.logits.T.split(self.choices)])


def pick(values: Tensor, action: Tensor, choices: list[int]) -> Tensor:
    """Sum, over the action's dimensions, the entry of `values` [B, options] for the one taken."""
    columns = action.reshape(len(action), -1).unbind(-1)
    taken = [
        column == torch.arange(options, device=action.device)[:, None]
        for column, options in zip(columns, choices, strict=True)
    ]
    return torch.where(torch.cat(taken), values.T, 0).sum(0)
