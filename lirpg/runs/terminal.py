"""Progress on standard error: a live bar on a terminal, and plain lines in a pipe."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

_LINE_SECONDS = 10


def rounded(score: float | None) -> str:
    """A large return needs one decimal, and a small one, a rate or a loss more."""
    return "unknown" if score is None else format(score, ".1f" if abs(score) >= 5 else "z.3g")


class Terminal:
    def __init__(self, steps: int, total: int) -> None:
        self.first, self.total = steps, total
        self.started = self.printed = time.monotonic()
        self.bar = None
        if sys.stderr.isatty():
            columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}")
            self.bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False)
            self.task = self.bar.add_task("", total=total, completed=steps)
            self.bar.start()

    def show(self, steps: int, final_return: float | None, last: bool = False) -> None:
        now = time.monotonic()
        speed = (steps - self.first) / max(now - self.started, 1e-9)
        left = timedelta(seconds=round(max(self.total - steps, 0) / speed)) if speed else "?"
        score = "none yet" if final_return is None else rounded(final_return)
        text = f"return {score}, {speed:,.0f} steps/s, {left} left"
        if self.bar:
            self.bar.update(self.task, completed=steps, description=text, refresh=True)
        elif last or now - self.printed >= _LINE_SECONDS:
            self.printed = now
            print(
                f"step {steps:,} ({min(steps / self.total, 1):.0%}): {text}",
                file=sys.stderr,
                flush=True,
            )

    def close(self) -> None:
        if self.bar:
            self.bar.stop()
