"""Grid and random search, whose runs are all known before the first one starts."""

import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lirpg.errors import UsageError, notify
from lirpg.sweeps.distributions import MAX_RUNS
from lirpg.sweeps.sweep_file import Sweep
from lirpg.sweeps.trial import Trial, make_trial

PATIENCE = 300  # draws in a row that repeat a run, after which the space counts as used up


def grid(sweep: Sweep, out: Path) -> list[Trial]:
    # The seed changes last, so that a sweep cut short has seen every setting equally often.
    keys = sorted(sweep.parameters, key=lambda key: key != "seed")[::-1]
    axes = {key: sweep.parameters[key].grid or () for key in keys}
    size = math.prod(map(len, axes.values()))
    if size > MAX_RUNS and sweep.run_cap is None:
        raise UsageError(
            f"the grid has {size:,} points, and the limit is {MAX_RUNS:,}. "
            "Split it, or use method random with a run_cap."
        )
    trials: dict[str, Trial] = {}
    repeats = 0
    for index in range(min(size, MAX_RUNS)):
        values = {}
        for key, axis in axes.items():
            index, place = divmod(index, len(axis))
            values[key] = axis[place]
        trial = make_trial(sweep, values, out)
        repeats += trials.setdefault(trial.name, trial) is not trial
        if len(trials) == sweep.run_cap:
            break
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
    index = last_new = 0
    while len(seen) != sweep.run_cap:
        if index - last_new > PATIENCE:
            notify(f"found only {len(seen)} different runs, so the search stops short of run_cap")
            return
        trial = make_trial(sweep, draw(sweep, index), out)
        index += 1
        if trial.name not in seen:
            seen.add(trial.name)
            last_new = index
            yield trial
