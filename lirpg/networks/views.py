"""The part of an observation that one network reads."""

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from lirpg.networks.images import Observations, images_in


class View:
    """`role` is "policy" or "critic". `space` describes what a call returns."""

    def __init__(self, whole: Space, role: str) -> None:
        self.space = whole
        self.spans = whole.spans.get(role, []) if isinstance(whole, Observations) else []
        if self.spans:
            columns = np.concatenate([np.arange(*span) for span in self.spans]).tolist()
            kept = [image for image in images_in(whole) if image.start in columns]
            images = [image._replace(start=columns.index(image.start)) for image in kept]
            self.space = Observations(-np.inf, np.inf, (len(columns),), images)

    def __call__(self, obs: Tensor) -> Tensor:
        parts = [obs[:, start:stop] for start, stop in self.spans] or [obs]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]
