"""Running statistics of a reward's terms: their sizes, and how well they predict the payments."""

from typing import Any

import numpy as np

from lirpg.envs.rollout import Rollout
from lirpg.returns import running_sums

_RIDGE = 1e-5  # in units of each term's variance, so that two equal terms still have a solution


class Covariance:
    """The mean and covariance of all rows so far, merged by the formula of Chan et al. (1979)."""

    def __init__(self, size: int) -> None:
        self.count, self.mean, self.matrix = 0, np.zeros(size), np.zeros((size, size))

    def update(self, rows: np.ndarray) -> None:
        if not (rows := rows.reshape(-1, len(self.mean))).size:
            return
        self.count += len(rows)
        share, mean = len(rows) / self.count, rows.mean(0)
        shift, centred = mean - self.mean, rows - mean
        new = centred.T @ centred / len(rows) + (1 - share) * np.outer(shift, shift)
        self.mean, self.matrix = self.mean + share * shift, (1 - share) * self.matrix + share * new


class TermStatistics:
    """Values are [T, N, K], for K terms, before any weight or normaliser.

    A window is the steps from one payment to the next, or to the end of the episode.
    """

    def __init__(self, terms: int, envs: int, gamma: float) -> None:
        self.gamma = gamma
        self.steps, self.returns = Covariance(terms), Covariance(terms)
        self.windows = Covariance(1 + terms)  # the payment, and each term's sum
        self.discounted, self.owed = np.zeros((2, envs, terms))
        self.payments = np.array([np.inf, -np.inf])  # the least and the most

    def update(self, values: np.ndarray, rollout: Rollout) -> np.ndarray:
        """Returns the values, less their window's sum where it closes. So each window sums to 0."""
        payment, done = rollout.reward, rollout.done
        decay, closes = self.gamma * ~done[..., None], (done | (payment != 0))[..., None]
        returns = running_sums(values, decay, self.discounted)
        sums = running_sums(values, 1.0 - closes, self.owed)
        self.discounted, self.owed = returns[-1] * decay[-1], sums[-1] * ~closes[-1]
        self.steps.update(values)
        self.returns.update(returns)
        self.windows.update(np.concatenate([payment[..., None], sums], -1)[closes[..., 0]])
        # After a termination nothing is paid, which is how a constant reward tells good from bad.
        seen = [payment.min(), payment.max(), *[0.0] * bool(rollout.terminated.any())]
        self.payments = np.array([min(self.payments[0], *seen), max(self.payments[1], *seen)])
        return values - sums * closes

    @property
    def sizes(self) -> np.ndarray:
        """The root mean square of each term."""
        return np.sqrt(np.diag(self.steps.matrix) + self.steps.mean**2)

    @property
    def informative(self) -> bool:
        """Whether two steps were ever paid differently. Until then, an advantage is noise."""
        return bool(self.payments[0] < self.payments[1])

    def fit(self, chosen: np.ndarray) -> np.ndarray:
        """The least-squares weights [K] of the payments on the `chosen` terms' sums."""
        matrix, own = self.windows.matrix, 1 + np.flatnonzero(chosen)
        # A term whose sum never varies is lost in the intercept, and the ridge then gives it 0.
        size = np.sqrt(matrix[own, own] + 1e-6 * self.windows.mean[own] ** 2) + 1e-15
        correlation = matrix[np.ix_(own, own)] / np.outer(size, size) + _RIDGE * np.eye(len(own))
        weights = np.zeros(len(chosen))
        weights[chosen] = np.linalg.solve(correlation, matrix[0, own] / size) / size
        return weights

    def unexplained(self, weights: np.ndarray) -> float:
        """The share of the payments' variance that a fit leaves, or 1 with too few windows."""
        matrix, spare = self.windows.matrix, self.windows.count - 2 * np.count_nonzero(weights) - 1
        if spare <= 0 or matrix[0, 0] <= 0:
            return 1.0
        residual = np.concatenate([[1], -weights])
        return float(residual @ matrix @ residual / matrix[0, 0] * self.windows.count / spare)

    def cut(self, envs: list[int]) -> None:
        self.discounted[envs] = self.owed[envs] = 0

    def state_dict(self) -> dict[str, Any]:
        moments = [(c.count, c.mean, c.matrix) for c in (self.steps, self.returns, self.windows)]
        return {"moments": moments, "sums": (self.discounted, self.owed), "range": self.payments}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for own, kept in zip(
            (self.steps, self.returns, self.windows), saved["moments"], strict=True
        ):
            own.count, own.mean, own.matrix = kept
        (self.discounted, self.owed), self.payments = saved["sums"], saved["range"]
