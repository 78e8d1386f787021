"""How learned weights move: the meta-gradient proposes, and real returns decide how far.

The meta-gradient looks one step ahead, so it would drop a term that pays later, such as a bonus
for staying alive. Whole episodes see that, but they mistake an easy start for a good term. The
two fail in different ways, so a weight moves only where they agree.

A term's share is its weight times the deviation of its sum over an episode. Real returns call for
shares in proportion to the terms' correlations with the score, give or take their errors and a
factor of 2. A weight that starts inside that range stays. Any other follows the meta-gradient,
between its start and the nearest end of the range. Only a helpful term with too small a share is
raised unasked, and at most tenfold, and only a harmful one that drowns all others is lowered so.
Nothing here depends on a term's units.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lirpg.config.rewards import TermSettings
from lirpg.rewards.evidence import Evidence
from lirpg.rewards.limits import SIGNS, Limits

ROUND = 512  # rates are for one rollout, or for this many steps if a rollout is shorter
SURE = 3.5  # standard errors by which some term must go with the score before any weight moves
_ERRORS, _TOLERANCE = 2.0, 2.0  # the range: so many standard errors, and then this factor
_SOUND = 0.4, 0.7  # the ends of `_soundness`
_GAIN = 3.0  # of a step in the weight's logarithm, as a multiple of meta.weight_lr
_SETTLING = 5.0  # after n rounds of moves, the rate is divided by √(1 + n / 5)
_UNASKED = 10.0  # the factor by which real returns may raise a weight without the meta-gradient
_DROWNS = 10.0  # the factor by which one term's share must exceed all the others' to hide them
_EXACT = 0.01  # trust fades once a fit leaves more than this share of the payments' variance
_STATE = ("start", "base", "surest", "rounds", "steps", "sums")


def trust_in_returns(anchor: float, unexplained: float) -> float:
    """Where the terms account for the payments, no luck is left to mistake for a term's effect."""
    return min(1.0, anchor / (1 + unexplained / _EXACT) ** 2)


