"""What happens in the process that trains one run of a sweep, here or on a cluster."""

import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from filelock import FileLock, Timeout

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


def interrupt(number: int, frame: Any = None) -> None:
    """A signal handler that stops the process the way Ctrl-C does."""
    raise Interrupted(f"stopped by {signal.Signals(number).name}", number)


def rehearse(trials: Sequence[Trial], **changes: Any) -> None:
    """Build each run's environment and networks, and raise the UsageErrors that they would."""
    from lirpg.training import validate

    faults = Faults()
    for trial in trials:
        with faults.at(f"at {trial.label}"):
            validate(trial.config.model_copy(update=changes))
    faults.refuse()


def work(trial: Trial) -> int:
    """Start or resume the run, with all output in its log, and return an exit status."""
    signal.signal(signal.SIGTERM, interrupt)
    try:
        _redirect_output(trial)
        from lirpg.training import resume, train

        rule = trial.hyperband
        pruner = Pruner(rule, trial.path, trial.config.total_steps) if rule else None
        # The worker of a sweep that was just killed may still be writing its checkpoint.
        with FileLock(trial.path / ".worker.lock", timeout=_HANDOVER_SECONDS):
            if RunFolder(trial.path).holds_run():
                resume(trial.path, callback=pruner)
            else:
                train(trial.config, pruner)
    except KeyboardInterrupt as error:
        notify(str(error) or "interrupted")
        return 128 + getattr(error, "signal_number", signal.SIGINT)
    except Exception as error:
        if isinstance(error, Timeout):
            error = RunError("another sweep is still training this run. Let it end, or stop it.")
        elif error.__cause__ or not isinstance(error, UsageError | RunError):
            traceback.print_exc()  # nobody is watching, so the log must be enough to debug from
        known = isinstance(error, UsageError | RunError)
        notify(f"error: {error if known else repr(error)}")
        return 1
    return 0


def _redirect_output(trial: Trial) -> None:
    """By file descriptor, to catch what simulators and compilers print too."""
    trial.path.mkdir(parents=True, exist_ok=True)
    with trial.log.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(log.fileno(), stream.fileno())
    notify(f"starting {trial.label}")


def last_error(trial: Trial) -> str | None:
    """What the latest attempt at the run gave as its reason for failing."""
    try:
        text = trial.log.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
    _, found, reason = text.rpartition("lirpg: starting ")[2].rpartition("lirpg: error: ")
    return reason.partition("\n")[0] if found else None
