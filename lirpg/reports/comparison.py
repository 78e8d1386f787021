"""From runs to the numbers of a report."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lirpg.errors import UNREADABLE, UsageError, suggest
from lirpg.reports import fairness, stats
from lirpg.reports.conditions import Conditions, check_key, keys_of
from lirpg.reports.grouping import Group, group_runs, identity
from lirpg.reports.naming import name_groups, natural_order, spell
from lirpg.reports.records import CURVE_POINTS, Curve, Record, thin
from lirpg.runs.series import read_metrics

ENOUGH_SEEDS = 5
STOPPED = "stopped early"
RETURNS = {"final_return": "Training return", "eval/return": "Evaluation return"}

Band = tuple[np.ndarray, stats.Estimate]  # steps, and the estimate at each


@dataclass(frozen=True)
class Options:
    """The options of `lirpg report` that change its numbers."""

    score: str = "train"
    names: Sequence[Sequence[str]] = ()  # each a label and its conditions
    task_keys: Sequence[str] = ()
    baseline: str | None = None
    reference: str | None = None
    metric: str | None = None  # in place of the return that `score` names
    task_names: Sequence[Sequence[str]] = ()  # as `names`

    @property
    def scored(self) -> str:
        return self.metric or ("eval/return" if self.score == "eval" else "final_return")


@dataclass
class Result:
    """One method on one task, from one finished run of each seed."""

    group: Group
    scores: np.ndarray
    curves: list[Curve]
    iqm: stats.Estimate
    runs: list[Record] = field(default_factory=list)  # those that count

    @property
    def few_seeds(self) -> bool:
        return len(self.scores) < ENOUGH_SEEDS

    @property
    def left_out(self) -> int:
        return len(self.group.runs) - len(self.scores)

    def curve(self) -> Band | None:
        return band(self.curves)


def aligned(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray] | None:
    """The stretch of steps that every curve covers, and their values there as [step, curve]."""
    if not all(curve.steps for curve in curves):
        return None
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    steps = steps[steps >= max(curve.steps[0] for curve in curves)]
    steps = steps[steps <= min(curve.steps[-1] for curve in curves)]
    steps = steps[thin(len(steps), CURVE_POINTS)]
    values = np.stack([np.interp(steps, c.steps, c.returns) for c in curves], axis=-1)
    return (steps, values) if len(steps) else None


def band(curves: Sequence[Curve]) -> Band | None:
    """The IQM over seeds at each step."""
    both = aligned(curves)
    return both and (both[0], stats.iqm(both[1], resamples=1000))


@dataclass
class Comparison:
    options: Options
    groups: list[Group]
    warnings: list[str]
    results: dict[str, dict[str, Result]] = field(default_factory=dict)  # by task, then method
    left_out: dict[str, str] = field(default_factory=dict)  # why, by the run's source
    baseline: str = ""
    improvement: dict[str, stats.Estimate] = field(default_factory=dict)
    aggregate: dict[str, stats.Estimate] = field(default_factory=dict)

    @property
    def methods(self) -> list[str]:
        scored = {method for by_method in self.results.values() for method in by_method}
        in_order = sorted(self.groups, key=lambda group: _method_order(group, self.options))
        return list(dict.fromkeys(group.method for group in in_order if group.method in scored))

    @property
    def methods_by_settings(self) -> list[str]:
        """An order that no name affects, so that a renamed method keeps its colour."""
        groups = sorted(
            self.groups,
            key=lambda g: (not g.plain, g.family, natural_order(identity(g.settings))),
        )
        return list(dict.fromkeys(group.method for group in groups))

    @property
    def every_result(self) -> list[Result]:
        return [result for task in self.results.values() for result in task.values()]

    def of(self, *methods: str) -> list[dict[str, Result]]:
        """The results of each task that has all these methods."""
        return [task for task in self.results.values() if all(m in task for m in methods)]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def compare(records: list[Record], options: Options) -> Comparison:
    comparison = Comparison(options, *_named_groups(records, options))
    for group in comparison.groups:
        _score(group, comparison)
    if not comparison.results:
        reasons = Counter(comparison.left_out.values()).most_common(3)
        raise UsageError(
            f"no run has a final score ({'; '.join(f'{n} × {why}' for why, n in reasons)}). "
            "Let the runs finish, or go on with `lirpg resume`."
        )
    renamed = {group.by_keys: group.method for group in comparison.groups if group.by_keys}
    baseline, reference = (renamed.get(n or "", n) for n in (options.baseline, options.reference))
    options = comparison.options = replace(options, baseline=baseline, reference=reference)
    for option, name in (("--baseline", options.baseline), ("--reference", options.reference)):
        if name is not None and name not in (methods := comparison.methods):
            hint = suggest(name, methods) or f" The methods are: {'; '.join(methods[:20])}."
            raise UsageError(f"{option}: no method with a score is named {name}.{hint}")
    for task, by_method in comparison.results.items():
        groups = [result.group for result in by_method.values()]
        comparison.warnings[:0] = fairness.different_lengths(task, groups)
        if options.scored in RETURNS:
            comparison.warnings[:0] = fairness.different_rewards(task, groups)
    _aggregate(comparison)
    _improvement(comparison)
    return comparison


def check_metric(metric: str, records: list[Record]) -> None:
    if any(metric in record.curves for record in records):
        return
    known = {name for record in records for name in record.curves}
    folders = [Path(record.source) for record in records if Path(record.source).is_dir()]
    for folder in folders[:: len(folders) // 20 + 1]:
        with suppress(*UNREADABLE):
            known |= read_metrics(folder).keys()
    hint = "" if folders else " An export keeps other metrics only if --metric named them."
    raise UsageError(
        f"--metric: no run has {metric}.{suggest(metric, known)} "
        f"They have: {', '.join(sorted(known))}.{hint}"
    )


def _named_groups(records: list[Record], options: Options) -> tuple[list[Group], list[str]]:
    for key in options.task_keys:
        check_key(key, keys_of(records), "--task-key")
    titles = _labels(records, options.task_names, "--task-name")
    labels = _labels(records, options.names, "--name")
    tasks = []
    for run, title in zip(records, titles, strict=True):
        details = ", ".join(f"{k}={spell(run.flat[k])}" for k in options.task_keys if k in run.flat)
        tasks.append(title or (f"{run.task} ({details})" if details else run.task))
    groups, warnings = group_runs(records, tasks, labels)
    for rules, taken in ((options.names, labels), (options.task_names, titles)):
        warnings += [f"No run took the name {label}." for label, *_ in rules if label not in taken]
    name_groups(groups)
    groups.sort(key=lambda group: (natural_order(group.task), _method_order(group, options)))
    return groups, warnings


def _labels(runs: list[Record], names: Sequence[Sequence[str]], option: str) -> list[str | None]:
    """For each run, the first of the user's names whose conditions it meets."""
    rules = []
    for label, *words in names:
        if not words or not label.strip():
            raise UsageError(
                f"{option} takes a label and then conditions: {option} LABEL KEY=VALUE."
            )
        rules.append((label, Conditions(words, keys_of(runs), option)))
    return [next((label for label, rule in rules if rule.match(run.flat)), None) for run in runs]


