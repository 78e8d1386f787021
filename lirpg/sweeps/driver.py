"""Running a sweep: check every point, then keep the launcher busy until each run has ended."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from lirpg.config import group_name
from lirpg.errors import Interrupted, RunError, UsageError, notify
from lirpg.runs.folder import RunFolder
from lirpg.sweeps import search
from lirpg.sweeps.bayes import BayesianSearch
from lirpg.sweeps.display import Display
from lirpg.sweeps.sweep_file import Sweep
from lirpg.sweeps.trial import Trial
from lirpg.sweeps.worker import interrupt

Keeper = Callable[[Sequence[Trial]], None]  # is shown every run that may have finished


class Launcher(Protocol):
    workers: int

    def check(self, trials: Sequence[Trial]) -> None: ...

    def submit(self, trials: Sequence[Trial]) -> None: ...

    def running(self) -> list[Trial]: ...

    def poll(self) -> list[tuple[Trial, str]]:
        """Wait a moment. Return the runs that ended, each with the reason in case it failed."""

    def stop(self) -> str:
        """Leave off early, and say how to go on."""


@dataclass
class Plan:
    sweep: Sweep
    out: Path
    trials: list[Trial]  # a Bayesian search adds to them as it goes
    bayes: BayesianSearch | None = None

    @property
    def size(self) -> int:
        return max(len(self.trials), (self.sweep.run_cap or 0) if self.bayes else 0)


def make_plan(sweep: Sweep, out: Path) -> Plan:
    """Resolve every config that can be known. This writes nothing, and does not import torch."""
    existing = next(path for path in (out, *out.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise UsageError(f"{existing} is not a folder. Use another --out.")
    if existing == out and RunFolder(out).holds_run():
        raise UsageError(f"{out} is the folder of one run. Use another --out.")
    if sweep.method == "grid":
        return Plan(sweep, out, search.grid(sweep, out))
    if sweep.method == "random":
        return Plan(sweep, out, list(search.sample(sweep, out)))
    bayes = BayesianSearch(sweep, out)
    bayes.probes()
    return Plan(sweep, out, bayes.trials, bayes)


def check(plan: Plan, launcher: Launcher) -> None:
    """Build the environment and networks of each setting that has still to be run."""
    trials = [trial for trial in plan.trials if not trial.finished()]
    if plan.bayes and len(plan.trials) < plan.size:
        trials += plan.bayes.probes()
    distinct = {(group_name(t.config.model_dump()), t.config.device): t for t in trials}
    if distinct:
        launcher.check(list(distinct.values()))


@contextmanager
def claim(out: Path) -> Iterator[None]:
    """Keep a second sweep out of the folder."""
    lock = FileLock(out / ".sweep.lock")
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise UsageError(f"a sweep is running in {out}. Stop it, or use another --out.") from None
    except OSError as error:
        raise UsageError(f"cannot write to {out}: {error.strerror}. Use another --out.") from error
    try:
        yield
    finally:
        lock.release()


def execute(plan: Plan, launcher: Launcher, keep: Keeper) -> list[Trial]:
    """Run what is not finished, and return the runs that failed."""
    keep(plan.trials)
    todo = [trial for trial in plan.trials if not trial.finished()]
    done = len(plan.trials) - len(todo)
    notify(f"{plan.size} runs in {plan.out}" + (f", {done} already finished" if done else ""))
    _mention_strangers(plan)
    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        with Display(plan.sweep.metric, done, plan.size) as display:
            return _drive(plan, todo, launcher, display, keep)
    except KeyboardInterrupt as error:
        number = getattr(error, "signal_number", signal.SIGINT)
        raise Interrupted(f"interrupted. {launcher.stop()}", number) from None
    except OSError as error:
        raise RunError(f"the sweep cannot go on: {error}. {launcher.stop()}") from error
    except Exception:
        launcher.stop()
        raise
    finally:
        signal.signal(signal.SIGTERM, previous)


def _drive(
    plan: Plan, todo: list[Trial], launcher: Launcher, display: Display, keep: Keeper
) -> list[Trial]:
    active = {trial.name for trial in todo}
    failed: list[Trial] = []
    while True:
        while plan.bayes and len(active) < launcher.workers and (new := plan.bayes.propose(active)):
            active.add(new.name)
            todo.append(new)
        if not active:
            return failed
        if todo:
            launcher.submit(todo)
            todo = []
        if ended := launcher.poll():
            keep([trial for trial, _ in ended])
        for trial, reason in ended:
            active.remove(trial.name)
            if not (finished := trial.finished()):
                failed.append(trial)
            display.ended(trial, None if finished else reason)
        display.show(launcher.running())


def _mention_strangers(plan: Plan) -> None:
    found = {path.parent.name for path in plan.out.glob("*/summary.json")}
    if others := sorted(found - {trial.name for trial in plan.trials}):
        notify(
            f"the folder also holds runs that are not in this sweep ({len(others)}, such as "
            f"{others[0]}). They are kept, and a report of the folder includes them"
        )
