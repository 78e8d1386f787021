"""Fixed weights that are worth a trial: from the paths of learned ones, and then from nearby."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from lirpg.config.rewards import TermSettings

Weights = dict[str, float]
_ALIKE = 1.25  # weights within this factor of each other are not worth a run each
_STEP = 3.0  # the typical factor by which a neighbour's weight differs
_BOLD = 5.0  # the factor by which the weights with the steepest slopes are moved
_MINOR = 0.1  # a part of the reward that is too small to decide the order or the size of a step
_NEAR_ZERO = 0.03  # of a weight's scale: sizes below it count as the same


class Candidates:
    """`paths` has a table for each learning run, with a column for each weight that is tuned."""

    def __init__(
        self, terms: Mapping[str, TermSettings], paths: Sequence[pd.DataFrame], seed: int
    ) -> None:
        self.names, self.paths, self.rng = list(terms), paths, np.random.default_rng(seed)
        self.own = np.array([term.weight for term in terms.values()])
        self.bounds = np.transpose(
            [
                term.bounds if term.learn == "regression" else term.keeping_sign(term.weight)
                for term in terms.values()
            ]
        )
        largest = np.max([path[self.names].abs().max() for path in paths], 0)
        self.floor = _NEAR_ZERO * np.where(self.own, abs(self.own), np.where(largest, largest, 1))
        self.tried = [self.own]

    def learned(self, slopes: np.ndarray, shares: np.ndarray) -> Iterator[Weights]:
        """The last weights suit only the last policy, so the centre is the whole path's mean.

        A run declines most of what the meta-gradient asks for, which is `slopes`. Here a bad idea
        costs only one run, so one candidate grants all of it. The gradient finds the terms that
        trade off, but is too short-sighted to know which should win, so the next does the opposite.
        `shares` has the largest share of the reward that each term had.
        """
        paths = [path[self.names].to_numpy() for path in self.paths]
        whole = np.median([path.mean(0) for path in paths], 0)
        last = np.median([path[-1] for path in paths], 0)
        steepest = abs(slopes[shares >= _MINOR * shares.max()]).max() or 1
        step, centre = np.log(_BOLD) * np.clip(slopes / steepest, -1, 1), self._log(whole)
        beyond = self._from_log(centre + np.array([step, -step, centre - self._log(self.own)]))
        along, against, further = np.where(beyond * whole < 0, 0, beyond)
        change = abs(whole - self.own) / np.max([abs(whole), abs(self.own), self.floor], 0)
        first = [whole, along, against] if shares @ change > _MINOR else [along, against, whole]
        return self._new([*first, last, further, *(path[-1] for path in paths)])

    def near(self, best: Weights) -> Iterator[Weights]:
        """Each weight moves with a chance of a half, since many moves at once mostly do harm."""
        centre, size = self._log(np.array([best[name] for name in self.names])), len(self.names)
        steps = (
            self.rng.normal(0, np.log(_STEP), size) * (self.rng.random(size) < 0.5)
            for _ in range(1000)
        )
        return self._new(self._from_log(centre + step) for step in steps)

    def _new(self, proposed: Iterable[np.ndarray]) -> Iterator[Weights]:
        for weights in proposed:
            # Short numbers are tried, so that those which are written down are the same.
            pairs = zip(weights.tolist(), self.own.tolist(), strict=True)
            rounded = [own if np.isclose(w, own, atol=0) else float(f"{w:.3g}") for w, own in pairs]
            weights = np.clip(rounded, *self.bounds) + 0.0
            distances = [abs(self._log(weights) - self._log(old)).max() for old in self.tried]
            if min(distances) > np.log(_ALIKE):
                self.tried.append(weights)
                yield dict(zip(self.names, weights.tolist(), strict=True))

    def _log(self, weights: np.ndarray) -> np.ndarray:
        """A logarithm that goes on through 0."""
        return np.arcsinh(weights / self.floor)

    def _from_log(self, logs: np.ndarray) -> np.ndarray:
        return self.floor * np.sinh(logs)
