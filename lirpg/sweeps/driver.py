"""Running a sweep: check every point, then keep the launcher busy until each run has ended."""

import math
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

from lirpg.config import flatten, group_name
from lirpg.errors import STOP_SIGNALS, Interrupted, RunError, UsageError, notify
from lirpg.runs.folder import SWEEP_LOCK, RunFolder, exclusive
from lirpg.sweeps import search
from lirpg.sweeps.bayes import BayesianSearch
from lirpg.sweeps.display import Display
from lirpg.sweeps.hyperband import name_rivals
from lirpg.sweeps.plan import Plan
from lirpg.sweeps.sweep_file import Sweep
from lirpg.sweeps.tally import Tally
from lirpg.sweeps.trial import Trial
from lirpg.sweeps.worker import interrupt

Keeper = Callable[[Sequence[Trial]], None]  # is shown every run that may have finished
_FAILURES = 5  # at the start of a search with no end, which would otherwise fill the disk
_ECHO_SECONDS = 0.1  # `uv run` and `timeout` pass on a Ctrl-C that we also get directly


class Launcher(Protocol):
    workers: int
    together: int  # the most runs in each worker

    def check(self, trials: Sequence[Trial]) -> None: ...

    def submit(self, trials: Sequence[Trial]) -> None: ...

    def running(self) -> list[Trial]: ...

    def poll(self) -> list[tuple[Trial, str]]:
        """Wait a moment. Return the runs that ended, each with the reason in case it failed."""

    def stop(self) -> str:
        """Leave off early, and say how to go on."""


def make_plan(sweep: Sweep, out: Path) -> Plan:
    """Resolve every config that can be known. This writes nothing, and does not import torch."""
    existing = next(path for path in (out, *out.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise UsageError(f"{existing} is not a folder. Use another --out.")
    if existing == out and RunFolder(out).holds_run():
        raise UsageError(f"{out} is the folder of one run. Use another --out.")
    plan = Plan(sweep, out)
    if sweep.method == "grid":
        plan.trials = search.grid(sweep, out)
    elif sweep.method == "bayes":
        plan.probes, plan.bayes = search.probes(sweep, out), BayesianSearch(sweep, out)
        plan.trials = plan.bayes.trials
    else:
        probes, draws = search.probes(sweep, out), search.sample(sweep, out)
        if sweep.run_cap:
            plan.trials = list(draws)
        else:
            plan.probes, plan.draws = probes, draws
    _mention_idle_keys([*plan.trials, *plan.probes])
    return plan


def _mention_idle_keys(trials: Sequence[Trial]) -> None:
    """A setting that the baseline ignores is no mistake, if another point acts on it."""
    for notice, trial in {notice: t for t in trials for notice in t.notices}.items():
        key = notice.partition(" ")[0]
        value = flatten(trial.config.model_dump()).get(key)
        others = (flatten(t.config.model_dump()) for t in trials if notice not in t.notices)
        if value is None or all(other.get(key) != value for other in others):
            notify(notice)


def check(plan: Plan, launcher: Launcher) -> None:
    """Build the environment and networks of each setting that has still to be run."""
    trials = [trial for trial in plan.trials if not (trial.done() or trial.difference)]
    if len(plan.trials) != plan.size:
        trials += plan.probes
    distinct = {(group_name(t.config.model_dump()), t.config.device): t for t in trials}
    if distinct:
        launcher.check(list(distinct.values()))
    if (rule := plan.sweep.hyperband) and trials:
        key = "eval_every" if rule.metric.startswith("eval/") else "log_every"
        most = max(math.ceil(t.config.total_steps / getattr(t.config, key)) for t in trials)
        if most <= rule.brackets[0]:
            notify(
                f"early_terminate will stop nothing: its first bracket is {rule.brackets[0]}, and "
                f"a run logs {rule.metric} at most {most} times. Lower the bracket, or {key}"
            )


def claim(out: Path) -> AbstractContextManager[None]:
    """Keep a second sweep out of the folder, which the lock makes if it has to."""
    taken = f"a sweep is running in {out}. Stop it, or use another --out."
    return exclusive(out / SWEEP_LOCK, taken, "Use another --out.")


def execute(plan: Plan, launcher: Launcher, keep: Keeper) -> Tally:
    """Run what is not done."""
    keep(plan.trials)
    tally = Tally(plan.sweep.objective, plan.trials)
    size = f"{plan.size} runs" if plan.size else "runs until Ctrl-C (--count=N sets an end),"
    notify(f"{size} in {plan.out}{tally.so_far()}")
    _mention_strangers(plan)
    with _stoppable():
        try:
            with Display(plan.sweep.objective.name, len(tally.ended), plan.size) as display:
                _drive(plan, tally, launcher, display, keep)
        except KeyboardInterrupt as error:
            number = getattr(error, "signal_number", signal.SIGINT)
            tally.interruption = Interrupted(f"interrupted. {launcher.stop()}", number)
        except (OSError, RunError) as error:
            problem = str(error).rstrip(".")
            raise RunError(f"the sweep cannot go on: {problem}. {launcher.stop()}") from error
        except BaseException:
            launcher.stop()
            raise
    return tally


@contextmanager
def _stoppable() -> Iterator[None]:
    """Only a second Ctrl-C cuts the checkpoints short. A terminal may hang up more than once."""
    first: float | None = None

    def handle(number: int, frame: Any) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            interrupt(number)
        elif number == signal.SIGINT and time.monotonic() > first + _ECHO_SECONDS:
            interrupt(number)

    heeded = [n for n in STOP_SIGNALS if signal.getsignal(n) != signal.SIG_IGN]  # as `nohup` asks
    previous = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _drive(plan: Plan, tally: Tally, launcher: Launcher, display: Display, keep: Keeper) -> None:
    waiting = deque(trial for trial in plan.trials if trial.name not in tally.ended)
    active: set[str] = set()
    # A run that the launcher has been given will start, even if the target is met meanwhile.
    room = launcher.workers * launcher.together
    at_once = math.inf if plan.sweep.objective.target is None else room
    while True:
        batch = []
        while not tally.winner and len(active) < (at_once if waiting else room):
            if not (trial := waiting.popleft() if waiting else plan.propose(active)):
                break
            if trial.done() or trial.difference:
                tally.add(trial)
                display.ended(trial, "")
            else:
                active.add(trial.name)
                batch.append(trial)
        if not active:
            return tally.check_metric(patience=1)
        if batch:
            if plan.sweep.hyperband:
                name_rivals(plan.out, (t.name for t in plan.trials if not t.difference))
            launcher.submit(batch)
        if ended := launcher.poll():
            keep([trial for trial, _ in ended])
        for trial, reason in ended:
            active.remove(trial.name)
            tally.add(trial)
            display.ended(trial, reason)
        if ended:
            tally.check_metric()
            if plan.size is None and len(tally.having("failed")) == len(tally.ended) >= _FAILURES:
                raise RunError(f"its first {len(tally.ended)} runs all failed")
        display.show(launcher.running())


def _mention_strangers(plan: Plan) -> None:
    found = {path.parent.name for path in plan.out.glob("*/summary.json")}
    if others := sorted(found - {trial.name for trial in plan.trials}):
        notify(
            f"the folder also holds runs that are not in this sweep ({len(others)}, such as "
            f"{others[0]}). They are kept, and a report of the folder includes them"
        )
