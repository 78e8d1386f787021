"""The three stages: learn the weights, try fixed candidates, and test the best on new seeds."""

import json
import os
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lirpg import streams
from lirpg.config import Config
from lirpg.config.loading import validate
from lirpg.config.yaml_io import dump_yaml
from lirpg.errors import UsageError, notify, said_once
from lirpg.reports.output import OutputFolder
from lirpg.runs.folder import RunFolder
from lirpg.sweeps import driver
from lirpg.sweeps.trial import Trial
from lirpg.training import launch
from lirpg.tuning import stages
from lirpg.tuning.candidates import Candidates, Weights
from lirpg.tuning.page import tuning_page
from lirpg.tuning.result import SIGNIFICANT, Finding, Tuned, finding, interval

_FILES = "config.yaml", "tune.json"
_LEAST = 6  # runs: one to learn, one to try, and two seeds to test
_ROUND = 4  # candidates that are tried before the search moves to the best of them
# Of the gain's interval. A candidate with no evidence behind it is a guess, and must do more.
_CONFIDENCE, _CONFIDENCE_OF_A_GUESS = 0.9, 0.98


class Budget(NamedTuple):
    learning: int
    search: int
    seeds: int  # of the last stage, which has two runs for each

    @staticmethod
    def of(runs: int) -> "Budget":
        learning, seeds = min(runs // 6, 4), min(runs // 3, 8)
        return Budget(learning, runs - learning - 2 * seeds, seeds)


def tune(config: Config, out: str | os.PathLike[str], budget: int = 12, workers: int = 1) -> Tuned:
    """Find weights for the config's terms with `budget` runs of its length, in the folder `out`.

    The terms with `learn` are tuned, or all of them if none has it. A call that was stopped goes
    on when it is repeated.
    """
    config, path = launch.checked(config), Path(os.path.abspath(os.path.expanduser(out)))
    for name, value, least in (("budget", budget, _LEAST), ("workers", workers, 1)):
        if not isinstance(value, int) or value < least:
            raise UsageError(f"{name} must be a whole number from {least} up, not {value!r}.")
    if RunFolder(path).summary.exists() or RunFolder(path).manifest.exists():
        raise UsageError(f"{path} is the folder of a run. Use another --out.")
    tuning, folder = _Tuning(config, path, workers), OutputFolder(path, "tune", _FILES)
    if not config.env.vector_factory:  # whose one simulator is for a run's own process to make
        launch.validate(tuning.learning(config.seed))
    with streams.forgiving(), said_once("run folder"), driver.claim(path):
        tuned = tuning.run(Budget.of(budget))
        recommended = tuning.fixed(tuned.weights, config.seed).model_dump(exclude={"run_dir"})
        contents = dump_yaml(recommended), json.dumps(tuned.as_json(), indent=2) + "\n"
        page = tuning_page(tuned, config.env.id, tuning.paths)
        folder.write(dict(zip(_FILES, contents, strict=True)) | {"index.html": page})
    return tuned


class _Tuning:
    def __init__(self, config: Config, out: Path, workers: int) -> None:
        if config.lifetime.episodes:
            raise UsageError("tune trains single agents. Remove lifetime.episodes.")
        marked = {name: term for name, term in config.terms.items() if term.learn} or config.terms
        self.terms = {n: t for n, t in marked.items() if not (t.load_from or t.limited)}
        if not self.terms:
            raise UsageError(
                "the config has no weight to tune. List the reward's terms, as in "
                "terms.speed: {key: reward_forward, weight: 1}. One with load_from, at_most or "
                "at_least is left as it is."
            )
        self.config, self.out, self.workers, self.steps = config, out, workers, 0
        self.own = {name: term.weight for name, term in config.terms.items() if not term.load_from}
        if not self._trainable(self.own):
            raise UsageError(
                "every weight is 0, so there is no reward of yours for tune to compare with. "
                "Give each term your best guess at its weight."
            )

    def learning(self, seed: int) -> Config:
        """A weight for each state could not be written down, so one number is learned instead."""
        fitted = {name for name, term in self.terms.items() if term.learn == "regression"}
        terms = {name: {"learn": "regression" if name in fitted else True} for name in self.terms}
        every = min(self.config.log_every, max(1, self.config.total_steps // 20))
        meta = self.config.meta.model_dump() | {"frozen": False}
        return self._with(terms, seed=seed, log_every=every, meta=meta)

    def fixed(self, weights: Weights, seed: int) -> Config:
        terms = {name: {"weight": weights[name], "learn": False} for name in self.terms}
        return self._with(terms, seed=seed)

    def _with(self, terms: dict[str, Any], **keys: Any) -> Config:
        settings: dict[str, Any] = self.config.model_dump() | {"run_dir": None} | keys
        for name, changes in terms.items():
            settings["terms"][name] |= changes
        return validate(settings)

    def run(self, budget: Budget) -> Tuned:
        first = self.config.seed
        notify(f"stage 1 of 3: learning the weights (runs: {budget.learning})")
        seeds = range(first, first + budget.learning)
        learners = self._train("learn", [("learned", self.learning(seed)) for seed in seeds])
        logged = pd.concat(dict(enumerate(map(stages.metrics, learners))))  # by run and step
        self.paths = [path.droplevel(0) for _, path in self._of(logged, "weight").groupby(level=0)]
        terms = self._findings(logged)

        notify(f"stage 2 of 3: trying candidates with fixed weights (runs: {budget.search})")
        search = self._search(logged, budget.search, seeds.stop)
        best = max(search, key=lambda tried: tried[1])[0]

        notify(f"stage 3 of 3: testing the best beside your own weights (runs: {2 * budget.seeds})")
        seeds, arms = range(seeds.stop + 1, seeds.stop + 1 + budget.seeds), (self.own, best)
        named = dict(zip(("own", "candidate"), arms, strict=True))
        runs = [(name, self.fixed(weights, s)) for name, weights in named.items() for s in seeds]
        tested = self._train("test", runs)
        trials = {"own": tested[: len(seeds)], "candidate": tested[len(seeds) :]}
        scores = {arm: list(map(stages.score, own)) for arm, own in trials.items()}
        broken = {arm: stages.breaches(own) for arm, own in trials.items()}
        supported = any(abs(term.significance) > SIGNIFICANT for term in terms.values())
        confidence = _CONFIDENCE if supported else _CONFIDENCE_OF_A_GUESS
        gain = interval(scores["candidate"], scores["own"], confidence)
        return Tuned(self.out, *arms, list(seeds), scores, gain, terms, search, self.steps, broken)

    def _train(self, stage: str, runs: list[tuple[str, Config]]) -> list[Trial]:
        trials = stages.train(self.out / stage, runs, self.workers)
        self.steps += sum(trial.summary()["steps"] for trial in trials)
        return trials

    def _of(self, logged: pd.DataFrame, quantity: str) -> pd.DataFrame:
        """The metrics terms/NAME/`quantity`, with a column for each name that is tuned."""
        names = {f"terms/{name}/{quantity}": name for name in self.terms}
        return logged.reindex(columns=list(names)).rename(columns=names).astype(float)

    def _findings(self, logged: pd.DataFrame) -> dict[str, Finding]:
        tables = [self._of(logged, name) for name in ("weight", "correlation", "correlation_error")]
        return {
            name: finding(self.own[name], *(table[name].unstack(0) for table in tables))
            for name in self.terms
        }

    def _search(self, logged: pd.DataFrame, count: int, seed: int) -> list[tuple[Weights, float]]:
        """All on one seed, so that they differ by their weights alone."""
        candidates = Candidates(self.terms, self.paths, self.config.seed)
        slopes, shares = self._of(logged, "slope").mean(), self._of(logged, "share").max()
        learned = candidates.learned(*np.nan_to_num([slopes, shares]))
        search, best = list[tuple[Weights, float]](), self.own
        while len(search) < count:
            proposed = (self.own | each for each in chain(learned, candidates.near(best)))
            wanted = min(_ROUND, count - len(search))
            if not (chosen := list(islice(filter(self._trainable, proposed), wanted))):
                break
            numbered = enumerate(chosen, len(search) + 1)
            runs = [(f"candidate{place}", self.fixed(each, seed)) for place, each in numbered]
            search += zip(chosen, map(stages.score, self._train("search", runs)), strict=True)
            best = max(search, key=lambda tried: tried[1])[0]
        if not search:
            raise UsageError("min and max leave no room for other weights. Widen them.")
        return search

    def _trainable(self, weights: Weights) -> bool:
        """Weights that are all 0 may leave no reward."""
        try:
            return bool(self.fixed(weights, 0))
        except UsageError:
            return False
