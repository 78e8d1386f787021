"""Many runs in one thread, each written as if it were alone.

Each member runs in a greenlet. When it calls a batched program it waits, and once every member is
waiting, one call serves them all.
"""

import contextvars
import gc
from collections.abc import Callable, Mapping
from typing import Any

import torch
from greenlet import getcurrent, greenlet

from lirpg import seeding
from lirpg.compilation import Program, intercepted
from lirpg.compilation.batching import Batched, Joined, Stacks


class Lockstep:
    """Each member has a fixed slot among `width`, so that its rounding never depends on the others.

    With `own_globals`, each also keeps its own state of the global random generators.
    """

    def __init__(
        self, batched: Mapping[str, Batched | Joined], width: int, own_globals: bool
    ) -> None:
        self.batched, self.width, self.own_globals = batched, width, own_globals
        self.home, self.stacks = getcurrent(), Stacks()

    def _wait(self, request: Any) -> Any:
        streams = seeding.global_state() if self.own_globals else None
        flushing = _SMALLEST * 1.0 == 0
        try:
            return self.home.switch(request)
        finally:
            torch.set_flush_denormal(flushing)
            if streams:
                seeding.set_global_state(streams)

    def end_round(self) -> None:
        """For a member to call: it returns when all the others have called it too."""
        self._wait(None)

    def _call(self, program: Program[..., Any], arguments: tuple[Any, ...]) -> Any:
        batched = self.batched.get(program.name)
        # Whether gradients are on belongs to the thread, so a member may not leave with them off.
        if batched and torch.is_grad_enabled() and (tensors := batched.takes(arguments)):
            return self._wait((program.name, arguments, tensors))
        with intercepted(None):
            return program(*arguments)

    def run(self, members: dict[int, Callable[[], None]], each_round: Callable[[], None]) -> None:
        """Until every member, which is given by its slot, has returned."""
        with intercepted(self._call):
            alive = {slot: greenlet(member) for slot, member in members.items()}
            for member in alive.values():
                member.gr_context = contextvars.copy_context()
        gc.freeze()  # or each collection would walk all of torch's objects, and every member's
        young, *older = gc.get_threshold()
        gc.set_threshold(young * self.width, *older)  # each member's own allowance of new objects
        try:
            while alive:
                torch.set_flush_denormal(False)
                self._round(alive)
                alive = {slot: member for slot, member in alive.items() if not member.dead}
                self.stacks.age()
                each_round()
        except BaseException as error:  # the members that are left must still close their folders
            for member in filter(None, alive.values()):
                try:
                    member.throw(type(error), error)
                except BaseException:
                    continue
            raise
        finally:
            gc.set_threshold(young, *older)
            gc.unfreeze()
            torch.set_flush_denormal(False)

    def _round(self, alive: dict[int, greenlet]) -> None:
        waiting = {slot: request for slot, member in alive.items() if (request := member.switch())}
        while waiting:
            name, like, spare = next(iter(waiting.values()))
            # The last tensor of a scan says how many steps it has.
            served = {
                slot: call[2]
                for slot, call in waiting.items()
                if call[0] == name and call[2][-1].shape == spare[-1].shape
            }
            torch.set_flush_denormal(True)
            calls = [served.get(slot, spare) for slot in range(self.width)]
            results = self.batched[name](like, calls, self.stacks)
            for slot in served:
                del waiting[slot]
                if request := alive[slot].switch(results[slot]):
                    waiting[slot] = request


_SMALLEST = 5e-324  # a denormal number, which counts as 0 while they are flushed
