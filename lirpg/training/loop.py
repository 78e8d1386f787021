"""The one loop: iterate, and let each member's record log, save and end its run."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from statistics import fmean

import numpy as np
import torch

from lirpg.engine.iteration import TrainState, iteration
from lirpg.envs.scoring import Ended
from lirpg.errors import Interrupted, RunError, UsageError
from lirpg.runs.terminal import Terminal
from lirpg.training import signals
from lirpg.training.record import Record


def drive(state: TrainState, records: Sequence[Record]) -> int | None:
    """Take the runs to their ends, and return the number of any signal that stopped them.

    The members that train are all at one step. So one that was saved later than the others waits,
    and joins them when they get there.
    """
    members, waiting = state.members, sorted(records, key=lambda record: record.steps)
    going, last = list[Record](), list[Record]()
    with signals.deferred() as received, ExitStack() as stack:
        stack.callback(_abandon, records)
        if members.apart:  # the row of a member that has failed may hold anything
            stack.enter_context(np.errstate(all="ignore"))
        with closing(_Progress(records)) as progress:
            while going or waiting:
                while waiting and (not going or waiting[0].steps <= members.steps):
                    (record := waiting.pop(0)).attempt(record.open)
                    going += [record] * record.is_open
                stopping = (received and not state.meta.midway) or _called_off(records)
                waiting = [] if stopping else waiting
                ending = [record for record in going if stopping or not record.going]
                going = [record for record in going if record not in ending]
                for record in ending:
                    record.attempt(record.save)  # before any output, which a reader could hold up
                    if record.is_open and (going or waiting) and not record.unscored:
                        record.attempt(record.conclude, None)
                    last += [record] * record.is_open
                going = _advance(state, going) if going else going
                progress.show()
            progress.show(last=True)
        for record in sorted(last, key=lambda record: record.unscored):
            record.attempt(_conclude, record, received)
    return received[0] if received else None


def _advance(state: TrainState, going: list[Record]) -> list[Record]:
    """One iteration. Returns the records that are still open."""
    members = state.members
    members.active = sorted(member for record in going for member in members.of_run(record.member))
    try:
        episodes, metrics, rewards = iteration(state)
    except (Exception, SystemExit) as error:
        for record in going:
            record.attempt(_raise, members.failures.pop(record.member, error))
        return []
    ended = Ended.by_member(episodes)
    table = torch.stack(list(metrics.values()), 1).tolist() if metrics else [[]] * members.count
    for record in going:
        own = dict(zip(metrics, table[record.member], strict=True))
        record.attempt(record.add, ended[record.member], own, rewards)
    return [record for record in going if record.is_open]


def _raise(error: BaseException) -> None:
    raise error


def _called_off(records: Sequence[Record]) -> bool:
    """Whether a callback has raised something that ends the whole call."""
    return any(record.error is not None and not is_own_failure(record.error) for record in records)


def is_own_failure(error: BaseException) -> bool:
    return isinstance(error, RunError | UsageError)


def _conclude(record: Record, received: Sequence[int]) -> None:
    if record.going and not received:  # another member's callback has ended the call
        raise Interrupted("")
    record.conclude(received[0] if received else None)


def _abandon(records: Sequence[Record]) -> None:
    """Only a second signal leaves any open."""
    for record in (record for record in records if record.is_open):
        record.status = "interrupted"
        record.close()


class _Progress:
    """Of all the runs together."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records, self.shown = records, time.monotonic()
        self.terminal = Terminal(self._steps(), sum(each.config.total_steps for each in records))

    def _steps(self) -> int:
        return sum(record.steps for record in self.records)

    def show(self, last: bool = False) -> None:
        if not last and time.monotonic() - self.shown < 0.2:
            return
        sound = [each for each in self.records if hasattr(each, "logs") and not each.error]
        known = [score for each in sound if (score := each.logs.final_return) is not None]
        if sound:
            self.terminal.show(self._steps(), fmean(known) if known else None, last)
        self.shown = time.monotonic()

    def close(self) -> None:
        self.terminal.close()
