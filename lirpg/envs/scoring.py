"""The order in which episodes, or lives, enter a run's score."""

from bisect import bisect_left
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from lirpg.envs.accounts import Episodes

_MANY = 8  # copies; fewer cannot move the mean of 100 episodes far
_PATIENCE = 20  # episodes for each copy, which is how many may wait for one that never ends

Scored = tuple[float, int, dict[str, Any]]  # return, length, and what `info` gave


class Ended(NamedTuple):
    """One member's part of `Episodes`, as plain numbers."""

    rows: list[tuple[int, float, int]]  # step, raw return, length
    scored: list[tuple[int, Scored]]  # each with its place
    oldest: int

    @staticmethod
    def by_member(episodes: Episodes) -> list["Ended"]:
        ended = [Ended([], [], oldest) for oldest in episodes.oldest.tolist()]
        arrays = episodes.member, episodes.step, episodes.total, episodes.length, episodes.place
        columns = (array.tolist() for array in (*arrays, *episodes.outcomes.values()))
        for member, step, total, length, place, *values in zip(*columns, strict=True):
            pairs = zip(episodes.outcomes, values, strict=True)
            outcome = {name: value for name, value in pairs if value == value} if values else {}
            ended[member].rows.append((step, total, length))
            ended[member].scored.append((place, (total, length, outcome)))
        return ended


class Queue:
    """Short episodes end first, so those that have ended are no fair sample.

    With many copies, an episode therefore waits for all that began before it. With few, only the
    first episodes are waited for. A `place` is the time of a start × `copies` + the copy's number.
    """

    def __init__(self, copies: int) -> None:
        self.copies = copies
        self.waiting: list[tuple[int, Any]] = []

    @property
    def as_ended(self) -> bool:
        """Whether what has passed is every episode, in the order of their ends."""
        return self.copies < _MANY and not self.waiting

    def passed(self, ended: Iterable[tuple[int, Any]], oldest: int) -> list[Any]:
        """Those whose turn has come. `oldest` is the least place of an unfinished episode."""
        self.waiting += ended
        oldest -= oldest % self.copies
        if self.copies < _MANY:
            fair = len(self.waiting) if oldest else 0
        else:
            self.waiting.sort(key=itemgetter(0))
            fair = bisect_left(self.waiting, oldest, key=itemgetter(0))
        count = max(fair, len(self.waiting) - _PATIENCE * self.copies)
        ready, self.waiting = self.waiting[:count], self.waiting[count:]
        return [episode for _, episode in ready]
