"""Evidence from a trainer that may start its environments part of the way through an episode."""

from itertools import pairwise

import numpy as np

from lirpg.rewards.evidence import Evidence


class WholeEpisodes(Evidence):
    """Leaves out the open episodes that `partial` marks.

    Among pieces of episodes, the longer have more of everything, so any term would seem to help.
    """

    def __init__(self, terms: int, envs: int, gamma: float) -> None:
        super().__init__(terms, envs, np.array([gamma]))
        self.partial = np.zeros(envs, bool)

    def update(self, values: np.ndarray, payment: np.ndarray, done: np.ndarray) -> np.ndarray:
        dropped = (done & self.partial & (done.cumsum(1) == 1))[0]
        self.partial = self.partial & ~done[0].any(0)
        ends, changed = done & ~dropped, np.zeros(1, bool)
        cuts = sorted({0, *np.flatnonzero(dropped.any(1)) + 1, len(dropped)})
        for start, stop in pairwise(cuts):
            changed |= super().update(*(x[..., start:stop, :] for x in (values, payment, ends)))
            self.cut(0, np.flatnonzero(dropped[stop - 1]).tolist())
        return changed
