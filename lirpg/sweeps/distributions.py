"""What one parameter of a sweep ranges over, under wandb's names and rules.

Each distribution is its quantile function, so random and Bayesian search both work on (0, 1).
"""

import bisect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from lirpg.errors import UsageError, suggest

MAX_RUNS = 10_000


@dataclass(frozen=True)
class Distribution:
    name: str
    quantile: Callable[[float], Any]
    grid: Sequence[Any] | None = None  # the values that a grid visits, if it can
    choices: Sequence[Any] | None = None  # the values, where the file lists them

    def probes(self, in_grid: bool = False) -> Sequence[Any]:
        """The values to check before a sweep starts: every choice, or a range's middle and ends."""
        if self.choices:
            return self.choices
        if in_grid and self.grid:
            return [self.grid[0], self.grid[-1]]
        places = [0.5] if "normal" in self.name else [0.5, 0.001, 0.999]  # it has no ends
        return [self.quantile(u) for u in places]


def _uniform(u: float, low: float, high: float) -> float:
    return low + u * (high - low)


def _log_uniform(u: float, low: float, high: float) -> float:
    return math.exp(_uniform(u, low, high))


def _log_uniform_values(u: float, low: float, high: float) -> float:
    return min(max(_log_uniform(u, math.log(low), math.log(high)), low), high)


def _normal(u: float, mu: float, sigma: float) -> float:
    return mu + sigma * NormalDist().inv_cdf(u)


def _beta(u: float, a: float, b: float) -> float:
    from scipy.special import betaincinv

    return float(betaincinv(a, b, u))


_BOUNDS = {"min": None, "max": None}
_MOMENTS = {"mu": 0, "sigma": 1}
# name: (quantile function, its arguments with their defaults)
_NUMERIC: dict[str, tuple[Callable[[float, Any, Any], float], Mapping[str, int | None]]] = {
    "int_uniform": (lambda u, low, high: low + int(u * (high - low + 1)), _BOUNDS),
    "uniform": (_uniform, _BOUNDS),
    "log_uniform": (_log_uniform, _BOUNDS),
    "log_uniform_values": (_log_uniform_values, _BOUNDS),
    "inv_log_uniform": (lambda u, low, high: _log_uniform(u, -high, -low), _BOUNDS),
    "inv_log_uniform_values": (_log_uniform_values, _BOUNDS),  # 1/x is log-uniform when x is
    "normal": (_normal, _MOMENTS),
    "log_normal": (lambda u, mu, sigma: math.exp(_normal(u, mu, sigma)), _MOMENTS),
    "beta": (_beta, {"a": 1, "b": 1}),
}
_QUANTISED = [f"q_{name}" for name in _NUMERIC if not name.startswith(("int_", "inv_"))]
_LISTED = {
    "constant": ("value",),
    "categorical": ("values",),
    "categorical_w_probabilities": ("values", "probabilities"),
}
_KEYS = ("distribution", "value", "values", "probabilities", "min", "max", "mu", "sigma", "q")


def parse_distribution(spec: Any) -> Distribution:
    if not isinstance(spec, dict):
        key = "values" if isinstance(spec, list) else "value"
        raise UsageError(f"write {{{key}: {spec}}}, or give a distribution.")
    given = dict(spec)
    name = str(given.pop("distribution", None) or _implied(given)).strip().lower()
    if name == "categorical" and "probabilities" in given:
        name = "categorical_w_probabilities"
    if name in _LISTED:
        _expect(name, given, dict.fromkeys(_LISTED[name]))
        return _listed(name, given)
    if name in _NUMERIC or name in _QUANTISED:
        return _numeric(name, given)
    known = [*_LISTED, *_NUMERIC, *_QUANTISED]
    hint = suggest(name, known) or f" Use one of {', '.join(known)}."
    raise UsageError(f"distribution {name} is not supported.{hint}")


