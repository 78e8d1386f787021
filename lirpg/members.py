"""The P runs that one loop trains. A run alone is the only member."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.config import Config
from lirpg.trees import joined, mapped, tensor

T = TypeVar("T")


class Members:
    """Their configs differ only in seeds and in numbers such as rates, so `config` gives the rest.

    Each keeps its place for good, so that its rounding never depends on the others. The `active`
    ones are training, and are all at the same step. The rows of the others mean nothing.

    With `as_one`, they are the agents of one run, whose estimator compares them.
    """

    def __init__(
        self, configs: Sequence[Config], active: Iterable[int] | None = None, as_one: bool = False
    ) -> None:
        self.configs, self.config, self.count = list(configs), configs[0], len(configs)
        self.active = list(range(self.count) if active is None else active)
        self.team = self.count if as_one else 1  # the members of each run
        self.apart = self.count > self.team  # whether there are several runs
        self.steps = 0  # of each run
        self.failures: dict[int, BaseException] = {}
        self.programs: dict[str, Any] = {}  # by name
        self.compiled = False  # whether those are
        self.own_globals = self.apart  # whether each has its own global random generators
        self._globals: dict[int, list[Any]] = {}
        self._entered: int | None = None

    def of_run(self, first: int) -> range:
        return range(first, first + self.team)

    def numbers(self, setting: Callable[[Config], Any]) -> np.ndarray:
        return np.array([setting(config) for config in self.configs])

    def setting(self, setting: Callable[[Config], Any]) -> Tensor:
        """As a tensor, so that runs which differ in it share one compiled update."""
        return self.tensor(self.numbers(setting).astype(float))

    def tensor(self, array: Any) -> Tensor:
        return tensor(array, self.config.device)

    def streams(self, name: str, *path: int) -> list[np.random.Generator]:
        return [seeding.generator(config.seed, name, *path) for config in self.configs]

    def enter(self, member: int) -> None:
        """Before a user's code runs for this member, since it may draw from `np.random`."""
        if not self.own_globals or member == self._entered:
            return
        if self._entered is not None:
            self._globals[self._entered] = seeding.global_state()
        if member in self._globals:
            seeding.set_global_state(self._globals[member])
        self._entered = member

    def reseed(self, member: int) -> None:
        self.enter(member)
        seeding.seed_globals(self.configs[member].seed)

    def built(self, build: Callable[[int, Config], T]) -> list[T]:
        """An object for each place."""
        objects = []
        for member, config in enumerate(self.configs):
            self.enter(member)
            objects.append(build(member, config))
        return objects

    def each(self, function: Callable[[int], T]) -> dict[int, T]:
        """For each active member. One for which it raises fails alone."""
        results = {}
        for member in list(self.active):
            self.enter(member)
            try:
                results[member] = function(member)
            except (Exception, SystemExit) as error:
                self.fail(member, error)
        return results

    def stacked(self, function: Callable[[int], T]) -> T:
        """The same, for a function that gives a tree of tensors or arrays, which gain an axis."""
        results = self.each(function)
        spare = results[self.active[0]]
        if self.count == 1:
            return mapped(lambda x: x[None], spare)
        return joined([results.get(member, spare) for member in range(self.count)], _stack)

    def fail(self, member: int, error: BaseException) -> None:
        """With no other run to go on for, the error is raised."""
        if self.active == [member] or not self.apart:
            raise error
        self.active.remove(member)
        self.failures[member] = error

    def refuse(self, wrong: np.ndarray, error: Callable[[int], Exception]) -> None:
        """Fail each active member that has a true entry in `wrong` [P, ...]."""
        if wrong.any():
            for member in [member for member in self.active if wrong[member].any()]:
                self.fail(member, error(member))


def _stack(items: Sequence[Any]) -> Any:
    return torch.stack(list(items)) if isinstance(items[0], Tensor) else np.array(items)
