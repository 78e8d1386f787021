"""A compact file as a sweep's memory, which outlives the run folders."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from lirpg.errors import UsageError, notify
from lirpg.reports.compact import check_export_path, export, read_compact
from lirpg.reports.conditions import complete
from lirpg.reports.records import read_folder
from lirpg.sweeps.driver import Plan
from lirpg.sweeps.trial import Trial, folder_name


def recall(plan: Plan, path: Path) -> None:
    """Count as finished the points that the file holds."""
    check_export_path(path)
    records = read_compact(path) if path.exists() else []
    if plan.bayes:  # its points follow from the history in its folder
        return
    held = {
        folder_name(complete(record.config), plan.sweep.varied): record
        for record in reversed(records)  # the first run of a seed counts, as in a report
        if record.status == "finished"
    }
    plan.trials = [
        replace(trial, exported=held[trial.name].model_dump()) if trial.name in held else trial
        for trial in plan.trials
    ]


def keep(trials: Iterable[Trial], path: Path) -> None:
    """Add the finished runs that the file lacks."""
    records = []
    for trial in trials:
        if trial.exported is None and trial.finished():
            try:
                records.append(read_folder(trial.path, {}))
            except UsageError as error:  # one damaged folder must not stop the other runs
                notify(f"warning: not exported: {error}")
    export(records, path)
