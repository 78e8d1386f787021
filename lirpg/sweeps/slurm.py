"""Runs as Slurm job arrays, through submitit."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit

from lirpg.errors import RunError, UsageError, notify, reading
from lirpg.runs.folder import replace_text
from lirpg.sweeps.trial import Trial
from lirpg.sweeps.worker import ONE_THREAD, Group, grouped, last_error, rehearse, work

MAX_ARRAY = 1000  # Slurm's default MaxArraySize is 1001
MAX_TIMEOUTS = 100
_WARNING_SECONDS = 90  # before the time limit, to checkpoint in
_LONGEST_POLL_SECONDS = 30  # the controller serves the whole cluster
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}
_RESERVED = {
    "time": "Use --time.",
    "array": "Use --workers.",
    **dict.fromkeys(("signal", "output", "error", "no-requeue", "wait"), "The sweep needs it."),
    **dict.fromkeys(("nodes", "ntasks", "ntasks-per-node"), "A run is one process."),
}


@dataclass(frozen=True)
class Resources:
    """What each run asks for."""

    partition: str | None = None
    time: int = 240  # minutes
    cpus: int = 1
    gpus: int | None = None
    mem: int = 4  # GB
    sbatch: Sequence[str] = ()  # KEY=VALUE or KEY

    def parameters(self) -> dict[str, Any]:
        extra: dict[str, Any] = {"requeue": True}
        for option in self.sbatch:
            key, equals, value = option.removeprefix("--").partition("=")
            if not re.fullmatch(r"[a-z][a-z_-]+", key):
                raise UsageError(f"--sbatch takes a long option, as in qos=low, not {option!r}.")
            if (key := key.replace("_", "-")) in _RESERVED:
                raise UsageError(f"--sbatch cannot set {key}. {_RESERVED[key]}")
            extra[key] = value if equals else True
        if not all(text.isprintable() for text in (self.partition or "", *self.sbatch)):
            raise UsageError("--partition and --sbatch cannot hold line breaks or control codes.")
        return {
            "job_name": "lirpg",
            "partition": self.partition,
            "time": self.time,
            "cpus_per_task": self.cpus,
            "gpus_per_node": self.gpus,
            # sbatch takes only one way of asking for memory.
            "mem": None if any(key.startswith("mem") for key in extra) else f"{self.mem}G",
            "signal_delay_s": min(_WARNING_SECONDS, self.time * 15),
            "stderr_to_stdout": True,
            "setup": [f"export {name}={value}" for name, value in ONE_THREAD.items()],
            "additional_parameters": extra,
        }


class Job(submitit.helpers.Checkpointable):  # no other is requeued after a time-out
    """What a node runs. A requeued job is the same call, which then finds a run to resume."""

    def __call__(self, group: Group) -> None:
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
        requeue = signal.getsignal(warning)
        warned = False

        # submitit would requeue from inside the handler, in the middle of an update. Stop the run
        # the usual way first, so that it leaves a checkpoint and no work is lost.
        def stop_first(number: int, frame: Any) -> None:
            nonlocal warned
            warned = True
            signal.raise_signal(signal.SIGTERM)

        signal.signal(warning, stop_first)
        status = work(group)
        for number in (warning, signal.SIGTERM):  # requeueing makes Slurm signal this very job
            signal.signal(number, signal.SIG_IGN)
        if status and warned and callable(requeue):
            requeue(warning, None)
        if status:
            sys.exit(status)


class SlurmLauncher:
    def __init__(self, out: Path, workers: int, resources: Resources, together: int = 1) -> None:
        if re.search(r"[%\\]", str(out)) or not str(out).isprintable():
            raise UsageError(f"Slurm reads % and \\ in {out} as patterns. Use another --out.")
        self.workers, self.together = workers, together
        self._parameters = resources.parameters()
        self._folder = out / "slurm"
        self._record = self._folder / "jobs.json"
        self._jobs: dict[str, Group] = {}  # by job id
        self._states: dict[str, str] = {}
        self._pause = 1.0

    def connect(self) -> None:
        for program in ("sbatch", "srun", "squeue"):
            if shutil.which(program) is None:
                raise UsageError(
                    f"--launcher=slurm needs {program}, which is not on PATH. "
                    "Run this on a login node, or use --launcher=local."
                )
        try:
            self._states = _queue()
        except RunError as error:
            raise UsageError(f"{error} Check that `squeue` works here.") from None

    def check(self, trials: Sequence[Trial]) -> None:
        rehearse(trials, device="cpu")  # a login node has none of the compute nodes' GPUs

    def submit(self, trials: Sequence[Trial]) -> None:
        # Jobs outlive the command that submitted them. Watch those, and do not double them.
        earlier = self._read_record()
        new = []
        for trial in trials:
            if self._is_live(job := earlier.get(trial.name, "")):
                self._jobs[job] = (*self._jobs.get(job, ()), trial)
            else:
                new.append(trial)
        groups = grouped(new, self.together)
        for start in range(0, len(groups), MAX_ARRAY):
            batch = groups[start : start + MAX_ARRAY]
            for job, group in zip(self._submit_array(batch), batch, strict=True):
                self._jobs[job] = group
                earlier |= {trial.name: job for trial in group}
            replace_text(self._record, json.dumps(earlier, indent=1))
            self._pause = 1.0

    def _submit_array(self, groups: Sequence[Group]) -> list[str]:
        executor = submitit.SlurmExecutor(self._folder, max_num_timeout=MAX_TIMEOUTS)
        executor.update_parameters(array_parallelism=self.workers, **self._parameters)
        try:
            # submitit prints sbatch's complaint as well as raising it.
            with _outside_any_job(), redirect_stderr(io.StringIO()):
                jobs = [job.job_id for job in executor.map_array(Job(), groups)]
        except submitit.core.utils.FailedJobError as error:
            reason = " ".join(str(error).split())
            raise (RunError if self._jobs else UsageError)(
                f"Slurm refused the jobs: {reason}. Check --partition, --mem and the other "
                "resources, then run the command again."
            ) from error
        notify(f"submitted Slurm job {jobs[0].partition('_')[0]}")
        return jobs

    def _read_record(self) -> dict[str, str]:
        with reading(self._record, "Move it away once none of this sweep's jobs is in the queue."):
            jobs = dict(json.loads(self._record.read_bytes())) if self._record.exists() else {}
            if not all(re.search(r"-seed\d+$", name) for name in jobs):
                raise ValueError("no sweep wrote it")
        return jobs

    def _is_live(self, job: str) -> bool:
        return job in self._states and self._states[job] not in _ENDED

    def running(self) -> list[Trial]:
        jobs = [job for job in self._jobs if self._states.get(job) == "RUNNING"]
        return [trial for job in jobs for trial in self._jobs[job]]

    def poll(self) -> list[tuple[Trial, str]]:
        time.sleep(self._pause)
        self._pause = min(self._pause * 1.1, _LONGEST_POLL_SECONDS)
        try:
            self._states = _queue()
        except RunError as error:  # controllers restart, and the jobs go on meanwhile
            notify(f"{error} Trying again.")
            return []
        ended = []
        for job in [job for job in self._jobs if not self._is_live(job)]:
            state = self._states.get(job, "unknown")
            for trial in self._jobs.pop(job):
                reason = last_error(trial) if state in ("FAILED", "unknown") else None
                ended.append((trial, reason or f"job {job} ended as {state}; see {self._folder}."))
        return ended

    def stop(self) -> str:
        if not self._jobs:
            return "Run the same command to go on."
        arrays = " ".join(sorted({job.partition("_")[0] for job in self._jobs}))
        return f"The jobs go on. Run the same command to watch them, or stop them: scancel {arrays}"


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """A sweep started inside a job must not pass that job's resources on to its own.

    submitit's `clean_env` would also hide SLURM_CONF and the user's SBATCH_ACCOUNT.
    """
    inherited = [
        name
        for name in os.environ
        if name.startswith(("SLURM_", "SLURMD_", "SRUN_")) and not name.startswith("SLURM_CONF")
    ]
    hidden = (
        {name: os.environ.pop(name) for name in inherited} if "SLURM_JOB_ID" in inherited else {}
    )
    try:
        yield
    finally:
        os.environ.update(hidden)


def _queue() -> dict[str, str]:
    """The state of each of this user's jobs. submitit asks sacct, which not every cluster has."""
    command = ["squeue", "--me", "--all", "--array", "--states=all", "--noheader", "--format=%i %T"]
    # People set SQUEUE_PARTITION and the like to filter the list.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode:
        raise RunError(f"cannot reach Slurm ({' '.join(result.stderr.split())}).")
    return dict(re.findall(r"^(\S+) (\S+)$", result.stdout, re.MULTILINE))
