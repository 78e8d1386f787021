"""Redraw the reproduction's figures, and its tables in docs/results.md and in README.md here.

python experiments/reproduction/draw.py [RESULTS]
"""

import json
import re
import sys
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from lirpg.reports import stats
from lirpg.reports.comparison import Options, Result, compare
from lirpg.reports.discovery import find_runs
from lirpg.reports.drawing import COLOURS, render, steps_axis
from lirpg.reports.sweep_export import recall
from lirpg.reports.tables import Cell, Table
from lirpg.sweeps.driver import make_plan
from lirpg.sweeps.sweep_file import load_sweep
from lirpg.sweeps.trial import Trial
from lirpg.tuning.result import interval

SWEEPS = Path(__file__).parent
RESULTS = SWEEPS / "results"
ROOT = SWEEPS.parents[1]
TUNING = "bonus-tuning"
PAGES = "docs/results.md", "experiments/reproduction/README.md"

PPO, UNDELAYED, BONUS = "PPO", "PPO, no delay", "Live bonus"
MIXED, INTRINSIC = "LIRPG, mixed", "LIRPG, intrinsic only"
PRESET, FAST, TUNED = "Our mujoco", "Our mujoco-intrinsic", "PPO, steady"
BONUSES = {f"{BONUS} of {weight:g}": weight for weight in (0.001, 0.01, 0.1, 1.0)}
# The first that matches names a run.
METHODS = {
    "DDPG": "algo=ddpg",
    "A2C": "algo=a2c intrinsic.kind=none",
    "A2C with LIRPG": "algo=a2c",
    UNDELAYED: "env.reward_delay=1",
    TUNED: "intrinsic.kind=none network.initial_std=0.5",
    PPO: "intrinsic.kind=none",
    **{name: f"intrinsic.kind=constant intrinsic.weight={w}" for name, w in BONUSES.items()},
    MIXED: "intrinsic.kind=lirpg intrinsic.extrinsic_weight=0.01",
    INTRINSIC: "intrinsic.kind=lirpg env.normalize_reward=before_delay",
    PRESET: "intrinsic.kind=lirpg meta.redistribute=true",
    FAST: "intrinsic.kind=lirpg",
    "Redistributed": "intrinsic.kind=redistribute",
}
MAIN = ("Hopper-v5", "HalfCheetah-v5", "Walker2d-v5")
OTHERS = ("Walker2d-v4", "Ant-v5", "Humanoid-v5")
GAMES = ("MinAtar/Breakout-v1", "MinAtar/Asterix-v1")
DELAYS = {
    "Walker2d-v5 (env.reward_delay=40)": "Walker2d-v5, delay 40",
    "Walker2d-v5 (env.reward_delay=episode)": "Walker2d-v5, episode's end",
}
# Read by a model from Figure 4 of Zheng, Oh and Singh (2018), so good to about ±50.
PAPER = {
    "Hopper-v5": {PPO: 1120, BONUS: 1500, MIXED: 1990, INTRINSIC: 1640},
    "HalfCheetah-v5": {PPO: 1220, BONUS: 1170, MIXED: 1390, INTRINSIC: 2000},
    "Walker2d-v5": {PPO: 430, BONUS: 790, MIXED: 2020, INTRINSIC: 2080},
    "Ant-v5": {PPO: 60, BONUS: -10, MIXED: -35, INTRINSIC: -35},
    "Humanoid-v5": {PPO: 480, BONUS: 470, MIXED: 580, INTRINSIC: 580},
}
PAPER["Walker2d-v4"] = PAPER["Walker2d-v5"]
ARMS = (PPO, BONUS, MIXED, INTRINSIC)
_MUJOCO = (PPO, INTRINSIC, PRESET, FAST, "Redistributed", MIXED, BONUS)
COLOUR = dict(zip(_MUJOCO, COLOURS, strict=True))
COLOUR |= {TUNED: "#8C510A", "DDPG": "#7B3294", UNDELAYED: "#888888"}
COLOUR |= {"A2C": COLOUR[PPO], "A2C with LIRPG": COLOUR[INTRINSIC]}
# Each figure's caption, tasks and methods. Ten lines crowd a panel, so the main tasks have two.
FIGURES: dict[str, tuple[str, Sequence[str], Collection[str]]] = {
    "reproduction-paper": ("The paper's four arms, and DDPG", MAIN, (*ARMS, "DDPG")),
    "reproduction": ("Our presets", MAIN, COLOUR.keys() - {BONUS, MIXED, "DDPG"}),
    "reproduction-delays": ("Longer delays", tuple(DELAYS.values()), COLOUR),
    "reproduction-others": ("Other bodies", OTHERS, COLOUR),
    "reproduction-minatar": ("MinAtar, in place of Atari", GAMES, COLOUR),
}

