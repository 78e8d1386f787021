"""The loop for lifetimes. Each row of episodes.csv is a whole life, as its mean episode."""

from contextlib import suppress
from typing import Any

from lirpg.errors import RunError
from lirpg.lifetimes.cohort import Cohort, Life
from lirpg.lifetimes.trainer import LifetimeTrainer
from lirpg.training.loop import Loop


class LifetimeLoop(Loop):
    learner: LifetimeTrainer
    collector: Cohort  # type: ignore[assignment]

    def _step(self) -> None:
        learner, cohort, before = self.learner, self.collector, self.learner.steps
        with self._flushing():
            lives, metrics = learner.step(cohort)
        self.stride = learner.steps - before
        self._average(metrics)
        if lives:
            self.logs.add_episodes([(learner.steps, *life.scored()[:2]) for life in lives])
            self._score(cohort.scored)
        cohort.awaited.check(cohort.world.seen, learner.steps, self.logs.count)

    def _score(self, lives: list[Life]) -> None:
        self.logs.score([life.scored() for life in lives])
        self.collector.latest.extend(life.returns for life in lives)

    def _score_late(self) -> None:
        with suppress(RunError):  # a life that never ends leaves the run with no score
            self._score(self.learner.score(100))

    def _term_metrics(self) -> dict[str, float]:
        weights = self.learner.reward.learned_weights()
        return {f"terms/{name}/weight": weight for name, weight in weights.items()}

    def _results(self) -> dict[str, Any]:
        latest = self.collector.latest
        curve = (sum(latest) / len(latest)).round(4).tolist() if latest else []  # type: ignore[union-attr]
        return super()._results() | {"episode_returns": curve}
