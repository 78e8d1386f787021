import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lirpg import seeding
from lirpg.returns import discounted_sum, gae, running_sums, standardize


@given(st.integers(1, 70), st.integers(1, 3), st.integers(0, 999))
def test_gae_equals_a_plain_loop(steps, envs, seed):
    rng = np.random.default_rng(seed)
    reward, value, next_value = rng.normal(size=(3, steps, envs))
    terminated = rng.random((steps, envs)) < 0.1
    done = terminated | (rng.random((steps, envs)) < 0.1)
    expected, following = np.zeros((steps, envs)), 0
    for t in reversed(range(steps)):
        delta = reward[t] + 0.9 * next_value[t] * ~terminated[t] - value[t]
        expected[t] = following = delta + 0.9 * 0.8 * ~done[t] * following
    arrays = reward, value, next_value, 0.9 * ~terminated, 0.72 * ~done
    np.testing.assert_allclose(gae(*map(torch.tensor, arrays)), expected, atol=1e-12)


@given(st.integers(1, 40), st.sampled_from([1, 3, 200]), st.integers(0, 999))
def test_running_sums_equal_a_plain_loop_however_wide(steps, envs, seed):
    rng = np.random.default_rng(seed)
    values, decay = rng.normal(size=(2, steps, envs)), rng.choice([0, 0.9], (2, steps, envs))
    carried = rng.normal(size=(2, envs))
    expected, before = np.zeros_like(values), carried
    for t in range(steps):
        expected[:, t] = values[:, t] + before
        before = decay[:, t] * expected[:, t]
    np.testing.assert_allclose(running_sums(values, decay, carried), expected, atol=1e-12)


def test_a_column_never_broadcasts_against_a_row():
    with pytest.raises(ValueError, match="one shape"):
        discounted_sum(torch.ones(4, 1), torch.ones(4))


def test_standardizing_a_constant_has_a_finite_gradient():
    values = torch.ones(5, requires_grad=True)
    (standardize(values) * torch.arange(5)).sum().backward()
    assert values.grad.isfinite().all()


def test_no_stream_repeats_within_or_across_seeds():
    keys = [("env", index, episode) for index in range(8) for episode in range(8)]
    keys += [(name,) for name in ("agent", "actions", "batches", "reward", "outer")]
    draws = [seeding.integer(seed, *key) for seed in range(8) for key in keys]
    assert len(set(draws)) == len(draws)