Results = dict[str, dict[str, Result]]  # by task, then method


def load(folder: Path) -> Results:
    """Of the live bonuses that ran on a task, the one that did best in tuning takes that name."""
    results = _compared(_files(folder, lambda sweep: sweep not in ("delays", TUNING)))
    tuning = _tuning(folder)
    for task, own in results.items():
        if ran := [name for name in BONUSES if name in own]:
            means = tuning.get(task, {})
            own[BONUS] = own.pop(max(ran, key=lambda name: means.get(name, -np.inf)))
    later = _compared(_files(folder, "delays".__eq__), "env.reward_delay")
    return results | {DELAYS[task]: by_method for task, by_method in later.items()}


def _files(folder: Path, wanted: Callable[[str], bool]) -> list[Path]:
    # A sweep's file is empty until its first run has finished.
    return sorted(f for f in folder.rglob("*.jsonl") if wanted(f.stem) and f.stat().st_size)


def _tuning(folder: Path) -> dict[str, dict[str, float]]:
    """The mean return of each bonus, by task."""
    results = _compared(_files(folder, TUNING.__eq__))
    return {task: {m: r.scores.mean() for m, r in own.items()} for task, own in results.items()}


def _compared(files: list[Path], *task_keys: str) -> Results:
    if not files:
        return {}
    names = [(label, *conditions.split()) for label, conditions in METHODS.items()]
    records, damaged = find_runs(files)
    comparison = compare(records, Options(names=names, task_keys=task_keys))
    # A run that no table shows would be a dropped seed.
    if strange := [*damaged, *comparison.left_out, *(set(comparison.methods) - METHODS.keys())]:
        raise SystemExit(f"{files[0].parent} holds runs that the page has no place for: {strange}")
    return comparison.results


def points(sweep: Path, folder: Path) -> list[Trial]:
    """A sweep's runs. Those that `folder` holds are `exported`."""
    plan = make_plan(load_sweep(str(sweep)), Path("runs/reproduction"))
    recall(plan, folder / f"{sweep.stem}.jsonl")
    return plan.trials


def _subject(file: Path) -> str:
    return file.read_text("utf-8").partition("\n")[0].removeprefix("# ").rstrip(".")


def progress_table(folder: Path) -> Table:
    rows: list[list[Cell]] = []
    for sweep in SWEEPS.glob("*.yaml"):
        trials = points(sweep, folder)
        done = sum(trial.exported is not None for trial in trials)
        rows.append([sweep.stem, _subject(sweep), done, len(trials)])
    rows.sort(key=lambda row: (-int(row[2]), row[0]))
    return Table(["Sweep", "Holds", "Run", "Planned"], rows, numeric=(2, 3))


def _interval(estimate: stats.Estimate, decimals: int) -> str:
    value, low, high = (f"{number:z.{decimals}f}" for number in estimate)
    return value if np.isnan(estimate.low) else f"{value} [{low}, {high}]"


def _lead(own: np.ndarray, other: np.ndarray) -> str:
    """The difference of two means, with Welch's 95% interval."""
    return "{0.mean:z.0f} [{0.low:z.0f}, {0.high:z.0f}]".format(interval([*own], [*other]))


