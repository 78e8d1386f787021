"""Running statistics that are stored with a term's weights, so a saved reward scores the same."""

import torch
from torch import Tensor, nn


class Moments(nn.Module):
    """The mean and variance of all rows so far."""

    count: Tensor
    mean: Tensor
    var: Tensor

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("var", torch.ones(shape))

    def update(self, rows: Tensor) -> None:
        var, mean = torch.var_mean(rows, 0, correction=0)
        share = len(rows) / int(self.count.add_(len(rows)))
        self.var.lerp_(var + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)

    @property
    def std(self) -> Tensor:
        return (self.var + 1e-8).sqrt()
