"""The `terms/` metrics, as running sums between two log points."""

from typing import Any

import numpy as np


class Shares:
    def __init__(self, names: list[str], logged: list[str]) -> None:
        self.places = {name: names.index(name) for name in logged}
        self.count, self.sums = 0, np.zeros((3, len(names)))

    def add(
        self,
        values: np.ndarray,
        weights: np.ndarray,
        factors: np.ndarray,
        by_state: dict[int, np.ndarray],
    ) -> None:
        """`values` is [rows, K]. `by_state` has the parts of weights that depend on the state."""
        each = np.ones(len(values))
        sums = np.array([each @ values, 0 * weights, each @ abs(values) * abs(weights)])
        for k, part in by_state.items():
            sums[1:, k] = part.sum(), abs(values[:, k] * (weights[k] + part)).sum()
        sums[2] *= factors
        self.count, self.sums = self.count + len(values), self.sums + sums

    def take(self, weights: np.ndarray) -> dict[str, float]:
        (means, by_state, sizes), metrics = self.sums / max(self.count, 1), {}
        for name, k in self.places.items() if self.count else ():
            metrics[f"terms/{name}/weight"] = float(weights[k] + by_state[k])
            metrics[f"terms/{name}/mean"] = float(means[k])
            metrics[f"terms/{name}/share"] = float(sizes[k] / (sizes.sum() or 1))
        self.count, self.sums = 0, np.zeros_like(self.sums)
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "sums": self.sums}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.count, self.sums = saved["count"], saved["sums"]