def returns_table(results: Results) -> Table:
    rows: list[list[Cell]] = []
    for task in (*MAIN, *DELAYS.values(), *OTHERS, *GAMES):
        decimals = 1 if task in GAMES else 0
        for method in (m for m in (*COLOUR, *BONUSES) if m in results.get(task, {})):
            result = results[task][method]
            by_seed = {run.seed: f"{run.final_return:z.{decimals}f}" for run in result.group.runs}
            iqm = _interval(result.iqm, decimals)
            rows.append([task, method, ", ".join(by_seed[s] for s in sorted(by_seed)), iqm])
    return Table(["Task", "Method", "Each seed, from 0", "IQM"], rows)


def means_table(results: Results) -> Table:
    """Ours, and in parentheses the paper's, for the paper's own arms and tasks."""

    def cell(task: str, arm: str) -> str:
        own = results.get(task, {}).get(arm)
        return f"{f'{own.scores.mean():z.0f}' if own else 'not run'} ({PAPER[task][arm]})"

    tasks = (*MAIN, *OTHERS)
    rows: list[list[Cell]] = [[task, *(cell(task, arm) for arm in ARMS)] for task in tasks]
    return Table(["Task", *ARMS], rows, numeric=range(1, 1 + len(ARMS)))


def tuning_table(folder: Path) -> Table:
    means = _tuning(folder)
    rows: list[list[Cell]] = []
    for task in (task for task in MAIN if task in means):
        cells = (f"{means[task][m]:z.0f}" if m in means[task] else None for m in BONUSES)
        best = max(means[task], key=means[task].__getitem__)
        rows.append([task, *cells, f"{BONUSES[best]:g}"])
    header = ["Task", *(f"{weight:g}" for weight in BONUSES.values()), "Best"]
    return Table(header, rows, numeric=range(1, len(header)))


def leads_table(results: Results) -> Table:
    """Of LIRPG on the learned reward alone."""
    rows: list[list[Cell]] = []
    for task in MAIN:
        own = {m: r.scores for m, r in results.get(task, {}).items() if len(r.scores) > 1}
        leads = (
            _lead(own[INTRINSIC], own[other]) if {INTRINSIC, other} <= own.keys() else None
            for other in (PPO, BONUS)
        )
        rows.append([task, *leads])
    return Table(["Task", "Over PPO", "Over the live bonus"], rows)


def official_table(results: Results) -> Table:
    """The authors' own code, and our lead over it with Welch's 95% interval."""
    runs = list(map(json.loads, (SWEEPS / "official.jsonl").read_text("utf-8").splitlines()))
    theirs, task = np.array([run["final_return"] for run in runs]), runs[0]["env"]
    lead = None
    if (own := results.get(task, {}).get(INTRINSIC)) and len(own.scores) > 1:
        lead = _lead(own.scores, theirs)
    row: list[Cell] = [task, ", ".join(f"{x:.0f}" for x in theirs), f"{theirs.mean():.0f}", lead]
    header = ["Task", "Each seed of the authors' code", "Mean", "Ours less theirs"]
    return Table(header, [row], numeric=(2,))


def aggregate_table(results: Results) -> Table:
    """Over the three main tasks, for the methods that have run on all of them."""
    tasks = [results.get(task, {}) for task in MAIN]
    scores = {m: [t[m].scores for t in tasks] for m in COLOUR if all(m in t for t in tasks)}
    units = [method for method in (PPO, UNDELAYED) if method in scores]
    rows: list[list[Cell]] = []
    for method, own in scores.items():
        row: list[Cell] = [method, sum(map(len, own)), _interval(stats.iqm_over_tasks(own), 0)]
        for unit in units:
            scaled = [x / y.mean() for x, y in zip(own, scores[unit], strict=True)]
            row.append(_interval(stats.iqm_over_tasks(scaled), 2))
        compared = method != PPO and PPO in scores
        wins = stats.probability_of_improvement(own, scores[PPO]) if compared else None
        rows.append([*row, wins and _interval(wins, 2)])
    header = ["Method", "Runs", "IQM of returns", *(f"IQM, 1 = {unit}" for unit in units)]
    return Table([*header, "P(beats PPO)"], rows, numeric=(1,))


