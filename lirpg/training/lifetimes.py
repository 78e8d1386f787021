"""The loop for lifetimes. Each row of episodes.csv is a whole life, as its mean episode."""

from typing import Any

from lirpg.lifetimes.cohort import Cohort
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
            rows = [
                (learner.steps, float(life.returns.mean()), round(life.steps / cohort.episodes))
                for life in lives
            ]
            self.logs.add_episodes(rows)
            self.logs.outcomes.extend(life.outcomes for life in lives)
            cohort.latest.extend(life.returns for life in lives)
        cohort.awaited.check(cohort.world.seen, learner.steps, self.logs.count)

    def _term_metrics(self) -> dict[str, float]:
        weights = self.learner.reward.learned_weights()
        return {f"terms/{name}/weight": weight for name, weight in weights.items()}

    def _results(self) -> dict[str, Any]:
        latest = self.collector.latest
        curve = (sum(latest) / len(latest)).round(4).tolist() if latest else []  # type: ignore[union-attr]
        return super()._results() | {"episode_returns": curve}