class Weighting:
    """The weights [K] of all terms: each is its `base`, plus the multipliers of its limits."""

    def __init__(
        self, terms: Sequence[TermSettings], weights: np.ndarray, envs: int, gamma: float
    ) -> None:
        self.terms, self.evidence, self.limits = (
            terms,
            Evidence(len(terms), envs, gamma),
            Limits(terms),
        )
        self.learned = np.array([term.learns_weight for term in terms])
        # The objective goes with itself, even if it is noise, so that is no evidence.
        self.others = np.array([term.kind not in ("extrinsic", "redistribute") for term in terms])
        self.lowest, self.highest = np.array([term.bounds for term in terms]).T
        self.restart(weights)

    def restart(self, weights: np.ndarray) -> None:
        """Take `weights` as the user's."""
        fixed = ~np.array([bool(term.learn) for term in self.terms])
        self.start = self.base = weights - self.limits.take_over(weights * fixed)
        self.surest = 0.0  # the largest significance so far
        self.rounds = 0.0  # in which learned weights could move
        self.steps = np.zeros(2)  # since the learned weights, and the limits, last moved
        self.sums = np.zeros(len(weights))  # of the terms, over the second of those

    @property
    def weights(self) -> np.ndarray:
        return (self.base + self.limits.offsets).clip(self.lowest, self.highest)

    @property
    def supported(self) -> bool:
        """Whether real returns have shown that the score depends on any term."""
        return self.surest > SURE

    def observe(self, values: np.ndarray, payment: np.ndarray, done: np.ndarray) -> bool:
        """Takes [T, N, K], [T, N] and [T, N], and returns whether `learn` is due."""
        self.steps[0] += payment.size
        return self.evidence.update(values, payment, done)

    def allowed(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of each `base`."""
        pairs = zip(self.terms, self.start.tolist(), strict=True)
        return tuple(np.array([term.keeping_sign(start) for term, start in pairs]).T)

    def ranges(self, factors: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        """[2, K]: the least and the most of each weight that real returns have nothing against."""
        evidence, bounds = self.evidence, np.array(self.allowed())
        spread, margin = evidence.deviation * factors, _ERRORS * evidence.error
        ends = evidence.correlation + SIGNS * margin
        # What may be asked of a term, given the signs that its weight can have.
        signs = np.where(self.learned, np.sign(bounds), np.sign(self.start))
        asked = ends.clip(np.minimum(signs[0], 0), np.maximum(signs[1], 0))
        surely = np.linalg.norm(np.zeros_like(spread).clip(*asked)) or 1e-9
        at_most = np.linalg.norm(abs(asked).max(0)) or 1e-9
        # A cost that is part of the objective is not too large, though good episodes bear more.
        fit = evidence.fit(predictors).clip(-1, 1)
        ends = np.where(SIGNS * fit > np.maximum(SIGNS * ends, 0), fit, ends)
        outer = SIGNS * ends > 0  # whether an end limits how large a share is, or how small
        shares = ends * np.where(outer, _TOLERANCE / surely, 1 / (_TOLERANCE * at_most))
        whole = np.linalg.norm(self.start * spread) or 1.0
        free = SIGNS * np.full(ends.shape, np.inf)
        return np.divide(shares * whole, spread, free, where=spread > 0).clip(*bounds)

    def _soundness(self, factors: np.ndarray) -> float:
        """From 0 to 1: how well the user's own weights rank episodes, beside the best one term.

        A term that costs score today may be what teaches the next skill, which neither the
        meta-gradient nor the returns can see. So none is lowered while the whole reward is sound.
        """
        best = abs(self.evidence.correlation[self.others]).max() or 1.0
        weights = self.start * factors
        shares = np.square(weights * self.evidence.deviation)
        # The objective's own term cannot vouch for terms that outweigh it.
        if shares[self.others].sum() > shares[~self.others].sum():
            weights = weights * self.others
        return float(np.interp(self.evidence.agreement(weights) / best, _SOUND, (0, 1)))

    def learn(
        self,
        slopes: np.ndarray,
        rate: float,
        trust: float,
        factors: np.ndarray,
        predictors: np.ndarray,
    ) -> None:
        """One step, after `evidence` has changed.

        `slopes` are from −1 to 1: how steadily the meta-gradient has asked for more of each term.
        With a `trust` of 1, real returns are followed whatever those say.
        """
        evidence, rounds = self.evidence, min(1, self.steps[0] / ROUND)
        self.steps[0] = 0
        self.surest = max(self.surest, abs(evidence.significance[self.others]).max(initial=0))
        if not self.supported:
            return
        weights = np.array([self.base, *self._targets(factors, predictors)])
        # The step is in the logarithm of a weight, and linear near 0, so that it can get there.
        knee = 0.1 * np.where(self.start, abs(self.start), abs(weights).max(0))
        knee = np.where(knee > 0, knee, 1)
        now, goal, *ends = np.arcsinh(weights / knee)
        rounds *= min(1, self.surest - SURE)
        pace = rounds * rate * _GAIN / (1 + self.rounds / _SETTLING) ** 0.5
        self.rounds += rounds
        # Between the two ends the meta-gradient steers, and from outside real returns lead back.
        proposed = (now + pace * slopes).clip(*np.sort(ends, 0))
        steps = (np.array([proposed, goal]) - now).clip(-pace, pace)
        steps[0] = np.where(self._drowning(factors), steps[1], steps[0])
        moved = knee * np.sinh(now + (1 - trust) * steps[0] + trust * steps[1])
        moved = moved.clip(weights.min(0), weights.max(0))  # so that rounding moves nothing
        self.base = np.where(self.learned & evidence.varied, moved, self.base)

    def _drowning(self, factors: np.ndarray) -> np.ndarray:
        """[K]: whether a term is harmful, and is nearly the whole reward.

        Advantages are standardised, so the meta-gradient cannot see the weight of such a term.
        """
        shares = np.square(self.base * factors * self.evidence.deviation)
        harmful = np.sign(self.base) * self.evidence.significance < -SURE
        return harmful & (shares > _DROWNS**2 * (shares.sum() - shares))

    def _targets(self, factors: np.ndarray, predictors: np.ndarray) -> tuple[np.ndarray, ...]:
        """What real returns call for, and the two ends of the room that the meta-gradient has."""
        start, evidence = self.start, self.evidence
        # A bonus for staying alive pays least at first, when it is needed most.
        harmful = np.sign(start) * evidence.significance < -SURE
        sound = np.where(evidence.constant & ~harmful, 1.0, self._soundness(factors))
        goal = start.clip(*self.ranges(factors, predictors))
        lowered, raised = goal * start < start**2, goal * start > start**2
        goal = goal + lowered * sound * (start - goal)
        most = _UNASKED * abs(start)
        # A weight that returns speak against never creeps back.
        so_far = self.base.clip(np.minimum(start, goal), np.maximum(start, goal))
        near = np.select([lowered, raised], [so_far, goal.clip(-most, most)], start)
        # In a reward that is unsound, a term keeps its weight only by showing that it helps.
        unproven = np.sign(start) * evidence.significance < _ERRORS
        doubted = (sound * start).clip(*self.allowed())
        return goal, near, np.where(unproven & (goal * start > doubted * start), doubted, goal)

    def limit(self, values: np.ndarray, sizes: np.ndarray, units: np.ndarray) -> None:
        """Move the multipliers, once a round. `values` is [rows, K]."""
        self.sums, self.steps[1] = self.sums + values.sum(0), self.steps[1] + len(values)
        if self.steps[1] >= ROUND:
            room = SIGNS * (np.array([self.lowest, self.highest]) - self.base)
            self.limits.update(self.sums / self.steps[1], sizes, units, room)
            self.sums, self.steps[1] = 0 * self.sums, 0

    def state_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in _STATE}
        return own | {"evidence": self.evidence.state_dict(), "limits": self.limits.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        vars(self).update({name: saved[name] for name in _STATE}, steps=saved["steps"].copy())
        self.evidence.load_state_dict(saved["evidence"])
        self.limits.load_state_dict(saved["limits"])
