"""From runs to the numbers of a report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lirpg.errors import UsageError, suggest
from lirpg.reports import stats
from lirpg.reports.conditions import check_key, complete, matches, parse_conditions
from lirpg.reports.grouping import Group, group_runs
from lirpg.reports.naming import name_groups, natural_order, spell
from lirpg.reports.records import CURVE_POINTS, Curve, Record, thin

ENOUGH_SEEDS = 5


@dataclass(frozen=True)
class Options:
    """The options of `lirpg report` that change its numbers."""

    score: str = "train"
    names: Sequence[Sequence[str]] = ()  # each a label and its conditions
    task_keys: Sequence[str] = ()
    baseline: str | None = None
    reference: str | None = None


@dataclass
class Result:
    """One method on one task, from one finished run of each seed."""

    group: Group
    scores: np.ndarray
    curves: list[Curve]
    iqm: stats.Estimate

    @property
    def few_seeds(self) -> bool:
        return len(self.scores) < ENOUGH_SEEDS

    @property
    def left_out(self) -> int:
        return len(self.group.runs) - len(self.scores)

    def curve(self) -> tuple[np.ndarray, stats.Estimate] | None:
        """The IQM over seeds, on the stretch of steps that every seed covers."""
        if not all(curve.steps for curve in self.curves):
            return None
        steps = np.unique(np.concatenate([curve.steps for curve in self.curves]))
        steps = steps[steps >= max(curve.steps[0] for curve in self.curves)]
        steps = steps[steps <= min(curve.steps[-1] for curve in self.curves)]
        steps = steps[thin(len(steps), CURVE_POINTS)]
        returns = np.stack([np.interp(steps, c.steps, c.returns) for c in self.curves], axis=-1)
        return (steps, stats.iqm([returns], resamples=1000)) if len(steps) else None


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
    for option, name in (("--baseline", options.baseline), ("--reference", options.reference)):
        if name is not None and name not in (methods := comparison.methods):
            hint = suggest(name, methods) or f" The methods are: {'; '.join(methods[:20])}."
            raise UsageError(f"{option}: no method with a score is named {name}.{hint}")
    _aggregate(comparison)
    _improvement(comparison)
    return comparison


def _named_groups(records: list[Record], options: Options) -> tuple[list[Group], list[str]]:
    flats = [complete(record.config) for record in records]
    known = set().union(*flats)
    for key in options.task_keys:
        check_key(key, known, "--task-key")
    tasks = []
    for flat in flats:
        details = ", ".join(f"{k}={spell(flat[k])}" for k in options.task_keys if k in flat)
        tasks.append(f"{flat['env.id']} ({details})" if details else flat["env.id"])
    rules = []
    for label, *words in options.names:
        if not words or not label.strip():
            raise UsageError("--name takes a label and then conditions: --name Ours algo=ppo.")
        rules.append((label, parse_conditions(words, known, "--name")))
    labels = [next((label for label, rule in rules if matches(f, rule)), None) for f in flats]
    groups, warnings = group_runs(records, tasks, labels)
    unused = [label for label, _ in rules if label not in labels]
    warnings += [f"No run took the name {label}." for label in unused]
    name_groups(groups)
    groups.sort(key=lambda group: (natural_order(group.task), _method_order(group, options)))
    return groups, warnings


def _method_order(group: Group, options: Options) -> tuple:
    """The user's names in the order given, then plain learners, then the rest."""
    labels = [label for label, *_ in options.names]
    place = labels.index(group.family) if group.named else len(labels)
    return place, group.settings["intrinsic.kind"] != "none", natural_order(group.method)


def _score(group: Group, comparison: Comparison) -> None:
    evaluation = comparison.options.score == "eval"
    title = f"{group.task}, {group.method}"
    by_seed: dict[int, tuple[float, Curve]] = {}
    for run in group.runs:
        score = run.eval_return if evaluation else run.final_return
        if run.status != "finished":
            reason = f"unfinished, {run.status}"
        elif score is None:
            reason = "no evaluation return" if evaluation else "no final return"
        elif run.seed in by_seed:  # a repeat is no new evidence, and would narrow the interval
            reason = "repeats a seed"
        else:
            by_seed[run.seed] = score, run.eval_curve if evaluation else run.curve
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
    scores = np.array([score for score, _ in by_seed.values()])
    result = Result(group, scores, [curve for _, curve in by_seed.values()], stats.iqm([scores]))
    comparison.results.setdefault(group.task, {})[group.method] = result


def _improvement(comparison: Comparison) -> None:
    methods = comparison.methods
    plain = {g.method for g in comparison.groups if g.settings["intrinsic.kind"] == "none"}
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
        if len({len(sample) for sample in samples}) > 1:
            comparison.warnings.append(
                f"Unequal seeds: in the aggregate of {method}, tasks with more seeds weigh more."
            )
        comparison.aggregate[method] = stats.iqm(samples)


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
