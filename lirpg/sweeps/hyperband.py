"""`early_terminate`: wandb's brackets, and its cut at each.

A run judges itself at its log points, against its rivals' `metrics.jsonl`. The run folders are the
only shared state, so it works alike across processes and nodes, and after a kill.
"""

import bisect
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lirpg.errors import Stopped, notify
from lirpg.runs.folder import replace_text
from lirpg.sweeps.history import History

_RIVALS = ".rivals.json"


@dataclass(frozen=True)
class Hyperband:
    metric: str
    maximize: bool
    brackets: tuple[int, ...]  # how often the metric has been logged at each, in rising order
    eta: float
    strict: bool


def name_rivals(out: Path, names: Iterable[str]) -> None:
    """The folder may also hold runs of other sweeps, which are no measure for this one's."""
    replace_text(out / _RIVALS, json.dumps(list(names)), durable=False)


class Pruner:
    """The training callback that stops a run outside the best 1/eta of its latest bracket."""

    def __init__(self, rule: Hyperband, run: Path, total_steps: int) -> None:
        self._rule, self._run, self._total_steps = rule, run, total_steps
        self._own = History(run, rule.metric)
        self._rivals: dict[str, History] = {}
        self._passed: tuple[int, int] | None = None  # a bracket, and how many runs were in it

    def __call__(self, row: dict[str, Any]) -> None:
        rule = self._rule
        self._own.values()  # a resumed run's past
        self._own.add(row)
        own = self._own.values()
        reached = bisect.bisect_right(rule.brackets, len(own))
        if not reached or row["step"] >= self._total_steps:
            return
        bracket = rule.brackets[reached - 1]
        field = [own[bracket - 1], *self._rivals_at(bracket)]
        # The first run at a bracket has no rival there, so it is judged again as others arrive.
        if self._passed != (bracket, len(field)):
            self._passed = bracket, len(field)
            # wandb takes the best of all, but the first returns are means of a few episodes, and
            # one lucky value would shield a run that never learns.
            best = (max if rule.maximize else min)(own[bracket - 1 :])
            if self._prunes(field[0] if rule.strict else best, field):
                notify(
                    f"stopped by Hyperband: {rule.metric} was {field[0]:.4g} at bracket {bracket}, "
                    f"outside the best 1/{rule.eta:g} of {len(field)} runs"
                )
                raise Stopped

    def _rivals_at(self, bracket: int) -> list[float]:
        with suppress(OSError, ValueError):
            for name in set(json.loads((self._run.parent / _RIVALS).read_bytes())):
                if name != self._run.name and name not in self._rivals:
                    self._rivals[name] = History(self._run.parent / name, self._rule.metric)
        histories = (rival.values(enough=bracket) for rival in self._rivals.values())
        return [values[bracket - 1] for values in histories if len(values) >= bracket]

    def _prunes(self, value: float, field: list[float]) -> bool:
        """As in wandb, the first run past the best 1/eta sets the bar, and so goes on too."""
        rule = self._rule
        bar = sorted(field, reverse=rule.maximize)[int(1 / rule.eta * len(field))]
        return value < bar if rule.maximize else value > bar
