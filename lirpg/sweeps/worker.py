"""What happens in the process that trains some runs of a sweep, here or on a cluster."""

import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from filelock import FileLock, Timeout

from lirpg.config.families import families
from lirpg.errors import Interrupted, RunError, UsageError, notify
from lirpg.runs.folder import RunFolder
from lirpg.sweeps.faults import Faults
from lirpg.sweeps.hyperband import Pruner
from lirpg.sweeps.trial import Trial

# NumPy's libraries read these on import. Torch follows the config's `threads`.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_HANDOVER_SECONDS = 120

Group = tuple[Trial, ...]


def interrupt(number: int, frame: Any = None) -> None:
    """A signal handler that stops the process the way Ctrl-C does."""
    raise Interrupted(f"stopped by {signal.Signals(number).name}", number)


def rehearse(trials: Sequence[Trial], **changes: Any) -> None:
    """Build each run's environment and networks, and raise the UsageErrors that they would."""
    from lirpg.envs import simulators
    from lirpg.training import validate

    faults = Faults()
    with simulators.shared():
        for trial in trials:
            with faults.at(f"at {trial.label}"):
                validate(trial.config.model_copy(update=changes))
    faults.refuse()


def grouped(trials: Sequence[Trial], together: int) -> list[Group]:
    """The runs that each process takes."""
    if together == 1:
        return [(trial,) for trial in trials]
    places = families([trial.config for trial in trials], together)
    return [tuple(trials[place] for place in own) for own in places]


def work(trials: Group) -> int:
    """Start or resume the runs, with all output in the first one's log. Returns an exit status."""
    # Each point is a wandb run of its own, and with these they would all write to one.
    for name in ("WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH"):
        os.environ.pop(name, None)
    signal.signal(signal.SIGTERM, interrupt)
    try:
        _redirect_output(trials)
        with ExitStack() as locks:
            # The worker of a sweep that was just killed may still be writing its checkpoint.
            for trial in trials:
                locks.enter_context(
                    FileLock(trial.path / ".worker.lock", timeout=_HANDOVER_SECONDS)
                )
            if len(trials) > 1:
                return train_group(trials, "the same sweep")
            from lirpg.training import resume, train

            if RunFolder(trial.path).holds_run():
                resume(trial.path, callback=_pruner(trial))
            else:
                train(trial.config, _pruner(trial))
    except KeyboardInterrupt as error:
        notify(str(error) or "interrupted")
        return 128 + getattr(error, "signal_number", signal.SIGINT)
    except Exception as error:
        if isinstance(error, Timeout):
            error = RunError("another sweep is still training this run. Let it end, or stop it.")
        _log_error(trials, error)
        return 1
    return 0


def _pruner(trial: Trial) -> Pruner | None:
    rule = trial.hyperband
    return Pruner(rule, trial.path, trial.config.total_steps) if rule else None


def train_group(trials: Group, going_on: str) -> int:
    """Start or resume the runs, as one population. `going_on` is the command that resumes them."""
    from lirpg.training.launch import Plan, to_resume
    from lirpg.training.population import run_together

    members = []
    for trial in trials:
        folder, on_error = RunFolder(trial.path), partial(_log_error, [trial])
        try:
            stored = to_resume(folder, None) if (begun := folder.holds_run()) else None
        except UsageError as error:
            on_error(error)
            continue
        if stored or not begun:
            members.append(
                Plan(stored.config if stored else trial.config, _pruner(trial), stored, on_error)
            )
    if members:
        run_together(members, going_on)
    return int(not all(trial.done() for trial in trials))


def _log_error(trials: Sequence[Trial], error: Exception) -> None:
    known = isinstance(error, UsageError | RunError)
    # Nobody is watching, so the log must be enough to debug from.
    trace = "".join(traceback.format_exception(error)) if error.__cause__ or not known else ""
    for trial in trials:
        _log(trial, f"{trace}lirpg: error: {error if known else repr(error)}")


def _log(trial: Trial, text: str) -> None:
    try:
        with trial.log.open("a", encoding="utf-8", errors="backslashreplace") as log:
            print(text, file=log)
    except OSError:
        notify(text)


def _redirect_output(trials: Group) -> None:
    """By file descriptor, to catch what simulators and compilers print too."""
    first = trials[0]
    for trial in trials:
        trial.path.mkdir(parents=True, exist_ok=True)
        shared = "" if trial is first else f", together with {first.name}, whose log has the output"
        _log(trial, f"lirpg: starting {trial.label}{shared}")
    with first.log.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(log.fileno(), stream.fileno())


def last_error(trial: Trial) -> str | None:
    """What the latest attempt at the run gave as its reason for failing."""
    try:
        text = trial.log.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
    _, found, reason = text.rpartition("lirpg: starting ")[2].rpartition("lirpg: error: ")
    return reason.partition("\n")[0] if found else None
