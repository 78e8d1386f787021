"""Runs on this machine, each in a process of its own, so that a crash takes no other with it."""

import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from lirpg.errors import UsageError, signals_named
from lirpg.sweeps.trial import Trial
from lirpg.sweeps.worker import ONE_THREAD, Group, grouped, last_error, rehearse, work

_PRELOAD = ["lirpg.training", "matplotlib.figure", "matplotlib.backends.backend_agg", __name__]
_FROM_TERMINAL = signals_named("INT", "QUIT", "HUP")


class LocalLauncher:
    def __init__(self, workers: int, together: int = 1) -> None:
        self.workers, self.together = workers, together
        self._waiting: deque[Group] = deque()
        self._running: dict[BaseProcess, Group] = {}
        self._scratch: dict[BaseProcess, tempfile.TemporaryDirectory[str]] = {}
        forks = "forkserver" in multiprocessing.get_all_start_methods()
        self._context: Any = multiprocessing.get_context("forkserver" if forks else "spawn")

    def _start_server(self) -> None:
        """Import torch once, in a server that the workers fork from."""
        os.environ.update(ONE_THREAD)
        if self._context.get_start_method() == "forkserver":
            from multiprocessing import forkserver, resource_tracker

            self._context.set_forkserver_preload(_PRELOAD)
            # Workers inherit the mask, so the terminal's signals reach them once, through `stop`.
            # The tracker comes first, because starting it unblocks SIGINT.
            for server in (resource_tracker, forkserver):
                mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FROM_TERMINAL)
                try:
                    server.ensure_running()
                finally:
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def check(self, trials: Sequence[Trial]) -> None:
        """In a worker, so that this process needs neither torch nor a share of the GPU."""
        self._start_server()
        receiver, sender = self._context.Pipe(duplex=False)
        process = self._context.Process(target=_check, args=(trials, sender))
        process.start()
        sender.close()
        try:
            problem = receiver.recv()
        except EOFError:
            process.join()
            problem = f"the runs could not be checked: {_explain(process.exitcode)}"
        except KeyboardInterrupt:
            process.kill()
            raise
        process.join()
        if problem:
            raise UsageError(problem)

    def submit(self, trials: Sequence[Trial]) -> None:
        self._start_server()
        self._waiting.extend(grouped(trials, self.together))

    def running(self) -> list[Trial]:
        return [trial for group in self._running.values() for trial in group]

    def poll(self) -> list[tuple[Trial, str]]:
        while self._waiting and len(self._running) < self.workers:
            group = self._waiting.popleft()
            scratch = tempfile.TemporaryDirectory(prefix="lirpg-", ignore_cleanup_errors=True)
            process = self._context.Process(target=_main, args=(group, scratch.name))
            process.start()
            self._running[process], self._scratch[process] = group, scratch
        wait([process.sentinel for process in self._running], timeout=1)
        ended = []
        for process in [process for process in self._running if not process.is_alive()]:
            for trial in self._running.pop(process):
                ended.append((trial, last_error(trial) or _explain(process.exitcode or 0)))
            self._scratch.pop(process).cleanup()
            process.close()
        return ended

    def stop(self) -> str:
        for process in self._running:
            process.terminate()
        try:
            for process in self._running:
                process.join()
        except KeyboardInterrupt:  # asked twice: do not wait for the checkpoints
            for process in self._running:
                process.kill()
        return "Run the same command to go on."


def _explain(status: int) -> str:
    if status < 0:
        hint = " Is the machine out of memory?" if status == -9 else ""
        return f"its process was killed by signal {-status}.{hint}"
    return f"its process exited with status {status}."


def _check(trials: Sequence[Trial], sender: Connection) -> None:
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    try:
        rehearse(trials)
    except UsageError as error:
        sender.send(str(error))
    else:
        sender.send(None)


def _main(group: Group, scratch: str) -> None:
    """A forked process ends with no teardown, so libraries would leave their temporary files."""
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    tempfile.gettempdir()  # Python remembers it, so the compiler's cache stays the shared one
    os.environ["TMPDIR"] = scratch
    status = work(group)
    shutil.rmtree(scratch, ignore_errors=True)  # the sweep may not be there to do it
    sys.exit(status)


def _stop_when_orphaned() -> None:
    """A sweep that is killed outright cannot tell its workers to checkpoint and stop."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
