"""A sweep's progress: bars on a terminal, and everywhere a line for each run that ends."""

from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column

from lirpg.errors import notify
from lirpg.runs.terminal import rounded
from lirpg.sweeps.trial import Trial

MAX_BARS = 12


class Display:
    def __init__(self, metric: str, done: int, total: int | None) -> None:
        self._metric, self._done, self._total = metric, done, total
        console = Console(stderr=True)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False, table_column=Column(ratio=3)),
            BarColumn(bar_width=None, table_column=Column(ratio=1)),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=console,
            expand=True,
            transient=True,
            refresh_per_second=1,
            disable=not console.is_terminal,
        )
        self._all = self._bars.add_task("runs", completed=done, total=total)
        self._tasks: dict[str, TaskID] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def show(self, running: Sequence[Trial]) -> None:
        if self._bars.disable:
            return
        shown = {trial.name: trial for trial in running[:MAX_BARS]}
        for name in self._tasks.keys() - shown.keys():
            self._bars.remove_task(self._tasks.pop(name))
        for name, trial in shown.items():
            if name not in self._tasks:
                self._tasks[name] = self._bars.add_task(trial.label, total=trial.config.total_steps)
            self._bars.update(self._tasks[name], completed=trial.summary().get("steps", 0))

    def ended(self, trial: Trial, problem: str) -> None:
        """`problem` is shown if the run failed."""
        self._done += 1
        self._bars.update(self._all, completed=self._done)
        result = f"{self._metric} {rounded(trial.score(self._metric))}"
        outcome = {
            "finished": f"{trial.label}: {result}",
            "stopped": f"stopped {trial.label} at step {trial.summary().get('steps')}: {result}",
            "different": f"DIFFERENT {trial.label}: {trial.difference}",
        }.get(trial.status(), f"FAILED {trial.label}: {problem}")
        notify(f"[{self._done}/{self._total or '?'}] {outcome}")
