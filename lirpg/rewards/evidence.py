"""What real returns say of each term: whether the episodes with more of it score better.

Episodes are compared only with those that ended at about the same time, or else everything that
rises during training would seem to help. Within such a batch, a correlation with an unrelated
score has mean 0 and variance 1 / (n − 1), whatever the distributions are.
"""

import numpy as np

from lirpg.returns import running_sums
from lirpg.rows import Rows

_BATCH = 8  # the fewest episodes that are compared with each other
_LONGEST = 1000  # steps, after which the next payment closes an episode that has not ended
_RIDGE = 1e-2


def nonzero(values: np.ndarray, otherwise: float) -> np.ndarray:
    return np.where(values, values, otherwise)


class Evidence(Rows):
    """For K terms. A row is an episode's length, objective, discounted objective and K sums."""

    STATE = "carried", "waiting", "episodes", "weight", "products", "noise", "deviations", "varied"

    def __init__(self, terms: int, envs: int, gamma: np.ndarray) -> None:
        """`gamma` is [P]."""
        self.gamma, members = gamma[:, None, None], len(gamma)
        self.carried = np.zeros((members, envs, 3 + terms))  # each open episode's row so far
        self.waiting = [np.zeros((0, 3 + terms))] * members
        self.episodes, self.weight = np.zeros(members, np.int64), np.zeros(members)
        # Of the standardised score and sums.
        self.products = np.zeros((members, 1 + terms, 1 + terms))
        self.noise, self.deviations = np.zeros((2, members, terms))
        # Whether each sum varied in the last batch, and whether it only told the episode's length.
        self.varied, self.constant = np.zeros((2, members, terms), bool)

    def update(self, values: np.ndarray, payment: np.ndarray, done: np.ndarray) -> np.ndarray:
        """Takes [P, K, T, N] and two of [P, T, N]. Returns whose evidence has changed."""
        goes_on = 1.0 - done
        age = running_sums(np.ones_like(goes_on), goes_on, self.carried[..., 0])
        closes = done.copy()
        closes[:, -1] |= (age[:, -1] > _LONGEST) & payment.any(1)
        paid = np.stack([np.ones_like(age), payment, payment * self.gamma ** (age - 1)], 1)
        steps = np.concatenate([paid, values], 1)
        sums = running_sums(steps, goes_on[:, None], self.carried.mT).transpose(0, 2, 3, 1)
        self.carried = sums[:, -1] * ~closes[:, -1, :, None]
        changed = np.zeros(len(done), bool)
        for member, rows in enumerate(np.split(sums[closes], closes.sum((1, 2)).cumsum()[:-1])):
            batch = self.waiting[member] = np.concatenate([self.waiting[member], rows])
            if len(batch) >= _BATCH:
                self.waiting[member] = batch[:0]
                changed[member] = self._compare(member, batch[:, 0], batch[:, 1:])
        return changed

    def _compare(self, own: int, lengths: np.ndarray, batch: np.ndarray) -> bool:
        count, centred = len(batch), batch - batch.sum(0) / len(batch)
        deviations = np.sqrt(np.vecdot(centred.T, centred.T) / count)
        varied = deviations > 1e-6 * abs(batch).max(0)  # by more than rounding does
        if not (varied[0] or varied[1]):
            return False
        standard = centred / np.where(varied, deviations, np.inf)
        # Where all episodes score the same, as when each ends in a fall, the discount ranks them.
        standard[:, 1] = standard[:, 0 if varied[0] else 1]
        standard, varied, freedom = standard[:, 1:], varied[2:], count - 1
        spread = np.linalg.norm(lengths - lengths.sum() / count) * count**0.5 or np.inf
        self.varied[own], self.constant[own] = (
            varied,
            abs(lengths @ standard[:, 1:]) > 0.999 * spread,
        )
        # One coincidence of two rare events is a correlation of 1. Its fourth moment shows it up,
        # and is at most 3 for normal variables.
        fourth = np.square(standard[:, :1] * standard[:, 1:]).sum(0) / count
        noise = freedom * np.maximum(fourth / 3, 1) * varied
        # The policy changes, so an episode counts by the square of its place in the run.
        kept = (self.episodes[own] / (self.episodes[own] + count)) ** 2
        self.episodes[own] += count
        self.weight[own] = kept * self.weight[own] + freedom
        self.products[own] = kept * self.products[own] + freedom * standard.T @ standard / count
        self.noise[own] = kept**2 * self.noise[own] + noise
        self.deviations[own] = kept * self.deviations[own] + freedom * deviations[2:] * varied
        return True

    @property
    def _total(self) -> np.ndarray:
        return np.maximum(self.weight, 1)[:, None]

    @property
    def correlation(self) -> np.ndarray:
        """[P, K]: of each term's sum over an episode with that episode's score."""
        return self.products[:, 0, 1:] / self._total

    @property
    def error(self) -> np.ndarray:
        """The standard error of `correlation`, for a term that is unrelated to the score."""
        return np.sqrt(self.noise) / self._total

    @property
    def significance(self) -> np.ndarray:
        """`correlation`, in standard errors."""
        return self.correlation / np.where(self.noise > 0, self.error, np.inf)

    @property
    def deviation(self) -> np.ndarray:
        """Of each term's sum, from one episode to another."""
        return self.deviations / self._total

    @property
    def _among_terms(self) -> np.ndarray:
        return self.products[:, 1:, 1:] / self._total[..., None]

    def agreement(self, weights: np.ndarray) -> np.ndarray:
        """[P]: the correlation of the terms' weighted sum with the score; 0 for a constant."""
        shares = weights * self.deviation
        variance = np.einsum("pi,pij,pj->p", shares, self._among_terms, shares)
        varies = variance > 1e-9 * np.vecdot(shares, shares)
        return np.vecdot(shares, self.correlation) / np.where(varies, variance, np.inf) ** 0.5

    def fit(self, chosen: np.ndarray) -> np.ndarray:
        """[P, K]: the standardised least-squares weights of the score on the `chosen` terms."""
        matrix = self._among_terms * chosen * chosen[:, None] + _RIDGE * np.eye(len(chosen))
        return np.linalg.solve(matrix, (self.correlation * chosen)[..., None])[..., 0]

    def cut(self, member: int, envs: list[int]) -> None:
        self.carried[member, envs] = 0
