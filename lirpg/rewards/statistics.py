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
        if not (size := len(rows)):
            return
        self.count += size
        share, mean = size / self.count, np.full(size, 1 / size) @ rows
        shift, centred = mean - self.mean, np.subtract(rows.T, mean[:, None], order="C")
        new = centred @ centred.T / size + (1 - share) * shift * shift[:, None]
        self.mean, self.matrix = self.mean + share * shift, (1 - share) * self.matrix + share * new


class TermStatistics:
    """Values are [T, N, K], for K terms, before any weight or normaliser.

    A window is the steps from one payment to the next, or to the end of the episode.
    """

    def __init__(self, terms: int, envs: int, gamma: float) -> None:
        self.gamma, self.squares = gamma, np.zeros(terms)
        self.returns = Covariance(terms)  # of the discounted sums
        self.windows = Covariance(1 + terms)  # of the payment, and each term's sum
        self.carried = np.zeros((2, envs, terms))  # those two kinds of sum, so far
        self.payments = np.inf, -np.inf  # the least and the most
        self._ridge = _RIDGE * np.eye(terms)

    def update(self, values: np.ndarray, rollout: Rollout) -> np.ndarray:
        """Returns the values, less their window's sum where it closes. So each window sums to 0."""
        payment, terms = rollout.reward, values.shape[-1]
        closes = rollout.done | (payment != 0)
        decay, goes_on = (self.gamma * ~rollout.done)[..., None], (1.0 - closes)[..., None]
        returns = running_sums(values, decay, self.carried[0])
        sums = running_sums(values, goes_on, self.carried[1])
        self.carried = np.array([returns[-1] * decay[-1], sums[-1] * goes_on[-1]])
        rows, closed = values.reshape(-1, terms), sums[closes]
        self.squares = self.squares + np.vecdot(rows.T, rows.T)
        self.returns.update(returns.reshape(-1, terms))
        self.windows.update(np.concatenate([payment[closes][:, None], closed], 1))
        # After a termination nothing is paid, which is how a constant reward tells good from bad.
        seen = [float(payment.min()), float(payment.max()), *[0.0] * bool(rollout.terminated.any())]
        self.payments = min(self.payments[0], *seen), max(self.payments[1], *seen)
        return values - sums * closes[..., None]

    @property
    def sizes(self) -> np.ndarray:
        """The root mean square of each term."""
        return np.sqrt(self.squares / max(self.returns.count, 1))

    @property
    def informative(self) -> bool:
        """Whether two steps were ever paid differently. Until then, an advantage is noise."""
        return self.payments[0] < self.payments[1]

    @property
    def varying(self) -> np.ndarray:
        """[K]: whether each term's sum has differed from one window to another."""
        return (self.windows.matrix.diagonal() > 1e-12 * self.windows.mean**2)[1:]

    def fit(self, chosen: np.ndarray) -> np.ndarray:
        """The least-squares weights [K] of the payments on the `chosen` terms' sums, and else 0."""
        matrix, mean = self.windows.matrix, self.windows.mean
        # A term whose sum never varies is lost in the intercept, and the ridge then gives it 0.
        scale = chosen / (np.sqrt(matrix.diagonal() + 1e-6 * mean**2)[1:] + 1e-15)
        correlation = matrix[1:, 1:] * scale * scale[:, None] + self._ridge
        return np.linalg.solve(correlation, matrix[0, 1:] * scale) * scale

    def unexplained(self, weights: np.ndarray) -> float:
        """The share of the payments' variance that a fit leaves, or 1 with too few windows."""
        matrix, spare = self.windows.matrix, self.windows.count - 2 * np.count_nonzero(weights) - 1
        if spare <= 0 or matrix[0, 0] <= 0:
            return 1.0
        residual = np.concatenate([[1], -weights])
        return float(residual @ matrix @ residual / matrix[0, 0] * self.windows.count / spare)

    def cut(self, envs: list[int]) -> None:
        self.carried[:, envs] = 0

    def state_dict(self) -> dict[str, Any]:
        moments = [(c.count, c.mean, c.matrix) for c in (self.returns, self.windows)]
        own = {"squares": self.squares, "carried": self.carried, "payments": self.payments}
        return own | {"moments": moments}

    def start_from(self, saved: dict[str, Any]) -> None:
        """Take the terms' scales from another run, and nothing that it learned of its payments."""
        self.returns.count, self.returns.mean, self.returns.matrix = saved["moments"][0]
        self.squares = saved["squares"]

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for own, kept in zip((self.returns, self.windows), saved["moments"], strict=True):
            own.count, own.mean, own.matrix = kept
        self.squares, self.payments = saved["squares"], saved["payments"]
        self.carried = saved["carried"].copy()
