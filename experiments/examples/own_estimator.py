"""A fifth estimator: the cross-entropy method, on CartPole with four pieces of advice.

python experiments/examples/own_estimator.py [KEY=VALUE ...]

Each generation draws its η from a normal distribution, which is then fitted to the best third.
"""

import sys

import numpy as np

import lirpg


class CrossEntropy(lirpg.Search):
    population = 6
    STATE = ("mean", "spread")  # so that a run resumes exactly

    def begin(self):
        self.mean = self.eta[0]
        self.spread = np.full(len(self.mean), self.sigma)
        self.draw()

    def draw(self):
        noise = self.rng.standard_normal(self.eta.shape)
        noise[0] = 0  # the run's own agent trains on the mean
        self.eta = self.mean + self.spread * noise

    def select(self, scores):
        elite = self.eta[np.argsort(-scores)[: max(2, len(scores) // 3)]]
        self.mean = elite.mean(0)
        self.spread = 0.7 * self.spread + 0.3 * elite.std(0)
        self.inherit(scores.argmax())
        self.draw()


if __name__ == "__main__":
    settings = {"meta.estimator": CrossEntropy, "total_steps": 300_000}
    settings |= dict(argument.split("=", 1) for argument in sys.argv[1:])
    print(lirpg.train(lirpg.load_config("terms/cartpole", settings)))
