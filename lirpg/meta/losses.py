"""The outer objective, which is also PPO's inner one."""

import torch
from torch import Tensor

from lirpg.returns import same_shape


def ratio_loss(
    log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, clip: float | Tensor | None = None
) -> Tensor:
    """L = −mean(ρ A), where ρ = π / π_old and π_old is a constant.

    With `clip` = ε it is PPO's surrogate, −mean(min(ρ A, clip(ρ, 1 − ε, 1 + ε) A)).
    The advantage is not detached, because in an inner loss it carries the meta-gradient.
    """
    same_shape(log_prob, old_log_prob, advantage)
    return surrogate((log_prob - old_log_prob.detach()).exp(), advantage, clip)


def surrogate(ratio: Tensor, advantage: Tensor, clip: float | Tensor | None) -> Tensor:
    if clip is not None:
        ratio = torch.where(advantage >= 0, ratio.clamp(max=1 + clip), ratio.clamp(min=1 - clip))
    return -(ratio * advantage).mean()
