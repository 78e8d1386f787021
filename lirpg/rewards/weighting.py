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

import numpy as np

from lirpg.config.rewards import TermSettings
from lirpg.rewards.evidence import Evidence, nonzero
from lirpg.rewards.limits import SIGNS, Limits
from lirpg.rows import Rows

ROUND = 512  # rates are for one rollout, or for this many steps if a rollout is shorter
SURE = 3.5  # standard errors by which some term must go with the score before any weight moves
_ERRORS, _TOLERANCE = 2.0, 2.0  # the range: so many standard errors, and then this factor
_SOUND = 0.4, 0.7  # the ends of `_soundness`
_GAIN = 3.0  # of a step in the weight's logarithm, as a multiple of meta.weight_lr
_SETTLING = 5.0  # after n rounds of moves, the rate is divided by √(1 + n / 5)
_UNASKED = 10.0  # the factor by which real returns may raise a weight without the meta-gradient
_DROWNS = 10.0  # the factor by which one term's share must exceed all the others' to hide them
_EXACT = 0.01  # trust fades once a fit leaves more than this share of the payments' variance
_ENDS = SIGNS[:, None]  # for arrays [2, P, K], of the least and the most


def trust_in_returns(anchor: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
    """Where the terms account for the payments, no luck is left to mistake for a term's effect."""
    return np.minimum(1.0, anchor / (1 + unexplained / _EXACT) ** 2)


def _norm(values: np.ndarray, if_zero: float) -> np.ndarray:
    return nonzero(np.sqrt(np.vecdot(values, values)), if_zero)[:, None]


class Weighting(Rows):
    """The weights [P, K] of all terms: each is its `base`, plus the multipliers of its limits."""

    STATE = "start", "base", "surest", "rounds", "steps", "sums", "evidence", "limits"

    def __init__(
        self, terms: Sequence[TermSettings], weights: np.ndarray, envs: int, gamma: np.ndarray
    ) -> None:
        self.evidence, self.limits = Evidence(len(terms), envs, gamma), Limits(terms, len(weights))
        self.terms, self.learned = terms, np.array([term.learns_weight for term in terms])
        # The objective goes with itself, even if it is noise, so that is no evidence.
        self.others = np.array([term.kind not in ("extrinsic", "redistribute") for term in terms])
        self.bounds = np.array([term.bounds for term in terms]).T[:, None]
        fixed = ~np.array([bool(term.learn) for term in terms])
        self.start = self.base = weights - self.limits.take_over(weights * fixed)
        # The largest significance so far, and the rounds in which learned weights could move.
        self.surest, self.rounds = np.zeros((2, len(weights)))
        self.steps = np.zeros((len(weights), 2))  # since the weights, and the limits, last moved
        self.sums = np.zeros(weights.shape)  # of the terms, over the second of those

    @property
    def weights(self) -> np.ndarray:
        return (self.base + self.limits.offsets).clip(*self.bounds)

    @property
    def supported(self) -> np.ndarray:
        """[P]: whether real returns have shown that the score depends on any term."""
        return self.surest > SURE

    def observe(self, values: np.ndarray, payment: np.ndarray, done: np.ndarray) -> np.ndarray:
        """Takes [P, K, T, N] and two of [P, T, N], and returns for whom `learn` is due."""
        self.steps[:, 0] += payment[0].size
        return self.evidence.update(values, payment, done)

    def allowed(self) -> np.ndarray:
        """The bounds of each `base`."""
        each = [
            list(map(TermSettings.keeping_sign, self.terms, own)) for own in self.start.tolist()
        ]
        return np.array(each).transpose(2, 0, 1)

    def ranges(self, factors: np.ndarray, predictors: np.ndarray) -> np.ndarray:
        """The least and the most of each weight that real returns have nothing against."""
        evidence, bounds = self.evidence, self.allowed()
        spread, margin = evidence.deviation * factors, _ERRORS * evidence.error
        ends = evidence.correlation + _ENDS * margin
        # What may be asked of a term, given the signs that its weight can have.
        signs = np.where(self.learned, np.sign(bounds), np.sign(self.start))
        asked = ends.clip(np.minimum(signs[0], 0), np.maximum(signs[1], 0))
        surely = _norm(np.zeros_like(spread).clip(*asked), 1e-9)
        at_most = _norm(abs(asked).max(0), 1e-9)
        # A cost that is part of the objective is not too large, though good episodes bear more.
        fit = evidence.fit(predictors).clip(-1, 1)
        ends = np.where(_ENDS * fit > np.maximum(_ENDS * ends, 0), fit, ends)
        outer = _ENDS * ends > 0  # whether an end limits how large a share is, or how small
        shares = ends * np.where(outer, _TOLERANCE / surely, 1 / (_TOLERANCE * at_most))
        whole = _norm(self.start * spread, 1.0)
        free = _ENDS * np.full(ends.shape, np.inf)
        return np.divide(shares * whole, spread, free, where=spread > 0).clip(*bounds)

    def _soundness(self, factors: np.ndarray) -> np.ndarray:
        """From 0 to 1: how well the user's own weights rank episodes, beside the best one term.

        A term that costs score today may be what teaches the next skill, which neither the
        meta-gradient nor the returns can see. So none is lowered while the whole reward is sound.
        """
        best = nonzero(abs(self.evidence.correlation * self.others).max(1), 1.0)
        weights = self.start * factors
        shares = np.square(weights * self.evidence.deviation)
        # The objective's own term cannot vouch for terms that outweigh it.
        outweighed = shares @ self.others > shares @ ~self.others
        weights = weights * (self.others | ~outweighed[:, None])
        return np.interp(self.evidence.agreement(weights) / best, _SOUND, (0, 1))[:, None]

    def learn(
        self,
        due: np.ndarray,
        slopes: np.ndarray,
        rate: np.ndarray,
        trust: np.ndarray,
        factors: np.ndarray,
        predictors: np.ndarray,
    ) -> None:
        """One step, for the members whose `evidence` has changed.

        `slopes` are from −1 to 1: how steadily the meta-gradient has asked for more of each term.
        With a `trust` of 1, real returns are followed whatever those say.
        """
        evidence, rounds = self.evidence, np.minimum(1, self.steps[:, 0] / ROUND)
        self.steps[due, 0] = 0
        self.surest = np.maximum(self.surest, abs(evidence.significance * self.others).max(1))
        if not (due := due & self.supported).any():
            return
        weights = np.array([self.base, *self._targets(factors, predictors)])
        # The step is in the logarithm of a weight, and linear near 0, so that it can get there.
        knee = nonzero(0.1 * np.where(self.start, abs(self.start), abs(weights).max(0)), 1)
        now, goal, *ends = np.arcsinh(weights / knee)
        rounds *= due * np.minimum(1, self.surest - SURE)
        pace = (rounds * rate * _GAIN / (1 + self.rounds / _SETTLING) ** 0.5)[:, None]
        self.rounds, trust = self.rounds + rounds, trust[:, None]
        # Between the two ends the meta-gradient steers, and from outside real returns lead back.
        proposed = (now + pace * slopes).clip(*np.sort(ends, 0))
        steps = (np.array([proposed, goal]) - now).clip(-pace, pace)
        steps[0] = np.where(self._drowning(factors), steps[1], steps[0])
        moved = knee * np.sinh(now + (1 - trust) * steps[0] + trust * steps[1])
        moved = moved.clip(weights.min(0), weights.max(0))  # so that rounding moves nothing
        self.base = np.where(due[:, None] & self.learned & evidence.varied, moved, self.base)

    def _drowning(self, factors: np.ndarray) -> np.ndarray:
        """Whether a term is harmful, and is nearly the whole reward.

        Advantages are standardised, so the meta-gradient cannot see the weight of such a term.
        """
        shares = np.square(self.base * factors * self.evidence.deviation)
        harmful = np.sign(self.base) * self.evidence.significance < -SURE
        return harmful & (shares > _DROWNS**2 * (shares.sum(1, keepdims=True) - shares))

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
        """Move the multipliers, once a round."""
        self.sums = self.sums + values.sum((2, 3))
        self.steps[:, 1] += values[0, 0].size
        if (due := self.steps[:, 1] >= ROUND).any():
            room = (_ENDS * (self.bounds - self.base)).swapaxes(0, 1)
            self.limits.update(due, self.sums / self.steps[:, 1:], sizes, units, room)
            self.sums[due], self.steps[due, 1] = 0, 0
