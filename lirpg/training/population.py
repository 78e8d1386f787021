"""Several independent runs in one process. Each member is an ordinary run, in its own folder."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from lirpg.compilation.batching import Joined
from lirpg.config import Config
from lirpg.config.families import families
from lirpg.envs import native
from lirpg.envs.factory import probe
from lirpg.envs.replay import memory_limit
from lirpg.errors import Interrupted, RunError, UsageError, notify, said_once
from lirpg.runs import identity
from lirpg.runs.folder import RunFolder
from lirpg.runs.terminal import Terminal
from lirpg.runs.wandb_shared import SharedRun, must_share
from lirpg.trainers.sizes import check_sizes, footprint, gigabytes
from lirpg.training import own_code, sharing, signals
from lirpg.training.callbacks import Callback
from lirpg.training.launch import Run, Stored, checked, isolated, resuming, starting
from lirpg.training.lockstep import Lockstep
from lirpg.training.loop import Loop

_OVERHEAD = 1_000_000  # bytes that a member's Python objects take, beside its arrays


class Member(NamedTuple):
    """A run to start, or with `stored`, one to go on with."""

    config: Config
    callback: Callback | None = None
    stored: Stored | None = None
    on_error: Callable[[Exception], None] | None = None  # in place of a line on standard error


def train_together(configs: Sequence[Config], callback: Callback | None = None) -> list[Run]:
    """Train one run for each config, and return them in the same order.

    Those that differ only in their seed, or in numbers such as rates and weights, share each
    update. A run that fails does so alone, and comes back with the status "failed".
    """
    if isinstance(configs, Config):
        raise UsageError("train_together takes a list of configs. For one, use lirpg.train.")
    configs = [checked(config) for config in configs]
    folders = [RunFolder(config.run_dir) for config in configs if config.run_dir]
    if len({folder.path.resolve() for folder in folders}) < len(folders):
        raise UsageError("two of the configs have the same run_dir. Give each its own, or none.")
    for folder in folders:
        folder.refuse_if_used()
    runs: dict[int, Run] = {}
    for places in families(configs):
        members = [Member(configs[place], callback) for place in places]
        runs |= {places[slot]: run for slot, run in run_together(members).items()}
    return [runs[place] for place in range(len(configs))]


def run_together(members: Sequence[Member | None], going_on: str = "") -> dict[int, Run]:
    """By slot. A slot of None stays empty, and keeps the others' rounding as it was.

    `going_on` is the command that resumes them all, for the message of an interruption.
    """
    present = {slot: member for slot, member in enumerate(members) if member}
    config = next(iter(present.values())).config
    with isolated(config), said_once("run folder: "), ExitStack() as stack:
        make_room(config, len(members))
        first = next(iter(present))
        # The first is rehearsed before any folder is made, so that a mistake leaves nothing.
        loops = {
            slot: stack.enter_context(_opening(m, slot == first)) for slot, m in present.items()
        }
        stored = [member.stored.saved for member in present.values() if member.stored]
        before = next((saved["compiled"] for saved in stored if saved), None)
        wanted = (
            sharing.worth_compiling_together(config, len(members)) if before is None else before
        )
        parts = [loop.learner for loop in loops.values()]
        batched, compiled = sharing.batch(parts, len(members), wanted)
        pure = getattr(loops[first].collector, "pure", False)
        own_globals = not pure or any(identity.references(config))
        # Exchanging the generators' states at every step would cost more than joining saves.
        stepping = {} if own_globals else {native.STEP.name: Joined(native.STEP)}
        lockstep = Lockstep({**batched, **stepping}, len(members), own_globals)
        for loop in loops.values():
            loop.compiled, loop.batched = compiled, bool(batched)
        if must_share(m.stored.summary.get("wandb") for m in present.values() if m.stored):
            shared = stack.enter_context(closing(SharedRun()))
            for loop in loops.values():
                loop.wandb_sink = shared.join
        _drive(lockstep, loops, present, going_on)
        return {
            slot: Run(loop.folder.path, loop.folder.read_summary()) for slot, loop in loops.items()
        }


def _opening(member: Member, rehearses: bool) -> AbstractContextManager[Loop]:
    def compiles(trainer: Any, collector: Any, before: Any) -> bool:
        if rehearses or own_code.parts(trainer):  # which may count its calls
            own_code.rehearsed(trainer, before is not None)
        return False

    if member.stored:
        return resuming(member.stored, member.callback, compiles)
    return starting(member.config, member.callback, compiles)


def _drive(
    lockstep: Lockstep, loops: dict[int, Loop], members: dict[int, Member], going_on: str
) -> None:
    raised: list[BaseException] = []
    failed: set[Loop] = set()

    def live(loop: Loop, member: Member) -> None:
        try:
            with loop.opened(member.stored.saved if member.stored else None):
                lockstep.end_round()
                while loop.going and not received and not raised:
                    loop.advance()
                    lockstep.end_round()
                if raised and loop.going:  # another member's callback has ended the call
                    loop.save()
                    raise Interrupted("")
                loop.conclude(received[0] if received else None)
        except Interrupted:
            pass
        except (RunError, UsageError) as error:
            failed.add(loop)
            if member.on_error:
                member.on_error(error)
            else:
                notify(f"error: {loop.folder.path}: {error}")
        except Exception as error:
            raised.append(error)

    def steps() -> int:
        return sum(loop.learner.steps for loop in loops.values())

    def show(last: bool = False) -> None:
        if last or time.monotonic() - shown[0] > 0.2:
            sound = (loop for loop in loops.values() if loop not in failed)
            scores = [getattr(loop, "logs", None) and loop.logs.final_return for loop in sound]
            known = [score for score in scores if score is not None]
            terminal.show(steps(), fmean(known) if known else None, last)
            shown[0] = time.monotonic()

    total, shown = sum(loop.config.total_steps for loop in loops.values()), [time.monotonic()]
    lives: dict[int, Callable[[], None]] = {
        slot: partial(live, loop, members[slot]) for slot, loop in loops.items()
    }
    with signals.deferred() as received, closing(Terminal(steps(), total)) as terminal:
        lockstep.run(lives, show)
        show(last=True)
    if raised:
        raise raised[0]
    if received:
        command = going_on or "`lirpg resume` on each folder"
        raise Interrupted(
            f"a signal stopped the runs, which are saved. Go on with: {command}", received[0]
        )


def make_room(config: Config, count: int) -> None:
    """Refuse more members than the memory holds, and raise the limit on open files for them."""
    if config.env.vector_factory:  # such a run trains alone, and is checked as it starts
        return
    check_sizes(config, spaces := probe(config), resuming=True)
    # A batched update holds a second copy of each member's data, and its intermediate values.
    # Lives are batched already, and their runs take turns.
    copies = 1 if config.lifetime.episodes else 3
    each, room = copies * footprint(config, spaces) + _OVERHEAD, 0.8 * memory_limit()
    if count > 1 and count * each > room:
        raise UsageError(
            f"{count:,} runs together need {gigabytes(count * each)}, and {gigabytes(room)} "
            f"of memory can be spared. Train {max(1, int(room // each)):,} or fewer at a time."
        )
    if os.name == "posix":
        _allow_files(config, count)


def _allow_files(config: Config, count: int) -> None:
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = 5 + 3 * config.env.num_envs * config.env.subprocess
    if 0 <= hard < (wanted := 64 + count * files):
        raise UsageError(
            f"{count:,} runs together open {wanted:,} files, and `ulimit -Hn` allows {hard:,}. "
            f"Train {max(1, (hard - 64) // files):,} or fewer at a time."
        )
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
