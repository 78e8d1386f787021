import math

import numpy as np
import pytest

from lirpg.errors import UsageError
from lirpg.sweeps.distributions import parse_distribution

ONE_SIGMA = 0.8413447460685429


@pytest.mark.parametrize(
    ("name", "numbers", "u", "expected"),
    [
        (None, {"value": [64, 64]}, 0.9, [64, 64]),
        (None, {"values": [1, 2, 3]}, 0.5, 2),
        (None, {"values": [1, 2, 3], "probabilities": [0.7, 0, 0.3]}, 0.69, 1),
        (None, {"values": [1, 2, 3], "probabilities": [0.7, 0, 0.3]}, 0.71, 3),
        (None, {"min": 1, "max": 4}, 0.01, 1),
        (None, {"min": 1, "max": 4}, 0.76, 4),
        (None, {"min": 1, "max": 4.0}, 0.5, 2.5),
        (None, {"min": "1", "max": "4"}, 0.76, 4),
        (None, {"min": "1e-1", "max": "0.3"}, 0.5, 0.2),
        ("uniform", {"min": 1, "max": 4}, 0.5, 2.5),
        ("q_uniform", {"min": 0, "max": 100, "q": 16}, 0.45, 48),
        ("log_uniform", {"min": 0, "max": 4}, 0.25, math.e),
        ("log_uniform_values", {"min": 1e-5, "max": 0.1}, 0.25, 1e-4),
        ("q_log_uniform", {"min": 0, "max": 4}, 0.5, 7),
        ("q_log_uniform_values", {"min": 10, "max": 1000, "q": 8}, 0.51, 104),
        ("inv_log_uniform", {"min": 0, "max": 4}, 0.25, math.exp(-3)),
        ("inv_log_uniform_values", {"min": 1e-5, "max": 0.1}, 0.25, 1e-4),
        ("normal", {}, ONE_SIGMA, 1.0),
        ("q_normal", {"mu": 10, "sigma": 4, "q": 5}, ONE_SIGMA, 15),
        ("log_normal", {"mu": 1, "sigma": 2}, ONE_SIGMA, math.exp(3)),
        ("q_log_normal", {"mu": 1, "sigma": 2}, ONE_SIGMA, 20),
        ("beta", {"a": 2, "b": 1}, 0.25, 0.5),
        ("q_beta", {"a": 2, "b": 1, "q": 0.2}, 0.3, 0.6),
    ],
)
def test_quantiles(name, numbers, u, expected):
    value = parse_distribution({**numbers, "distribution": name}).quantile(u)
    assert value == pytest.approx(expected)
    assert type(value) is type(expected)


def test_ranges_in_a_grid():
    assert list(parse_distribution({"min": 2, "max": 4}).grid) == [2, 3, 4]
    steps = {"distribution": "q_uniform", "min": 0.1, "max": 0.4, "q": 0.1}
    assert parse_distribution(steps).grid == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize(
    ("low", "high", "q"), [(0.1, 0.4, 0.1), (0.1, 0.5, 0.1), (0, 1, 0.25), (32, 128, 32), (1, 2, 3)]
)
def test_a_quantised_grid_has_the_points_of_arange(low, high, q):
    steps = {"distribution": "q_uniform", "min": low, "max": high, "q": q}
    assert parse_distribution(steps).grid == pytest.approx(np.arange(low, high, q).tolist())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ([1, 2], r"write \{values: \[1, 2\]\}"),
        ({"vales": [1]}, "Did you mean values"),
        ({"values": []}, "one or more"),
        ({"values": "0, 1"}, "must be a list"),
        ({"values": [1], "min": 0}, "not min"),
        ({"values": [1, 2], "probabilities": [0.5, 0.6]}, "sum to 1"),
        ({"values": [1, 2], "probabilities": [1]}, "a list of 2"),
        ({"min": 0}, "needs max"),
        ({"min": 2, "max": 1}, "Swap"),
        ({"min": "0,1", "max": 1}, "min must be a finite number"),
        ({"min": 0.0, "max": math.nan}, "max must be a finite number"),
        ({"distribution": "loguniform", "min": 0, "max": 1}, "Did you mean log_uniform"),
        ({"distribution": "log_uniform", "min": 32, "max": 2048}, "use log_uniform_values"),
        ({"distribution": "log_uniform_values", "min": 0, "max": 1}, "min .* above 0"),
        ({"distribution": "int_uniform", "min": 0.5, "max": 3}, "whole numbers"),
        ({"distribution": "q_normal", "q": 0}, "q .* above 0"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(UsageError, match=message):
        parse_distribution(spec)
