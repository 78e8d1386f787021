"""How the runs of a sweep have ended."""

import shlex
from collections.abc import Iterable, Iterator

from lirpg.errors import Interrupted, RunError, notify, suggest
from lirpg.runs.terminal import rounded
from lirpg.sweeps.objective import Objective
from lirpg.sweeps.trial import Trial

MAX_NAMED = 20


class Tally:
    def __init__(self, objective: Objective, trials: Iterable[Trial]) -> None:
        self._objective = objective
        self.ended: dict[str, tuple[Trial, str]] = {}  # each with its status, by name
        self._scores: list[tuple[float, str]] = []
        self._without_metric: list[Trial] = []
        self.winner: Trial | None = None  # the first to meet the target
        self.interruption: Interrupted | None = None
        for trial in trials:
            if trial.done() or trial.difference:
                self.add(trial)

    def add(self, trial: Trial) -> None:
        self.ended[trial.name] = (
            trial,
            trial.status() if trial.done() or trial.difference else "failed",
        )
        if (score := trial.score(self._objective.name)) is not None:
            self._scores.append((score, trial.label))
        elif trial.done() and trial.exported is None:
            self._without_metric.append(trial)
        if not self.winner and self._objective.reached(score):
            self.winner = trial

    def having(self, *statuses: str) -> list[Trial]:
        return [trial for trial, status in self.ended.values() if status in statuses]

    def so_far(self) -> str:
        words = {
            "finished": "already finished",
            "stopped": "stopped early",
            "different": "different",
        }
        counts = {word: len(self.having(status)) for status, word in words.items()}
        return "".join(f", {count} {word}" for word, count in counts.items() if count)

    def check_metric(self, patience: int = 3) -> None:
        """A baseline may lack a metric that other points log, so one run does not settle it."""
        if self._scores or len(self._without_metric) < patience:
            return
        name, history = self._objective.name, self._without_metric[0].history("step")
        history.values()
        hint = suggest(name, history.names) or f" They log {', '.join(sorted(history.names))}."
        if self._objective.steers:
            raise RunError(f"no run has logged the metric {name}.{hint}")
        if patience == 1:
            notify(f"no run has logged the metric {name}.{hint}")

    def lines(self, total: int, with_best: bool, results: str) -> Iterator[str]:
        objective, stopped = self._objective, len(self.having("stopped"))
        early = f", and {stopped} stopped early" if stopped else ""
        yield f"{len(self.having('finished'))} of {total} runs finished{early}."
        for trial in self.having("failed"):
            yield f"Failed: {trial.label} (see {trial.log})"
        yield from differences(self.having("different"))
        if self.winner:
            yield f"{objective.name} met its target of {objective.target} at {self.winner.label}"
        if self._scores and with_best:
            score, label = (max if objective.maximize else min)(self._scores)
            yield f"Best {objective.name}: {rounded(score)}, at {label}"
        if self.having("finished"):
            yield f"To compare them: lirpg report {shlex.quote(results)} --out=report"


def differences(trials: Iterable[Trial]) -> Iterator[str]:
    different = [trial for trial in trials if trial.difference]
    for trial in different[:MAX_NAMED]:
        place = trial.path if trial.path.exists() else "in the export"
        yield f"Different: {trial.label}: {trial.difference} ({place})"
    if different:
        yield (
            f"{len(different)} of the runs are no longer the sweep's points, and were left as they "
            "are. Undo the change, or move them away to have them made again."
        )
