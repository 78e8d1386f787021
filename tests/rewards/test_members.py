"""The books of the weights hold every member at once, and each gets what it would get alone."""

import numpy as np
import pytest

from lirpg.config.rewards import TermSettings
from lirpg.envs.rollout import Rollout
from lirpg.rewards.statistics import TermStatistics
from lirpg.rewards.weighting import Weighting, trust_in_returns
from lirpg.trees import leaves

TERMS = [
    TermSettings(learn=True),
    TermSettings(learn=True, min=-1),
    TermSettings(weight=-0.1, at_most=0.2),
    TermSettings(learn=True, at_least=0.5, max=4),
]
ENVS, STEPS, PREDICTORS = 8, 16, np.array([True, True, False, True])
# A row for each member. The third's payments are noise, and the fourth is never paid.
STARTS = np.array([[0.1, 3, -0.1, 1], [1, 0, -2, 0.5], [1, 1, 0, 1], [2, 1, -1, 0], [0, 40, 0, 1]])
WORTH = np.array([[1, -1, 0, 0], [0.5, 1, 0, -1], [0, 0, 0, 0], [0, 0, 0, 0], [1, -2, 1, 1]])
NOISE, ENDS = np.array([[0.1, 1, 1, 0, 0.3], [0.3, 0.03, 0.1, 0.2, 0.05]])
GAMMA, RATE = np.array([[0.99, 0.9, 0.5, 1, 0.8], [0.4, 0.1, 0.2, 0.3, 0.05]])


def drawn(member, rollout):
    rng = np.random.default_rng([member, rollout])
    values = rng.normal(0.2 * member, 1 + member, (len(TERMS), STEPS, ENVS))
    done, noise = rng.random((STEPS, ENVS)) < ENDS[member], rng.normal(size=(STEPS, ENVS))
    paid = np.tensordot(WORTH[member], values, 1) + NOISE[member] * noise
    paid *= rng.random(paid.shape) < 1 - 0.1 * member
    return values, paid, done, rng.uniform(-1, 1, len(TERMS)), rng.uniform(0.5, 2, len(TERMS))


def history(members):
    """All that the books say after each rollout, as arrays [rollouts, P, ...]."""
    seen, rows = TermStatistics(len(TERMS), ENVS, GAMMA[members]), []
    weighting = Weighting(TERMS, STARTS[members], ENVS, GAMMA[members])
    evidence, limits = weighting.evidence, weighting.limits
    for rollout in range(24):
        columns = zip(*(drawn(member, rollout) for member in members), strict=True)
        values, paid, done, slopes, factors = map(np.array, columns)
        spread = seen.update(values, Rollout(None, None, None, paid, None, done, done))
        left = seen.unexplained(fitted := seen.fit(PREDICTORS))
        if (due := weighting.observe(values, paid, done)).any():
            trust = trust_in_returns(RATE[members], left)
            weighting.learn(due, slopes, RATE[members], trust, factors, PREDICTORS)
        weighting.limit(values, seen.sizes, 1 / seen.sizes)
        row = {"spread": spread, "fitted": fitted, "unexplained": left, "due": due}
        row |= dict(enumerate(leaves((seen.returns, seen.windows))))
        row |= {"fit": evidence.fit(PREDICTORS), "agreement": evidence.agreement(STARTS[members])}
        for part, names in (
            (seen, "sizes informative varying"),
            (evidence, "episodes correlation error deviation varied constant"),
            (limits, "integral multipliers"),
            (weighting, "weights base supported rounds steps"),
        ):
            row |= {name: getattr(part, name).copy() for name in names.split()}
        rows.append(row)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


@pytest.fixture(scope="module")
def together():
    return history(list(range(len(STARTS))))


def test_the_members_go_different_ways(together):
    assert (together["due"].any(1) & ~together["due"][:, [0, 1, 4]].all(1)).any()
    moved = (together["base"][-1] != together["base"][0]).any(1)
    assert moved.tolist() == together["supported"][-1].tolist() == [True, True, False, False, True]
    assert len(np.unique(together["multipliers"][-1], axis=0)) == len(STARTS)


@pytest.mark.parametrize("member", range(len(STARTS)))
def test_each_member_gets_what_it_gets_alone(member, together):
    for name, alone in history([member]).items():
        np.testing.assert_allclose(together[name][:, member], alone[:, 0], 1e-10, 1e-12, True, name)
