"""What real returns say of each term: whether the episodes with more of it score better.

Episodes are compared only with those that ended at about the same time, or else everything that
rises during training would seem to help. Within such a batch, a correlation with an unrelated
score has mean 0 and variance 1 / (n − 1), whatever the distributions are.
"""

from typing import Any

import numpy as np

from lirpg.returns import running_sums

_BATCH = 8  # the fewest episodes that are compared with each other
_LONGEST = 1000  # steps, after which the next payment closes an episode that has not ended
_RIDGE = 1e-2
_STATE = ("carried", "waiting", "episodes", "weight", "products", "noise", "deviations", "varied")


class Evidence:
    """For K terms. A row is an episode's length, objective, discounted objective and K sums."""

    def __init__(self, terms: int, envs: int, gamma: float) -> None:
        self.gamma = gamma
        self.carried = np.zeros((envs, 3 + terms))  # each open episode's row so far
        self.waiting = np.zeros((0, 3 + terms))
        self.episodes, self.weight = 0, 0.0
        self.products = np.zeros((1 + terms, 1 + terms))  # of the standardised score and sums
        self.noise, self.deviations = np.zeros(terms), np.zeros(terms)
        self.varied = np.zeros(terms, bool)  # in the last batch
        self.constant = self.varied  # for a step, so that a sum only told the episode's length

    def update(self, values: np.ndarray, payment: np.ndarray, done: np.ndarray) -> bool:
        """Takes [T, N, K], [T, N] and [T, N], and returns whether the evidence has changed."""
        goes_on = (1.0 - done)[..., None]
        age = running_sums(np.ones_like(goes_on), goes_on, self.carried[:, :1])[..., 0]
        closes = done.copy()
        closes[-1] |= (age[-1] > _LONGEST) & payment.any(0)
        paid = np.stack([np.ones_like(age), payment, payment * self.gamma ** (age - 1)], -1)
        sums = running_sums(np.concatenate([paid, values], -1), goes_on, self.carried)
        self.carried = sums[-1] * ~closes[-1, :, None]
        self.waiting = np.concatenate([self.waiting, sums[closes]])
        if len(self.waiting) < _BATCH:
            return False
        batch, self.waiting = self.waiting, self.waiting[:0]
        return self._compare(batch[:, 0], batch[:, 1:])

    def _compare(self, lengths: np.ndarray, batch: np.ndarray) -> bool:
        deviations = batch.std(0)
        varied = deviations > 1e-6 * abs(batch).max(0)  # by more than rounding does
        if not varied[:2].any():
            return False
        standard = (batch - batch.mean(0)) / np.where(varied, deviations, np.inf)
        # Where all episodes score the same, as when each ends in a fall, the discount ranks them.
        standard = np.delete(standard, 1 if varied[0] else 0, axis=1)
        count, self.varied = len(batch), varied[2:]
        freedom = count - 1
        self.constant = abs(lengths @ standard[:, 1:]) > 0.999 * count * (lengths.std() or np.inf)
        # One coincidence of two rare events is a correlation of 1. Its fourth moment shows it up,
        # and is at most 3 for normal variables.
        fourth = np.square(standard[:, :1] * standard[:, 1:]).mean(0)
        noise = freedom * np.maximum(fourth / 3, 1) * self.varied
        # The policy changes, so an episode counts by the square of its place in the run.
        kept = (self.episodes / (self.episodes + count)) ** 2
        self.episodes, self.weight = self.episodes + count, kept * self.weight + freedom
        self.products = kept * self.products + freedom * standard.T @ standard / count
        self.noise = kept**2 * self.noise + noise
        self.deviations = kept * self.deviations + freedom * deviations[2:] * self.varied
        return True

    @property
    def correlation(self) -> np.ndarray:
        """[K]: of each term's sum over an episode with that episode's score."""
        return self.products[0, 1:] / (self.weight or 1)

    @property
    def error(self) -> np.ndarray:
        """[K]: the standard error of `correlation`, for a term that is unrelated to the score."""
        return np.sqrt(self.noise) / (self.weight or 1)

    @property
    def significance(self) -> np.ndarray:
        """[K]: `correlation`, in standard errors."""
        return self.correlation / np.where(self.noise > 0, self.error, np.inf)

    @property
    def deviation(self) -> np.ndarray:
        """[K]: of each term's sum, from one episode to another."""
        return self.deviations / (self.weight or 1)

    def agreement(self, weights: np.ndarray) -> float:
        """The correlation of the terms' weighted sum with the score, or 0 if that never varies."""
        shares = weights * self.deviation
        variance = shares @ self.products[1:, 1:] @ shares / (self.weight or 1)
        varies = variance > 1e-9 * shares @ shares
        return float(shares @ self.correlation / variance**0.5) if varies else 0.0

    def fit(self, chosen: np.ndarray) -> np.ndarray:
        """[K]: the standardised least-squares weights of the score on the `chosen` terms."""
        matrix = self.products[1:, 1:] / (self.weight or 1) * chosen * chosen[:, None]
        return np.linalg.solve(matrix + _RIDGE * np.eye(len(matrix)), self.correlation * chosen)

    def cut(self, envs: list[int]) -> None:
        self.carried[envs] = 0

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STATE}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        vars(self).update({name: saved[name] for name in _STATE}, carried=saved["carried"].copy())
