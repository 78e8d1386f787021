"""A compact file as a sweep's memory, which outlives the run folders."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from lirpg.errors import UsageError, notify
from lirpg.reports.compact import check_export_path, export, read_compact
from lirpg.reports.records import read_folder
from lirpg.sweeps.plan import Plan
from lirpg.sweeps.trial import SUMMARISED, Trial, folder_name


def recall(plan: Plan, path: Path) -> None:
    """Count as done the points that the file holds."""
    check_export_path(path)
    records = read_compact(path) if path.exists() else []
    held = defaultdict(list)
    for record in records if not plan.bayes else []:  # its points follow from its folder
        if record.status in ("finished", "stopped"):
            name = folder_name(record.flat, plan.sweep.varied)
            scores = {metric: record.score(metric) for metric in record.metrics}
            held[name].append(record.model_dump() | {"scores": scores})
    plan.recall(held)


def keep(trials: Iterable[Trial], path: Path, metric: str) -> None:
    """Add the finished and stopped runs that the file lacks."""
    records = []
    for trial in trials:
        if trial.exported is None and trial.done():
            try:
                records.append(
                    read_folder(trial.path, {}, [] if metric in SUMMARISED else [metric])
                )
            except UsageError as error:  # one damaged folder must not stop the other runs
                notify(f"warning: not exported: {error}")
    export(records, path)
