"""Ending the process by the signal that stopped it."""

import atexit
import signal
import sys
from contextlib import suppress

from lirpg.streams import Forgiving


def die_by(number: int) -> None:
    """A parent then sees a stop, where an exit status such as 143 would look like a failure.

    `wandb agent` gives up after a few failures, and a shell's loop goes on past a Ctrl-C that its
    command survived. This returns in a container's first process, which no such signal can end.
    """
    atexit._run_exitfuncs()  # a signal would skip them, and wandb's sends what it still holds
    for stream in (sys.stdout, sys.stderr):
        Forgiving(stream).flush()
    with suppress(ImportError):  # Windows has no such module
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # SIGQUIT and SIGXCPU would dump one
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
