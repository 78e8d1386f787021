"""Running statistics of a reward's terms: their sizes, and how well they predict the payments."""

from typing import Any, NamedTuple

import numpy as np

from lirpg.envs.rollout import Rollout
from lirpg.returns import running_sums
from lirpg.rows import Rows, with_row

_RIDGE = 1e-5  # in units of each term's variance, so that two equal terms still have a solution


class Covariance(NamedTuple):
    """The mean and covariance of all rows so far, merged by the formula of Chan et al. (1979)."""

    rows: np.ndarray  # [P]
    mean: np.ndarray  # [P, K]
    matrix: np.ndarray  # [P, K, K]

    @staticmethod
    def empty(members: int, size: int) -> "Covariance":
        rows, mean = np.zeros(members, np.int64), np.zeros((members, size))
        return Covariance(rows, mean, np.zeros((members, size, size)))

    def updated(self, values: np.ndarray, chosen: np.ndarray) -> "Covariance":
        """With the `chosen` [P, T, N] of `values` [P, K, T, N]."""
        values, chosen = values.reshape(*values.shape[:2], -1), chosen.reshape(len(chosen), 1, -1)
        new = chosen.sum((1, 2))
        size, share = np.maximum(new, 1)[:, None], (new / np.maximum(self.rows + new, 1))[:, None]
        mean = np.vecdot(values, 1.0 * chosen) / size
        shift, centred = mean - self.mean, values - mean[..., None]
        if not chosen.all():
            centred *= chosen
        between = ((1 - share) * shift)[..., None] * shift[:, None]
        matrix = centred @ centred.mT / size[..., None] + between
        matrix = (1 - share[..., None]) * self.matrix + share[..., None] * matrix
        return Covariance(self.rows + new, self.mean + share * shift, matrix)

    def variance(self, weights: np.ndarray) -> np.ndarray:
        """[P]: of the weighted sum."""
        return np.einsum("pi,pij,pj->p", weights, self.matrix, weights)


class TermStatistics(Rows):
    """Values are [P, K, T, N], for K terms, before any weight or normaliser.

    A window is the steps from one payment to the next, or to the end of the episode.
    """

    STATE = "squares", "returns", "windows", "carried", "payments"

    def __init__(self, terms: int, envs: int, gamma: np.ndarray) -> None:
        self.gamma, members = gamma[:, None, None], len(gamma)
        self.squares = np.zeros((members, terms))
        self.returns = Covariance.empty(members, terms)  # of the discounted sums
        self.windows = Covariance.empty(members, 1 + terms)  # of the payment, and each term's sum
        self.carried = np.zeros((members, 2, envs, terms))  # those two kinds of sum, so far
        self.payments = np.tile([np.inf, -np.inf], (members, 1))  # the least and the most
        self._ridge = _RIDGE * np.eye(terms)

    def update(self, values: np.ndarray, rollout: Rollout) -> np.ndarray:
        """Returns the values, less their window's sum where it closes. So each window sums to 0."""
        payment, closes = rollout.reward, rollout.done | (rollout.reward != 0)
        decay, goes_on = (self.gamma * ~rollout.done)[:, None], (1.0 - closes)[:, None]
        returns = running_sums(values, decay, self.carried[:, 0].mT)
        sums = running_sums(values, goes_on, self.carried[:, 1].mT)
        left = returns[:, :, -1] * decay[:, :, -1], sums[:, :, -1] * goes_on[:, :, -1]
        self.carried = np.stack(left, 1).mT
        self.squares = self.squares + np.einsum("pktn,pktn->pk", values, values)
        self.returns = self.returns.updated(returns, np.ones_like(closes))
        self.windows = self.windows.updated(np.concatenate([payment[:, None], sums], 1), closes)
        # After a termination nothing is paid, which is how a constant reward tells good from bad.
        ending = np.where(rollout.terminated.any((1, 2)), 0, payment[:, 0, 0])
        least = np.min([self.payments[:, 0], payment.min((1, 2)), ending], 0)
        most = np.max([self.payments[:, 1], payment.max((1, 2)), ending], 0)
        self.payments = np.stack([least, most], 1)
        return values - sums * closes[:, None]

    @property
    def sizes(self) -> np.ndarray:
        """The root mean square of each term."""
        return np.sqrt(self.squares / np.maximum(self.returns.rows, 1)[:, None])

    @property
    def informative(self) -> np.ndarray:
        """[P]: whether two steps were ever paid differently. Until then, an advantage is noise."""
        return self.payments[:, 0] < self.payments[:, 1]

    @property
    def varying(self) -> np.ndarray:
        """Whether each term's sum has differed from one window to another."""
        return (self.windows.matrix.diagonal(0, 1, 2) > 1e-12 * self.windows.mean**2)[:, 1:]

    def fit(self, chosen: np.ndarray) -> np.ndarray:
        """The least-squares weights of the payments on the `chosen` [K] terms' sums, and else 0."""
        _, mean, matrix = self.windows
        # A term whose sum never varies is lost in the intercept, and the ridge then gives it 0.
        scale = chosen / (np.sqrt(matrix.diagonal(0, 1, 2) + 1e-6 * mean**2)[:, 1:] + 1e-15)
        correlation = matrix[:, 1:, 1:] * scale[:, None] * scale[..., None] + self._ridge
        return np.linalg.solve(correlation, (matrix[:, 0, 1:] * scale)[..., None])[..., 0] * scale

    def unexplained(self, weights: np.ndarray) -> np.ndarray:
        """[P]: the share of the payments' variance that a fit leaves, or 1 with too few windows."""
        count, whole = self.windows.rows, self.windows.matrix[:, 0, 0]
        spare = count - 2 * np.count_nonzero(weights, axis=1) - 1
        left = self.windows.variance(np.insert(-weights, 0, 1, axis=1)) * count
        return np.divide(left, whole * spare, np.ones_like(left), where=(spare > 0) & (whole > 0))

    def cut(self, member: int, envs: list[int]) -> None:
        self.carried[member, :, envs] = 0

    def start_from(self, member: int, saved: dict[str, Any]) -> None:
        """Take the terms' scales from another run, and nothing that it learned of its payments."""
        self.returns = with_row(self.returns, member, saved["returns"])
        self.squares = with_row(self.squares, member, saved["squares"])
