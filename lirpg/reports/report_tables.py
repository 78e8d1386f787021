"""The tables of a report."""

import math
from collections.abc import Sequence

from lirpg.reports.comparison import RETURNS, STOPPED, Comparison, Result, counted
from lirpg.reports.grouping import Group, differing_keys
from lirpg.reports.naming import spell
from lirpg.reports.stats import Estimate
from lirpg.reports.tables import Cell, Table


def results_table(comparison: Comparison) -> Table:
    """For programs: unrounded."""
    rows: list[list[Cell]] = [
        [r.group.task, r.group.method, len(r.scores), float(r.scores.mean()), *map(float, r.iqm)]
        for r in comparison.every_result
    ]
    return Table(["env", "method", "seeds", "mean", "iqm", "low", "high"], rows)


def scores_table(comparison: Comparison) -> Table:
    """For people. A group with no score keeps its row, so that its absence is seen."""
    rows: list[list[Cell]] = []
    decimals = {
        task: decimals_for([r.iqm for r in results.values()])
        for task, results in comparison.results.items()
    }
    for group in comparison.groups:
        if (result := comparison.results.get(group.task, {}).get(group.method)) is None:
            note = STOPPED if _stopped(group) == len(group.runs) else "every run left out"
            rows.append([group.task, group.method, 0, "", "", "", note])
            continue
        mean = f"{result.scores.mean():z.{decimals[group.task]}f}"
        numbers = [mean, *rounded(result.iqm, decimals[group.task])]
        rows.append([group.task, group.method, len(result.scores), *numbers, _note([result])])
    return _with_notes(["Task", "Method", "Seeds", "Mean", "IQM", "95% interval"], rows, 2)


def improvement_table(comparison: Comparison) -> Table:
    baseline = comparison.baseline
    rows: list[list[Cell]] = []
    for method, estimate in comparison.improvement.items():
        tasks = comparison.of(method, baseline)
        note = _note([task[name] for task in tasks for name in (method, baseline)])
        rows.append([method, len(tasks), *rounded(estimate, 2), note])
    return _with_notes(["Method", "Tasks", f"P(beats {baseline})", "95% interval"], rows, 1)


def aggregate_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = []
    for method, estimate in comparison.aggregate.items():
        results = [task[method] for task in comparison.of(method)]
        runs = sum(len(result.scores) for result in results)
        rows.append([method, len(results), runs, *rounded(estimate, 2), _note(results)])
    return _with_notes(["Method", "Tasks", "Runs", "Normalised IQM", "95% interval"], rows, 1)


def settings_table(comparison: Comparison) -> Table:
    """Names are short, so this is where every difference between the groups shows."""
    groups = comparison.groups
    keys = dict.fromkeys(differing_keys(groups) + differing_keys(groups, within="method"))
    keys.pop("env.id", None)
    rows = [
        [g.task, g.method, *(spell(g.settings[key]) if key in g.settings else "" for key in keys)]
        for g in groups
    ]
    return Table(["Task", "Method", *keys], rows)


def runs_table(comparison: Comparison) -> Table:
    facts = ["seed", "status", "steps", "final_return", "eval_return", "wall_seconds", "git_commit"]
    chosen = {comparison.options.scored} - RETURNS.keys()
    rows = [
        [
            group.task,
            group.method,
            *(getattr(run, fact) for fact in facts),
            *(run.score(metric) for metric in chosen),
            comparison.left_out.get(run.source),
            run.source,
        ]
        for group in comparison.groups
        for run in group.runs
    ]
    return Table(["env", "method", *facts, *chosen, "left_out", "source"], rows)


def decimals_for(estimates: Sequence[Estimate]) -> int:
    """Enough for three digits of the middling value."""
    size = sorted(abs(float(estimate.value)) for estimate in estimates)[len(estimates) // 2]
    return min(6, max(0, 2 - math.floor(math.log10(size)))) if size else 2


def rounded(estimate: Estimate, decimals: int) -> list[str]:
    value, low, high = (f"{float(number):z.{decimals}f}" for number in estimate)
    return [value, "none" if math.isnan(estimate.low) else f"[{low}, {high}]"]


def _note(results: Sequence[Result]) -> str:
    flags = ["few seeds"] * any(result.few_seeds for result in results)
    stopped = sum(_stopped(result.group) for result in results)
    counts = {"left out": sum(result.left_out for result in results) - stopped, STOPPED: stopped}
    return ", ".join(flags + [f"{counted(n, 'run')} {why}" for why, n in counts.items() if n])


def _stopped(group: Group) -> int:
    return sum(run.status == "stopped" for run in group.runs)


def _with_notes(header: list[str], rows: list[list[Cell]], first_number: int) -> Table:
    """Each row ends with a note. That column is dropped when no row has one."""
    numeric = range(first_number, len(header))
    if any(row[-1] for row in rows):
        return Table([*header, "Note"], rows, numeric)
    return Table(header, [row[:-1] for row in rows], numeric)
