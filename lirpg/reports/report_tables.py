"""The tables of a report."""

import math
from collections.abc import Iterator, Sequence

from lirpg.reports.comparison import Comparison, Result, counted
from lirpg.reports.grouping import differing_keys
from lirpg.reports.naming import spell
from lirpg.reports.stats import Estimate
from lirpg.reports.tables import Cell, Table


def _results(comparison: Comparison) -> Iterator[Result]:
    for by_method in comparison.results.values():
        yield from by_method.values()


def results_table(comparison: Comparison) -> Table:
    """For programs: unrounded."""
    rows: list[list[Cell]] = [
        [r.group.task, r.group.method, len(r.scores), float(r.scores.mean()), *map(float, r.iqm)]
        for r in _results(comparison)
    ]
    return Table(["env", "method", "seeds", "mean", "iqm", "low", "high"], rows)


def scores_table(comparison: Comparison) -> Table:
    """For people. A group with no score keeps its row, so that its absence is seen."""
    rows: list[list[Cell]] = []
    decimals = {task: _decimals(list(r.values())) for task, r in comparison.results.items()}
    for group in comparison.groups:
        if (result := comparison.results.get(group.task, {}).get(group.method)) is None:
            rows.append([group.task, group.method, 0, "", "", "", "every run left out"])
            continue
        mean = f"{result.scores.mean():z.{decimals[group.task]}f}"
        numbers = [mean, *_rounded(result.iqm, decimals[group.task])]
        rows.append([group.task, group.method, len(result.scores), *numbers, _note([result])])
    return _with_notes(["Task", "Method", "Seeds", "Mean", "IQM", "95% interval"], rows, 2)


def improvement_table(comparison: Comparison) -> Table:
    baseline = comparison.baseline
    rows: list[list[Cell]] = []
    for method, estimate in comparison.improvement.items():
        tasks = comparison.of(method, baseline)
        note = _note([task[name] for task in tasks for name in (method, baseline)])
        rows.append([method, len(tasks), *_rounded(estimate, 2), note])
    return _with_notes(["Method", "Tasks", f"P(beats {baseline})", "95% interval"], rows, 1)


def aggregate_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = []
    for method, estimate in comparison.aggregate.items():
        results = [task[method] for task in comparison.of(method)]
        runs = sum(len(result.scores) for result in results)
        rows.append([method, len(results), runs, *_rounded(estimate, 2), _note(results)])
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
    rows = [
        [
            group.task,
            group.method,
            *(getattr(run, fact) for fact in facts),
            comparison.left_out.get(run.source),
            run.source,
        ]
        for group in comparison.groups
        for run in group.runs
    ]
    return Table(["env", "method", *facts, "left_out", "source"], rows)


def _decimals(results: Sequence[Result]) -> int:
    """Enough for three digits of a task's middling score."""
    size = sorted(abs(float(result.iqm.value)) for result in results)[len(results) // 2]
    return min(6, max(0, 2 - math.floor(math.log10(size)))) if size else 2


def _rounded(estimate: Estimate, decimals: int) -> list[str]:
    value, low, high = (f"{float(number):z.{decimals}f}" for number in estimate)
    return [value, "none" if math.isnan(estimate.low) else f"[{low}, {high}]"]


def _note(results: Sequence[Result]) -> str:
    flags = ["few seeds"] * any(result.few_seeds for result in results)
    left_out = sum(result.left_out for result in results)
    return ", ".join([*flags, f"{counted(left_out, 'run')} left out"] if left_out else flags)


def _with_notes(header: list[str], rows: list[list[Cell]], first_number: int) -> Table:
    """Each row ends with a note. That column is dropped when no row has one."""
    numeric = range(first_number, len(header))
    if any(row[-1] for row in rows):
        return Table([*header, "Note"], rows, numeric)
    return Table(header, [row[:-1] for row in rows], numeric)
