"""What is measured between two log points, as running sums that a checkpoint can hold."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

SATURATED = 0.95


class Averages:
    def __init__(self, saved: dict[str, Any] | None = None) -> None:
        self.sums: dict[str, list[float]] = saved["sums"] if saved else {}
        self.rewards: np.ndarray = saved["rewards"].copy() if saved else np.zeros(7)

    def add(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            entry = self.sums.setdefault(name, [0.0, 0])
            entry[0] += value
            entry[1] += 1

    def add_rewards(self, intrinsic: np.ndarray, hidden: np.ndarray) -> None:
        x, y = intrinsic.ravel().astype(np.float64), hidden.ravel()
        self.rewards += len(x), x.sum(), y.sum(), x @ x, y @ y, x @ y, (abs(x) > SATURATED).sum()

    def take(self, bounded: bool) -> dict[str, float]:
        """The means since the last call. Saturation means something only for a bounded reward."""
        means = {name: total / count for name, (total, count) in self.sums.items()}
        if self.rewards[0]:
            _, x, y, xx, yy, xy, saturated = (self.rewards / self.rewards[0]).tolist()
            spread, hidden_spread = xx - x * x, yy - y * y
            means |= {"reward/mean": x, "reward/std": math.sqrt(max(spread, 0))}
            if bounded:
                means["reward/saturation"] = saturated
            if spread > 1e-12 * xx and hidden_spread > 1e-12 * yy:  # else one is constant
                means["reward/hidden_correlation"] = (xy - x * y) / math.sqrt(
                    spread * hidden_spread
                )
        self.sums, self.rewards = {}, np.zeros(7)
        return means

    def state_dict(self) -> dict[str, Any]:
        return {"sums": self.sums, "rewards": self.rewards}