def _implied(given: Mapping[str, Any]) -> str:
    if "values" in given:
        return "categorical"
    if "value" in given:
        return "constant"
    if "min" in given or "max" in given:
        whole = all(isinstance(unquoted(given.get(bound)), int) for bound in _BOUNDS)
        return "int_uniform" if whole else "uniform"
    hint = "".join(suggest(str(key), _KEYS) for key in list(given)[:1] if key not in _KEYS)
    raise UsageError(f"give it value, values, min and max, a distribution or parameters.{hint}")


def _expect(name: str, given: Mapping[str, Any], defaults: Mapping[str, int | None]) -> None:
    if extra := [str(key) for key in given if key not in defaults]:
        raise UsageError(f"{name} takes {' and '.join(defaults)}, not {' or '.join(extra)}.")
    if missing := [key for key, value in defaults.items() if value is None and key not in given]:
        raise UsageError(f"{name} needs {' and '.join(missing)}.")


def _listed(name: str, given: Mapping[str, Any]) -> Distribution:
    values = [given["value"]] if name == "constant" else given["values"]
    if not isinstance(values, list) or not values:
        raise UsageError("values must be a list of one or more, such as [1, 2].")
    weights = given.get("probabilities", [1 / len(values)] * len(values))
    if not isinstance(weights, list) or len(weights) != len(values):
        raise UsageError(f"probabilities must be a list of {len(values)}, one for each value.")
    weights = [parse_number("each probability", weight) for weight in weights]
    if min(weights) < 0 or not math.isclose(sum(weights), 1, abs_tol=1e-6):
        raise UsageError("probabilities must sum to 1, and none can be negative.")
    edges = list(itertools.accumulate(weights))

    def quantile(u: float) -> Any:
        return values[bisect.bisect_right(edges, u * edges[-1])]

    return Distribution(name, quantile, None if "probabilities" in given else values, values)


def _numeric(name: str, given: Mapping[str, Any]) -> Distribution:
    function, defaults = _NUMERIC[name.removeprefix("q_")]
    if name in _QUANTISED:
        defaults = {**defaults, "q": 1}
    _expect(name, given, defaults)
    numbers = {key: parse_number(key, given.get(key, default)) for key, default in defaults.items()}
    _check_ranges(name, numbers)
    step = numbers.pop("q", None)
    first, second = numbers.values()
    grid: Sequence[Any] | None = None
    if name == "int_uniform":
        first, second = int(first), int(second)
        grid = range(first, second + 1)
    elif name == "q_uniform" and step and (steps := (second - first) / step) <= MAX_RUNS:
        # The length of np.arange, as in wandb: it reaches max only where rounding lets it.
        grid = [_tidy(first + i * step) for i in range(max(1, math.ceil(steps)))]

    def quantile(u: float) -> float:
        value = function(u, first, second)
        return value if step is None else _tidy(round(value / step) * step)

    try:
        for extreme in (1e-12, 1 - 1e-12):
            quantile(extreme)
    except OverflowError:
        raise UsageError(
            f"{name} overflows. If its numbers are values, not their logarithms, "
            "use log_uniform_values."
        ) from None
    return Distribution(name, quantile, grid)


def _check_ranges(name: str, numbers: Mapping[str, float]) -> None:
    if "min" in numbers and numbers["min"] > numbers["max"]:
        raise UsageError(f"min ({numbers['min']}) is above max ({numbers['max']}). Swap them.")
    for key in ("q", "sigma", "a", "b", *(["min"] if name.endswith("_values") else [])):
        if numbers.get(key, 1) <= 0:
            raise UsageError(f"{key} of {name} must be above 0.")
    if name == "int_uniform" and not all(
        number % 1 == 0 and abs(number) < 2**53 for number in numbers.values()
    ):
        raise UsageError("min and max of int_uniform must be whole numbers below 2^53.")


def unquoted(value: Any) -> Any:
    """A number in quotes as that number."""
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(value)
    return value


def parse_number(key: str, value: Any) -> float:
    value = unquoted(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise UsageError(f"{key} must be a finite number, such as 0.001, not {value!r}.")
    return value


def _tidy(value: float) -> float:
    """3 × 0.1 as 0.3."""
    return value if isinstance(value, int) else float(f"{value:.12g}")
