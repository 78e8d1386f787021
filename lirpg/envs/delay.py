"""Delayed reward."""

from dataclasses import dataclass
from typing import Literal


@dataclass
class Delay:
    """Holds rewards back, and pays their sum every `steps` steps and when the episode ends."""

    steps: int | Literal["episode"]
    held: float = 0.0
    waited: int = 0

    def __call__(self, reward: float, done: bool) -> float | None:
        """What is paid now, or None between payments."""
        self.held += reward
        self.waited += 1
        if not done and self.waited != self.steps:
            return None
        paid, self.held, self.waited = self.held, 0.0, 0
        return paid
