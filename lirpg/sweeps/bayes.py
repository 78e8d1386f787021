"""Bayesian search with Optuna's TPE sampler.

The state is the list of points in `search.json`, and the scores in the run folders. The study is
rebuilt from them for each proposal, so a search that was killed needs no repair.
"""

import json
import math
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from lirpg.errors import UsageError, notify, reading, require
from lirpg.runs.folder import replace_text
from lirpg.sweeps.difference import compared
from lirpg.sweeps.search import PATIENCE, draw
from lirpg.sweeps.sweep_file import Sweep
from lirpg.sweeps.trial import Trial, make_trial

FORMAT_VERSION = 1
_EDGE = 1e-6  # a normal distribution has no quantile at 0 or 1
_GUIDED_TRIES = 5


class BayesianSearch:
    def __init__(self, sweep: Sweep, out: Path) -> None:
        self._optuna = require("optuna", "search", "method bayes")
        self._optuna.logging.set_verbosity(self._optuna.logging.WARNING)
        self._sweep, self._out, self._file = sweep, out, out / "search.json"
        self._space = {key: self._axis(key) for key in sorted(sweep.varied)}
        self._definitions = json.dumps(
            {key: sweep.definitions[key] for key in self._space}, default=str, sort_keys=True
        )
        self._points: list[dict[str, Any]] = []
        self._used_up = False
        self._scores: dict[str, float] = {}  # most metrics take a whole log to read
        self.trials: list[Trial] = []
        if self._file.exists():
            self._load()

    def _axis(self, key: str) -> Any:
        """A place in the list for a choice, and a quantile for anything else."""
        parameter, kinds = self._sweep.parameters[key], self._optuna.distributions
        if parameter.name == "categorical":
            return kinds.CategoricalDistribution(range(len(parameter.grid or ())))
        return kinds.FloatDistribution(_EDGE, 1 - _EDGE)

    def _trial(self, point: Mapping[str, Any]) -> Trial:
        values = draw(self._sweep, 0)  # for the constants
        for key, place in point.items():
            parameter = self._sweep.parameters[key]
            listed = parameter.grid if parameter.name == "categorical" else None
            values[key] = listed[place] if listed else parameter.quantile(place)
        return make_trial(self._sweep, values, self._out)

    def propose(self, running: Collection[str]) -> Trial | None:
        """A new run, or None when the search is over. `running` names the runs with no result."""
        if self._used_up or len(self.trials) >= (self._sweep.run_cap or math.inf):
            return None
        study, taken = self._study(running), {trial.name for trial in self.trials}
        for attempt in range(PATIENCE):
            if attempt == _GUIDED_TRIES:  # the sampler keeps coming back to what was tried
                study.sampler = self._optuna.samplers.RandomSampler(seed=len(taken))
            point = study.ask(self._space).params
            try:
                trial = self._trial(point)
            except UsageError:  # values that are each possible, but not together
                continue
            if trial.name not in taken:
                self._points.append(point)
                self.trials.append(compared(trial))
                self._save()
                return self.trials[-1]
        self._used_up = True
        notify(f"found only {len(taken)} different runs, so the search ends there")
        return None

    def _study(self, running: Collection[str]) -> Any:
        optuna, sweep = self._optuna, self._sweep
        with warnings.catch_warnings(action="ignore"):  # Optuna 4 calls constant_liar experimental
            sampler = optuna.samplers.TPESampler(
                seed=len(self.trials),
                n_startup_trials=min(10, max(2, (sweep.run_cap or 30) // 3)),
                constant_liar=True,  # keeps parallel workers apart
            )
        study = optuna.create_study(
            sampler=sampler, direction="maximize" if sweep.objective.maximize else "minimize"
        )
        for point, trial in zip(self._points, self.trials, strict=True):
            if trial.difference:  # its score says nothing of the point
                continue
            result = (
                {"state": optuna.trial.TrialState.RUNNING}
                if trial.name in running
                else {"value": self._score(trial)}
            )
            study.add_trial(
                optuna.trial.create_trial(params=point, distributions=self._space, **result)
            )
        return study

    def _score(self, trial: Trial) -> float:
        """By default a failed run ranks last, which steers the search away from it."""
        objective = self._sweep.objective
        if trial.name in self._scores:
            return self._scores[trial.name]
        score = trial.score(objective.name)
        if score is None and objective.impute != "worst":
            values = trial.history(objective.name).values()
            values = values[-1:] if objective.impute == "latest" else values
            score = (max if objective.maximize else min)(values, default=None)
        if score is None:
            return -math.inf if objective.maximize else math.inf
        return self._scores.setdefault(trial.name, score)

    def _save(self) -> None:
        state = {
            "format_version": FORMAT_VERSION,
            "parameters": json.loads(self._definitions),
            "points": {t.name: point for t, point in zip(self.trials, self._points, strict=True)},
        }
        replace_text(self._file, json.dumps(state, indent=1))

    def _load(self) -> None:
        with reading(self._file, "Restore it, or use another --out."):
            state = json.loads(self._file.read_bytes())
            if state["format_version"] != FORMAT_VERSION:
                raise ValueError("another version of lirpg wrote it")
            if same := state["parameters"] == json.loads(self._definitions):
                self._points = [dict(point) for point in dict(state["points"]).values()]
                self.trials = [self._trial(point) for point in self._points]
                same = [trial.name for trial in self.trials] == list(state["points"])
        if not same:
            raise UsageError(
                f"{self._out} holds a search with other parameters or settings. "
                "Change them back (run_cap may grow), or use another --out."
            )