def _method_order(group: Group, options: Options) -> tuple:
    """The user's names in the order given, then plain learners, then the rest."""
    labels = [label for label, *_ in options.names]
    place = labels.index(group.label) if group.label else len(labels)
    return place, not group.plain, natural_order(group.method)


def _score(group: Group, comparison: Comparison) -> None:
    metric = comparison.options.scored
    noun = {"final_return": "final return", "eval/return": "evaluation return"}.get(metric, metric)
    title = f"{group.task}, {group.method}"
    by_seed: dict[int, Record] = {}
    for run in group.runs:
        if run.status != "finished":
            reason = STOPPED if run.status == "stopped" else f"unfinished, {run.status}"
        elif run.score(metric) is None:
            reason = f"no {noun}"
        elif run.seed in by_seed:  # a repeat is no new evidence, and would narrow the interval
            reason = "repeats a seed"
        else:
            by_seed[run.seed] = run
            continue
        comparison.left_out[run.source] = reason
        comparison.warnings.append(
            f"Left out: {title}, seed {run.seed}, {run.steps:,} steps ({reason}): {run.source}"
        )
    if not by_seed:
        return
    if len(by_seed) < ENOUGH_SEEDS:
        effect = "there is no interval" if len(by_seed) == 1 else "the interval is too narrow"
        comparison.warnings.append(
            f"Too few seeds: {title} has {counted(len(by_seed), 'seed')}, so {effect}. "
            f"Run at least {ENOUGH_SEEDS}."
        )
    runs = list(by_seed.values())
    scores = np.array([run.score(metric) for run in runs])
    result = Result(group, scores, [run.curves[metric] for run in runs], stats.iqm(scores), runs)
    comparison.results.setdefault(group.task, {})[group.method] = result


def _improvement(comparison: Comparison) -> None:
    methods = comparison.methods
    plain = {g.method for g in comparison.groups if g.plain}
    default = max(methods, key=lambda method: (method in plain, len(comparison.of(method))))
    baseline = comparison.baseline = comparison.options.baseline or default
    for method in methods:
        if method != baseline and (shared := comparison.of(method, baseline)):
            comparison.improvement[method] = stats.probability_of_improvement(
                [task[method].scores for task in shared], [task[baseline].scores for task in shared]
            )


def _aggregate(comparison: Comparison) -> None:
    reference, results = comparison.options.reference, comparison.results
    if len(results) < 2 and reference is None:
        return
    scales = [_scale(task, by_method, reference) for task, by_method in results.items()]
    for method in comparison.methods:
        # Aggregates over different tasks would look comparable, and would not be.
        if missing := [task for task in results if method not in results[task]]:
            comparison.warnings.append(
                f"Not in the aggregate: {method} has no score on {', '.join(missing)}."
            )
            continue
        samples = [
            (by_method[method].scores - zero) / unit
            for by_method, (zero, unit) in zip(results.values(), scales, strict=True)
        ]
        comparison.aggregate[method] = stats.iqm_over_tasks(samples)


def _scale(task: str, results: dict[str, Result], reference: str | None) -> tuple[float, float]:
    """The return that counts as 0 on a task, and the gain that counts as 1."""
    if reference is None:
        scores = np.concatenate([result.scores for result in results.values()])
        return scores.min(), np.ptp(scores) or 1.0
    if reference not in results or (mean := results[reference].scores.mean()) <= 0:
        raise UsageError(
            f"--reference: {reference} has no positive mean on {task} to divide by. "
            "Choose the other tasks with --where, or leave out --reference."
        )
    return 0.0, mean
