"""`lirpg check` for lifetimes: a few real outer steps, watched and compared."""

from contextlib import closing

from lirpg.checks.finite_differences import meta_gradient_error
from lirpg.checks.gradient_flow import CutFinder, Flow, GradientReport
from lirpg.checks.report import Report
from lirpg.checks.taps import Tap, label
from lirpg.lifetimes.cohort import Cohort
from lirpg.lifetimes.trainer import LifetimeTrainer
from lirpg.meta.functional import trainable


def check_lifetimes(trainer: LifetimeTrainer) -> Report:
    with closing(trainer.new_collector()) as cohort:
        cohort.start()
        trainer.step(cohort)  # so that no memory or moment is cold
        report = Report(_watch(trainer, cohort))
        if trainer.models:
            report.add_meta(meta_gradient_error(trainer, cohort))
        else:
            report.notes.append("No part of the reward learns, so there is no meta-gradient.")
    return report


def _watch(trainer: LifetimeTrainer, cohort: Cohort) -> GradientReport:
    taps, before = [Tap(model) for model in trainer.models.values()], cohort.lives.agent.params
    with CutFinder() as finder:
        trainer.step(cohort)
    labels = {id(p): f"terms.{n}.weight" for n, p in trainer.reward.weighted.learned_weights()}
    for part in trainer.reward.components.values():
        labels |= {id(p): label(part.name, n) for n, p in trainable(part.term).items()}
    moved = float((cohort.lives.agent.params - before).norm())
    flows = [Flow("agents", moved / trainer.config.a2c.lr, moved)]
    return GradientReport(flows + [f for tap in taps for f in tap.flows(labels)], list(finder.cuts))
