"""The runs of a sweep: those that are known, and where the later ones come from."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lirpg.sweeps.bayes import BayesianSearch
from lirpg.sweeps.difference import compared
from lirpg.sweeps.sweep_file import Sweep
from lirpg.sweeps.trial import Trial


@dataclass
class Plan:
    sweep: Sweep
    out: Path
    trials: list[Trial] = field(default_factory=list)  # a search adds to them as it goes
    probes: list[Trial] = field(default_factory=list)  # stand-ins for the runs not yet chosen
    bayes: BayesianSearch | None = None
    draws: Iterator[Trial] | None = None  # a random search with no end
    exported: Mapping[str, Sequence[dict[str, Any]]] = field(default_factory=dict)  # by run name

    @property
    def size(self) -> int | None:
        """None for a search that goes on until it is stopped."""
        if not self.probes:
            return len(self.trials)
        return self.sweep.run_cap and max(len(self.trials), self.sweep.run_cap)

    def recall(self, exported: Mapping[str, Sequence[dict[str, Any]]]) -> None:
        """Compare the points with what their folders, and these summaries, hold."""
        self.exported = exported
        self.trials[:] = map(self._recalled, self.trials)
        while self.draws and (trial := next(self.draws, None)):
            if trial.name not in exported and not trial.path.exists():
                self.draws = itertools.chain([trial], self.draws)
                break
            self.trials.append(self._recalled(trial))

    def _recalled(self, trial: Trial) -> Trial:
        held = [compared(replace(trial, exported=s)) for s in self.exported.get(trial.name, ())]
        best = min(held, key=lambda t: (t.status() != "finished", not t.done()), default=None)
        return best or compared(trial)

    def propose(self, running: Collection[str]) -> Trial | None:
        """Add a run, if the search has another."""
        if self.bayes:
            return self.bayes.propose(running)
        if self.draws and (trial := next(self.draws, None)):
            self.trials.append(self._recalled(trial))
            return self.trials[-1]
        return None
