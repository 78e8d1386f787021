"""Runs on this machine, each in a process of its own, so that a crash takes no other with it."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from lirpg.sweeps.trial import Trial
from lirpg.sweeps.worker import ONE_THREAD, last_error, work


class LocalLauncher:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._waiting: deque[Trial] = deque()
        self._running: dict[BaseProcess, Trial] = {}
        forks = "forkserver" in multiprocessing.get_all_start_methods()
        self._context: Any = multiprocessing.get_context("forkserver" if forks else "spawn")

    def prepare(self) -> None:
        """Import torch once, in a server that workers fork from, while the points are checked."""
        os.environ.update(ONE_THREAD)
        if self._context.get_start_method() == "forkserver":
            from multiprocessing import forkserver

            self._context.set_forkserver_preload(["lirpg.training", __name__])
            forkserver.ensure_running()

    def submit(self, trials: Sequence[Trial]) -> None:
        self._waiting.extend(trials)

    def running(self) -> list[Trial]:
        return list(self._running.values())

    def poll(self) -> list[tuple[Trial, str]]:
        while self._waiting and len(self._running) < self.workers:
            trial = self._waiting.popleft()
            process = self._context.Process(target=_main, args=(trial,))
            process.start()
            self._running[process] = trial
        wait([process.sentinel for process in self._running], timeout=1)
        ended = []
        for process in [process for process in self._running if not process.is_alive()]:
            trial = self._running.pop(process)
            ended.append((trial, last_error(trial) or _explain(process.exitcode or 0)))
            process.close()
        return ended

    def stop(self) -> str:
        for process in self._running:
            process.terminate()
        for process in self._running:
            process.join()
        return "Run the same command to go on."


def _explain(status: int) -> str:
    if status < 0:
        hint = " Is the machine out of memory?" if status == -9 else ""
        return f"its process was killed by signal {-status}.{hint}"
    return f"its process exited with status {status}."


def _main(trial: Trial) -> None:
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    sys.exit(work(trial))


def _stop_when_orphaned() -> None:
    """A sweep that is killed outright cannot tell its workers to checkpoint and stop."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
