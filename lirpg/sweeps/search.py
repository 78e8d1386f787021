"""Grid and random search, whose runs do not depend on any result."""

import math
import random
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lirpg.errors import UsageError, notify
from lirpg.sweeps.distributions import MAX_RUNS
from lirpg.sweeps.sweep_file import Sweep
from lirpg.sweeps.trial import Trial, make_trial

PATIENCE = 300  # draws in a row that give no new run, after which the space counts as used up


class Points:
    """Makes trials, and passes over the points whose values cannot go together."""

    def __init__(self, sweep: Sweep, out: Path) -> None:
        self._sweep, self._out = sweep, out
        self._possible = False
        self._reasons: list[str] = []

    def trial(self, values: Mapping[str, Any]) -> Trial | None:
        try:
            trial = make_trial(self._sweep, values, self._out)
        except UsageError as error:
            self._reasons.append(str(error))
            return None
        self._possible = True
        return trial

    def account(self, counted: bool = False) -> None:
        """Refuse a sweep with no possible point, and otherwise say what was passed over."""
        if self._reasons and not self._possible:
            raise UsageError(f"no point of the sweep is possible. For one, {self._reasons[0]}")
        if self._reasons:
            which = f"{len(self._reasons)} of the grid's points" if counted else "the points"
            notify(f"passing over {which} that cannot run, such as {self._reasons[0]}")


def grid(sweep: Sweep, out: Path) -> list[Trial]:
    # The seed changes last, so that a sweep cut short has seen every setting equally often.
    keys = sorted(sweep.parameters, key=lambda key: key != "seed")[::-1]
    axes = {key: sweep.parameters[key].grid or () for key in keys}
    size = math.prod(map(len, axes.values()))
    if size > MAX_RUNS and sweep.run_cap is None:
        raise UsageError(
            f"the grid has {size:,} points, and the limit is {MAX_RUNS:,}. "
            "Split it, give --count, or use method random."
        )
    trials: dict[str, Trial] = {}
    points, repeats = Points(sweep, out), 0
    for index in range(min(size, MAX_RUNS)):
        values = {}
        for key, axis in axes.items():
            index, place = divmod(index, len(axis))
            values[key] = axis[place]
        if trial := points.trial(values):
            repeats += trials.setdefault(trial.name, trial) is not trial
        if len(trials) == sweep.run_cap:
            break
    points.account(counted=True)
    if repeats:
        notify(
            f"left out {repeats} of the grid's points: they differ from another point "
            "only in keys that their learner and reward never read"
        )
    return list(trials.values())


def draw(sweep: Sweep, index: int) -> dict[str, Any]:
    """The same values every time, whatever the other parameters are, so a search can go on."""
    return {
        key: distribution.quantile(random.Random(f"{key} {index}").random())
        for key, distribution in sweep.parameters.items()
    }


def sample(sweep: Sweep, out: Path) -> Iterator[Trial]:
    seen: set[str] = set()
    points, index, last_new = Points(sweep, out), 0, 0
    while len(seen) != sweep.run_cap:
        if index - last_new > PATIENCE:
            notify(f"found only {len(seen)} different runs, so the search ends there")
            return
        trial = points.trial(draw(sweep, index))
        index += 1
        if trial and trial.name not in seen:
            seen.add(trial.name)
            last_new = index
            yield trial


def probes(sweep: Sweep, out: Path) -> list[Trial]:
    """A possible point, where one is found, for every choice and both ends of every range."""
    points, found = Points(sweep, out), []
    centre = {key: parameter.probes()[0] for key, parameter in sweep.parameters.items()}
    others = [centre, *(draw(sweep, index) for index in range(PATIENCE))]
    moves = [{key: value} for key in sweep.varied for value in sweep.parameters[key].probes()]
    for move in [{}, *moves]:
        tries = others[: PATIENCE // 10] if move else others
        if trial := next(filter(None, (points.trial(rest | move) for rest in tries)), None):
            found.append(trial)
    points.account()
    return found
