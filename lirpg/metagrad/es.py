"""`meta.estimator=es`: antithetic evolution strategies (Salimans et al., 2017).

In each generation, every agent starts as a copy of the last one's best. Pairs of them train on
η + σε and η − σε, and η follows the differences in their scores. The first agent trains on η.
"""

import numpy as np

from lirpg.metagrad.search import Search


def gradient(noise: np.ndarray, scores: np.ndarray, sigma: float) -> np.ndarray:
    """The mean over pairs of ε (J(η + σε) − J(η − σε)) / 2σ. An agent with no pair has ε = 0."""
    return scores @ noise / (sigma * noise.any(1).sum())


class EvolutionStrategies(Search):
    STATE = ("noise",)
    population, fewest = 7, 3

    def begin(self) -> None:
        self._around(self.eta[0])

    def _around(self, centre: np.ndarray) -> None:
        pairs = (self.members.count - 1) // 2
        drawn = self.rng.standard_normal((pairs, len(centre)))
        self.noise = np.zeros((self.members.count, len(centre)))
        self.noise[-2 * pairs :] = np.concatenate([drawn, -drawn])
        self.eta = centre + self.sigma * self.noise

    def select(self, scores: np.ndarray) -> None:
        """The scores are standardised, so that the step has no units and is about σ."""
        standard = (scores - scores.mean()) / (scores.std() or 1)
        centre = self.eta[0] + self.sigma**2 * gradient(self.noise, standard, self.sigma)
        self.inherit(scores.argmax())
        self._around(centre)
