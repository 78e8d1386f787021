"""Evidence from a trainer that may start its environments part of the way through an episode."""

from itertools import pairwise

import numpy as np

from lirpg.rewards.evidence import Evidence


class WholeEpisodes(Evidence):
    """Leaves out the open episodes that `partial` marks.

    Among pieces of episodes, the longer have more of everything, so any term would seem to help.
    """

    def __init__(self, terms: int, envs: int, gamma: float) -> None:
        super().__init__(terms, envs, gamma)
        self.partial = np.zeros(envs, bool)

    def update(self, values: np.ndarray, payment: np.ndarray, done: np.ndarray) -> bool:
        dropped = done & self.partial & (done.cumsum(0) == 1)
        self.partial = self.partial & ~done.any(0)
        ends, changed = done & ~dropped, False
        for start, stop in pairwise(sorted({0, *np.flatnonzero(dropped.any(1)) + 1, len(done)})):
            changed |= super().update(values[start:stop], payment[start:stop], ends[start:stop])
            self.cut(np.flatnonzero(dropped[stop - 1]).tolist())
        return changed
