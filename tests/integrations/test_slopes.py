"""The meta-gradient, against finite differences of a plain policy-gradient step in float64."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal
from torch.func import functional_call, grad

from lirpg.integrations.slopes import Scored, Slopes, beyond_expected

T, N, K, GAMMA, LAMBDA = 6, 4, 3, 0.9, 0.8


def advantages_of(reward, values, done):
    """GAE as a loop, with `values` [T + 1, N]."""
    found, later = np.zeros_like(reward), 0
    for t in reversed(range(len(reward))):
        error = reward[t] + GAMMA * ~done[t] * values[t + 1] - values[t]
        found[t] = later = error + GAMMA * LAMBDA * ~done[t] * later
    return found


def standard(values):
    return torch.from_numpy((values - values.mean()) / values.std())


@pytest.mark.parametrize("rollouts", [1, 3])
def test_each_minibatch_gives_the_slope_of_the_objective_after_one_step(rollouts):
    rng, steps = np.random.default_rng(0), rollouts * T
    torch.manual_seed(0)
    layers = torch.nn.Linear(2, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1)
    policy = torch.nn.Sequential(*layers).double()
    theta = {name: p.detach() for name, p in policy.named_parameters()}
    obs, actions = torch.randn(steps * N, 2).double(), torch.randn(steps * N, 1).double()
    terms, objective = rng.normal(size=(steps, N, K)), rng.normal(size=(steps, N))
    values, done = rng.normal(size=(steps + 1, N)), rng.random((steps, N)) < 0.2
    weights, covariance = np.array([1.0, -0.5, 2.0]), np.cov(rng.normal(size=(K, 9)))
    spans = [slice(start, start + T) for start in range(0, steps, T)]

    def advantages(w):
        """The trainer's, with the return kept at the deviation that it has."""
        reward = terms @ w * (weights @ covariance @ weights / (w @ covariance @ w)) ** 0.5
        return np.concatenate([advantages_of(reward[s], values[s.start :], done[s]) for s in spans])

    def log_prob(parameters, rows):
        return Normal(functional_call(policy, parameters, obs[rows]), 1).log_prob(actions[rows])

    def asked(rows):
        batches.append(rows)
        return log_prob(dict(policy.named_parameters()), rows)

    batches, places = [], torch.arange(steps * N).view(steps, N)
    scored = [Scored(advantages(weights)[s], values[s], [places[s]]) for s in spans]
    slopes, parameters = Slopes(K, GAMMA * LAMBDA), list(policy.parameters())
    slopes.measure(asked, parameters, scored, terms, objective, done, weights, covariance)

    assert sorted(torch.cat(batches).tolist()) == list(range(steps * N))
    returns = advantages_of(objective, 0 * values, done)
    horizon = advantages_of(np.ones_like(objective), 0 * values, done & False)
    judged = beyond_expected(returns.ravel(), values[:-1].ravel(), horizon.ravel())

    def gain(w, rows, rate=1e-4):
        """Of the objective's surrogate for each unit of the rate, without the rate's square."""

        def surrogate(parameters, advantage):
            return (advantage * log_prob(parameters, rows)[:, 0]).mean()

        step = grad(surrogate)(theta, standard(advantages(w).ravel()[rows]))
        moved = [{name: theta[name] + r * step[name] for name in theta} for r in (rate, -rate)]
        up, down = (float(surrogate(each, standard(judged[rows]))) for each in moved)
        return (up - down) / (2 * rate)

    nudges = 1e-4 * np.eye(K)
    true = np.array(
        [[gain(weights + d, rows) - gain(weights - d, rows) for d in nudges] for rows in batches]
    )
    true, recency = true / 2e-4, (7 / 8) ** np.arange(4)[::-1] / 8
    assert abs(recency @ true).min() > 1e-4
    np.testing.assert_allclose(slopes.moments[1], recency @ true, rtol=1e-4)
    steady = recency @ true / np.sqrt(recency @ true**2 * recency.sum())
    np.testing.assert_allclose(slopes.steady, steady, rtol=1e-4)


def test_the_baseline_takes_what_the_critic_and_the_clock_explain_and_leaves_the_rest():
    values, horizon, earned = np.random.default_rng(0).normal(size=(3, 4000))
    left = beyond_expected(3 * values + 5 * horizon + 2 + earned, values, horizon)
    assert np.std(left - earned) < 0.1