def curves(results: Results) -> Figure:
    """The mean over seeds and its standard error, as the paper draws them."""
    tasks = list(results)
    figure = Figure(figsize=(7, 2.6))
    panels = figure.subplots(1, len(tasks), squeeze=False)[0]
    shown = [method for method in COLOUR if any(method in results[task] for task in tasks)]
    for axes, task in zip(panels, tasks, strict=True):
        # The paper's means take turns in two columns, so that close ones do not hide each other.
        published = {m: mean for m, mean in PAPER.get(task, {}).items() if m in results[task]}
        ranked = sorted(published, key=published.__getitem__)
        for method in (method for method in shown if method in results[task]):
            runs, colour = results[task][method].curves, COLOUR[method]
            steps = np.array(runs[0].steps)
            returns = np.stack([np.interp(steps, run.steps, run.returns) for run in runs])
            mean = returns.mean(0)
            axes.plot(steps, mean, color=colour)
            if len(runs) > 1:
                error = returns.std(0, ddof=1) / len(runs) ** 0.5
                axes.fill_between(steps, mean - error, mean + error, color=colour, alpha=0.15, lw=0)
            if method in published:
                column = (1.05, 1.1)[ranked.index(method) % 2] * steps[-1]
                axes.plot(column, published[method], "<", color=colour, markersize=5)
        steps_axis(axes)
        axes.set(title=task, xlabel="Steps")
    panels[0].set_ylabel("Training return")
    handles = [Line2D([], [], color=COLOUR[method], label=method) for method in shown]
    if PAPER.keys() & tasks:
        label = "The paper's mean"
        handles.append(Line2D([], [], color="black", marker="<", mfc="none", ls="", label=label))
    figure.legend(handles=handles, loc="outside lower center", ncols=4)
    return figure


def figures(results: Results) -> dict[str, Results]:
    """What each figure shows, for those that have a run to show."""
    shown: dict[str, Results] = {}
    for name, (_, tasks, methods) in FIGURES.items():
        for task in tasks:
            if own := {m: r for m, r in results.get(task, {}).items() if m in methods}:
                shown.setdefault(name, {})[task] = own
    return shown


def filled(page: str, results: Results, folder: Path) -> str:
    """The page, with new text between each <!-- name --> and the <!-- end --> after it."""
    shown = figures(results)

    def images(names: Collection[str], where: str) -> str:
        return "\n".join(
            f"**{FIGURES[name][0]}**\n\n"
            f"![Learning curves on {', '.join(tasks)}]({where}/{name}.png)\n"
            for name, tasks in shown.items()
            if name in names
        )

    blocks: dict[str, Callable[[], str]] = {
        "arms": lambda: images({"reproduction-paper"}, "figures"),
        "curves": lambda: images(FIGURES.keys() - {"reproduction-paper"}, "../../docs/figures"),
        "means": lambda: means_table(results).markdown(),
        "leads": lambda: leads_table(results).markdown(),
        "tuning": lambda: tuning_table(folder).markdown(),
        "official": lambda: official_table(results).markdown(),
        "returns": lambda: returns_table(results).markdown(),
        "aggregate": lambda: aggregate_table(results).markdown(),
        "progress": lambda: progress_table(folder).markdown(),
    }

    def block(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n\n{blocks[match[1]]()}\n<!-- end -->"

    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", block, page, flags=re.DOTALL)


def redraw(folder: Path, root: Path) -> None:
    results = load(folder)
    for page in (root / name for name in PAGES):
        page.write_text(filled(page.read_text("utf-8"), results, folder), "utf-8")
    drawers = {name: partial(curves, shown) for name, shown in figures(results).items()}
    for name, content in render(drawers).items():
        if name.endswith(".png"):
            (root / "docs/figures" / name).write_bytes(content)


if __name__ == "__main__":
    redraw(Path(sys.argv[1]) if sys.argv[1:] else RESULTS, ROOT)
