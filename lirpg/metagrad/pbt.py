"""`meta.estimator=pbt`: population-based training (Jaderberg et al., 2017).

After each generation, the worst quarter of the agents become copies of agents in the best quarter,
with their η perturbed. The best one then moves to the first place, which is the run's own.
"""

import numpy as np

from lirpg.metagrad.search import Search


class PBT(Search):
    fewest = 2

    def select(self, scores: np.ndarray) -> None:
        ranked, quarter = np.argsort(-scores, stable=True), max(1, len(scores) // 4)
        best, worst = ranked[:quarter], ranked[-quarter:]
        # A tie is no evidence, as when no agent has been paid yet.
        worst = worst[scores[worst] < scores[best[-1]]]
        parents, noise = np.arange(len(scores)), np.zeros(self.eta.shape)
        parents[worst] = self.rng.choice(best, len(worst))
        noise[worst] = self.rng.standard_normal(noise[worst].shape)
        places = np.arange(len(scores))
        places[[0, best[0]]] = best[0], 0
        self.inherit(parents[places])
        self.eta = self.eta + self.sigma * noise[places]
