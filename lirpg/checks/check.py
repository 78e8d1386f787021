"""`lirpg check`: a few real updates of a config, watched and compared."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from lirpg.checks.finite_differences import float64, meta_gradient_error
from lirpg.checks.gradient_flow import CutFinder, Flow, GradientReport
from lirpg.checks.lifetimes import check_lifetimes
from lirpg.checks.report import Report, compare_compiled
from lirpg.checks.taps import Tap, keep_largest, label
from lirpg.compilation import CannotCompile, Example
from lirpg.config import Config
from lirpg.config.learners import OffPolicySettings
from lirpg.envs.rollout import Rollout
from lirpg.lifetimes.trainer import LifetimeTrainer
from lirpg.meta.functional import trainable
from lirpg.rewards.component import evaluate
from lirpg.rewards.weighted import GradientCut
from lirpg.trainers.base import MetaTrainer, Trainer
from lirpg.trainers.building import blank_rollout, rehearse
from lirpg.training.launch import collector_for, isolated, learner_for


def check(config: Config) -> Report:
    with isolated(config):
        with float64():
            learner = learner_for(_brief(config))
            try:
                rehearse(learner)
            except GradientCut as cut:
                return _cut_term(learner, cut)
            report = (
                check_lifetimes(learner) if isinstance(learner, LifetimeTrainer) else _run(learner)
            )
        compare_compiled(config, report, lambda: _examples(config))
    return report


def _run(learner: Trainer) -> Report:
    rollout, error = _warm_up(learner), None
    if isinstance(learner, MetaTrainer):
        error = meta_gradient_error(learner, learner.reward.observe(rollout))
    report = Report(_watch(learner, rollout))
    if error is not None:
        report.add_meta(error)
    if learner.reward.waiting:
        report.notes.append(
            "Learned weights stay still until real returns show that the objective depends on a "
            "term, and in these few steps they have not."
        )
    return report


def _brief(config: Config) -> Config:
    """The same updates, without the wait for them to begin."""
    config = config.model_copy(deep=True)
    settings, config.total_steps = config.learner, max(config.total_steps, 10**6)
    config.lifetime.parallel = min(config.lifetime.parallel, 16)
    if isinstance(settings, OffPolicySettings):
        settings.warmup_steps = 0
        settings.buffer_size = min(settings.buffer_size, 1000 * config.env.num_envs)
    if hasattr(settings, "epochs"):
        settings.epochs = min(settings.epochs, config.meta.unroll)
    return config


def _warm_up(learner: Trainer) -> Rollout:
    """Train on one real rollout, so that no moment is cold, and return a second."""
    with closing(collector_for(learner)) as collector:
        collector.start()
        learner.learn(collector.collect(learner.explore, learner.rollout_steps).rollout)
        steps = 64 if learner.config.off_policy else learner.rollout_steps
        return collector.collect(learner.explore, steps).rollout


def _cut_term(learner: Trainer, error: GradientCut) -> Report:
    part = error.component
    with CutFinder() as finder:
        evaluate(
            part.term, part.key, *part.present(learner.reward.annotated(blank_rollout(learner)))
        )
    flows = [Flow(label(part.name, name), None, None) for name in trainable(part.term)]
    note = f"The output of {error.key} does not depend on its parameters."
    return Report(GradientReport(flows, list(finder.cuts)), notes=[note])


def _watch(learner: Trainer, rollout: Rollout) -> GradientReport:
    """Learn from `rollout` until every network has been due a step."""
    taps = {name: Tap(model) for name, model in learner.models.items()}
    labels, own = dict[int, str](), dict[str, Tensor]()
    for part in learner.reward.components.values():
        named = {label(part.name, name): p for name, p in trainable(part.term._stored()).items()}
        own |= {} if part.trained or part.settings.held else named
        if part.gate:
            named |= {label(part.name, f"by_state.{n}"): p for n, p in trainable(part.gate).items()}
        labels |= {id(p): name for name, p in named.items()}
    labels |= {id(p): f"terms.{n}.weight" for n, p in learner.reward.weighted.learned_weights()}
    before, largest = {name: p.detach().clone() for name, p in own.items()}, dict[str, float]()
    hooks: list[Callable[..., Any]] = [partial(keep_largest, largest, name) for name in own]
    for parameter, hook in zip(own.values(), hooks, strict=True):
        parameter.register_hook(hook)
    with CutFinder() as finder:
        for done in range(200):
            learner.learn(rollout)
            # A network whose last layer starts at 0 passes a gradient on only from its second step.
            stepped = all(tap.largest for tap in taps.values())
            if (
                stepped
                and largest.keys() >= own.keys()
                and (done or not learner.reward.weighted.gated)
            ):
                break
    flows: list[Flow] = []
    for name, tap in taps.items():
        flows += tap.flows(labels, "" if name in ("agent", "eta") else f"{name}.")
    # A learned weight moves only on the evidence of many episodes, so here it need not.
    weights = {f"terms.{name}.weight" for name in learner.reward.weighted.learned}
    flows = [replace(flow, change=None) if flow.name in weights else flow for flow in flows]
    for name, p in own.items():
        flows.append(Flow(name, largest.get(name), float((p.detach() - before[name]).norm())))
    return GradientReport(flows, list(finder.cuts))


def _examples(config: Config) -> list[Example]:
    if config.lifetime.episodes:
        return rehearse(learner_for(config))
    learner = learner_for(_brief(config))
    rollout = _warm_up(learner)
    learner.learner.settings = config.learner
    if learner.reward.obstacle:
        raise CannotCompile(learner.reward.obstacle)
    return learner.examples(learner.reward.observe(rollout))
