import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu, norm, trim_mean

from lirpg.reports.stats import iqm, iqm_over_tasks, probability_of_improvement

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
scores = st.lists(st.integers(-20, 20), min_size=2, max_size=9)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7], 7),
        ([1, 2, 9], 4),
        ([1, 2, 4, 100], 3),
        ([100, 1, 6, 2, 4], 4),
        ([0, 1, 2, 3, 5, 10, 50, 1000], 5),
    ],
)
def test_iqm_by_hand(values, expected):
    assert iqm(values).value == expected


def test_interval_by_hand():
    # Resamples of (0, 10) have the mean 0, 5 or 10, with the chances 1/4, 1/2 and 1/4.
    assert iqm([0, 10]) == (5, 0, 10)


def test_interval_equals_that_of_all_possible_resamples():
    values = [1, 2, 4, 8, 16]
    exact = [trim_mean(pick, 0.25) for pick in itertools.product(values, repeat=5)]
    _, low, high = iqm(values, resamples=200_000)
    assert [low, high] == pytest.approx(np.percentile(exact, [2.5, 97.5]))


def test_interval_is_a_95_percent_one():
    # For normal scores the IQM's variance is 1.195 times the mean's.
    _, low, high = iqm(norm.ppf((np.arange(400) + 0.5) / 400))
    assert (high - low) / 2 == pytest.approx(1.96 * np.sqrt(1.195 / 400), rel=0.04)


def test_seeds_are_resampled_within_their_task():
    assert iqm_over_tasks([[0, 0, 0, 0], [10, 10, 10, 10]]) == (5, 5, 5)


def test_one_seed_gives_no_interval():
    assert np.isnan(iqm_over_tasks([[1, 2, 3], [4]])[1:]).all()


def test_improvement_by_hand():
    # On the first task 2 ties with 2 and beats 1, and 3 beats both: 3.5 of 4. Then 0 of 6.
    estimate = probability_of_improvement([[2, 3], [0, 0, 0]], [[1, 2], [5, 6]])
    assert estimate == ((3.5 / 4 + 0) / 2, 0.25, 0.5)


@quick
@given(scores)
def test_iqm_is_scipys_trimmed_mean(x):
    value, low, high = iqm(x, 200)
    assert value == pytest.approx(trim_mean(x, 0.25))
    assert min(x) <= low <= high <= max(x)


@quick
@given(st.lists(scores, min_size=1, max_size=3))
def test_tasks_with_equal_seeds_are_pooled(tasks):
    even = [task[: min(map(len, tasks))] for task in tasks]
    assert iqm_over_tasks(even, 20).value == pytest.approx(trim_mean(np.concatenate(even), 0.25))


@quick
@given(st.lists(scores, min_size=2, max_size=3))
def test_a_task_with_more_seeds_weighs_no_more(tasks):
    # Repeating its seeds gives each task as many values, of which the same share is cut.
    count = sum(map(len, tasks))
    each = count * np.lcm.reduce([len(task) for task in tasks])
    pooled = np.sort(np.concatenate([np.repeat(task, each // len(task)) for task in tasks]))
    cut = len(pooled) // count * (count // 4)
    assert iqm_over_tasks(tasks, 20).value == pytest.approx(pooled[cut:-cut].mean())


@quick
@given(scores, scores)
def test_improvement_is_mann_whitneys_u(x, y):
    expected = mannwhitneyu(x, y, method="asymptotic").statistic / (len(x) * len(y))
    assert probability_of_improvement([x], [y], 50).value == pytest.approx(expected)


@quick
@given(scores)
def test_each_step_of_a_curve_is_estimated_like_a_score(x):
    steps = np.array([x, 3 * np.array(x) + 1])
    alone = np.array(iqm(x, 200))
    assert pytest.approx(np.array([alone, 3 * alone + 1])) == np.array(iqm(steps, 200)).T
