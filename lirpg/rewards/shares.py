"""The `terms/` metrics, as running sums between two log points."""

import numpy as np

from lirpg.rows import Rows


class Shares(Rows):
    STATE = "count", "sums"

    def __init__(self, names: list[str], logged: list[str], members: int) -> None:
        self.places = {name: names.index(name) for name in logged}
        self.count, self.sums = np.zeros(members, np.int64), np.zeros((members, 3, len(names)))

    def add(
        self,
        values: np.ndarray,
        weights: np.ndarray,
        factors: np.ndarray,
        by_state: dict[int, np.ndarray],
    ) -> None:
        """`values` is [P, K, T, N]. `by_state` has the weights' parts that depend on the state."""
        sizes = abs(values).sum((2, 3)) * abs(weights)
        sums = np.stack([values.sum((2, 3)), 0 * weights, sizes], 1)
        for k, part in by_state.items():
            sums[:, 1, k] = part.sum((1, 2))
            sums[:, 2, k] = abs(values[:, k] * (weights[:, k, None, None] + part)).sum((1, 2))
        sums[:, 2] *= factors
        self.count, self.sums = self.count + values[0, 0].size, self.sums + sums

    def take(self, member: int, weights: np.ndarray) -> dict[str, float]:
        count, metrics = self.count[member], {}
        means, by_state, sizes = self.sums[member] / max(count, 1)
        for name, k in self.places.items() if count else ():
            metrics[f"terms/{name}/weight"] = float(weights[k] + by_state[k])
            metrics[f"terms/{name}/mean"] = float(means[k])
            metrics[f"terms/{name}/share"] = float(sizes[k] / (sizes.sum() or 1))
        self.count[member], self.sums[member] = 0, 0
        return metrics
