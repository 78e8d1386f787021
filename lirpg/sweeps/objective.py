"""A sweep file's `metric` and `early_terminate`: what ranks the runs, and when they end early."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lirpg.errors import UsageError, notify, suggest
from lirpg.sweeps.distributions import parse_number
from lirpg.sweeps.faults import Faults
from lirpg.sweeps.hyperband import Hyperband

_EXAMPLE = "Write metric: {name: final_return, goal: maximize}"
# Every other metric of lirpg's own has a slash in its name.
_PLAIN_NAMES = ("final_return", "episode_length", "success_rate", "episodes", "step")
_MAX_BRACKETS = 100


@dataclass(frozen=True)
class Objective:
    name: str = "final_return"
    maximize: bool = True
    target: float | None = None
    impute: str = "worst"  # which of its values a failed run counts as
    steers: bool = False  # whether the sweep's course depends on it

    def reached(self, score: float | None) -> bool:
        if score is None or self.target is None:
            return False
        return score >= self.target if self.maximize else score <= self.target

    def checked(self, has_user_code: bool, faults: Faults) -> "Objective":
        """Most names can be checked only against what the first runs log."""
        if has_user_code or "/" in self.name or self.name in _PLAIN_NAMES:
            return self
        problem = f"metric {self.name} is not supported, since no run logs it."
        if self.steers:
            faults.add(
                problem + (suggest(self.name, (*_PLAIN_NAMES, "eval/return")) or f" {_EXAMPLE}")
            )
        else:
            notify(f"{problem} This search does not depend on it, so final_return is shown")
        return Objective()


def parse_objective(metric: Any, steers: bool, faults: Faults) -> Objective:
    if metric is None and not steers:
        return Objective()
    if not isinstance(metric, dict) or not metric.get("name"):
        faults.add(f"metric needs a name. {_EXAMPLE}")
        return Objective()
    faults.unknown(metric, ("name", "goal", "target", "impute", "impute_while_running"), "metric.")
    target = None
    if metric.get("target") is not None:
        steers = True
        with faults.at():
            target = parse_number("metric.target", metric["target"])
    if steers and "goal" not in metric:
        faults.add(f"metric needs a goal, or wandb would minimise it. {_EXAMPLE}")
    goal = _word(metric, "metric.goal", ("maximize", "minimize"), faults)
    impute = _word(metric, "metric.impute", ("worst", "best", "latest"), faults)
    if str(metric.get("impute_while_running", False)).lower() != "false":
        notify("metric.impute_while_running has no effect: the search avoids running points anyway")
    return Objective(str(metric["name"]).strip(), goal == "maximize", target, impute, steers)


def _word(section: Mapping[str, Any], key: str, known: tuple[str, ...], faults: Faults) -> str:
    """One of `known`, and the first by default."""
    given = str(section.get(key.partition(".")[2], known[0])).strip().lower()
    if (word := given.replace("mise", "mize")) not in known:
        faults.add(f"{key} must be {' or '.join(known)}, not {given}.")
    return word


def parse_hyperband(rule: Any, objective: Objective, faults: Faults) -> Hyperband | None:
    example = "Write early_terminate: {type: hyperband, min_iter: 3}"
    if not isinstance(rule, dict):
        faults.add(f"early_terminate needs a type and min_iter. {example}")
        return None
    faults.unknown(rule, ("type", "min_iter", "max_iter", "s", "eta", "strict"), "early_terminate.")
    _word(rule, "early_terminate.type", ("hyperband",), faults)
    strict = _word(rule, "early_terminate.strict", ("false", "true"), faults) == "true"
    before, numbers = len(faults), {"eta": 3.0}
    for key in ("min_iter", "max_iter", "s", "eta"):
        if rule.get(key) is not None:
            with faults.at():
                numbers[key] = parse_number(f"early_terminate.{key}", rule[key])
                if numbers[key] < 1 or (key == "eta" and numbers[key] == 1):
                    least = "above 1" if key == "eta" else "at least 1"
                    raise UsageError(f"early_terminate.{key} must be {least}, not {rule[key]}.")
    if len(faults) > before:
        return None
    if not (brackets := _brackets(numbers)):
        faults.add(
            f"early_terminate needs min_iter, or s and a max_iter of at least eta. {example}"
        )
        return None
    return Hyperband(objective.name, objective.maximize, brackets, numbers["eta"], strict)


def _brackets(numbers: Mapping[str, float]) -> tuple[int, ...]:
    """Down from max_iter in s steps, or else up from min_iter."""
    eta, top = numbers["eta"], numbers.get("max_iter", 1e15)
    down = "max_iter" in numbers and "s" in numbers
    bracket = top / eta if down else numbers.get("min_iter", 0)
    found = set()
    for _ in range(min(int(numbers["s"]), _MAX_BRACKETS) if down else _MAX_BRACKETS):
        if 1 <= bracket <= top:
            found.add(int(bracket))
        bracket = bracket / eta if down else bracket * eta
    return tuple(sorted(found))
