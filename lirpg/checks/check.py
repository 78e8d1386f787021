"""`lirpg check`: a few real updates of a config, watched and compared."""

import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg.checks.finite_differences import float64, meta_gradient_error
from lirpg.checks.gradient_flow import CutFinder, Flow, GradientReport, table
from lirpg.compilation import CannotCompile, leaves
from lirpg.config import Config
from lirpg.config.learners import OffPolicySettings
from lirpg.config.rewards import EXTRINSIC, INTRINSIC
from lirpg.envs.rollout import Rollout
from lirpg.meta.functional import trainable, unflatten
from lirpg.meta.model import Model
from lirpg.rewards.component import evaluate
from lirpg.rewards.weighted import GradientCut
from lirpg.trainers.base import MetaTrainer, Trainer
from lirpg.trainers.building import blank_rollout, rehearse
from lirpg.training.launch import collector_for, isolated, learner_for

META_LIMIT, COMPILED_LIMIT = 1e-5, 1e-3


@dataclass
class Report:
    flow: GradientReport
    comparisons: list[tuple[str, float, float]] = field(default_factory=list)  # name, error, limit
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """A zero gradient is named but allowed: a coefficient of 0 or a sparse reward gives one."""
        broken = {"no gradient", "gradient is not finite"} & set(self.flow.problems.values())
        return not broken and all(error <= limit for _, error, limit in self.comparisons)

    def __str__(self) -> str:
        rows = [
            (name, f"{error:.1e}", f"{limit:.0e}", "ok" if error <= limit else "WRONG")
            for name, error, limit in self.comparisons
        ]
        parts = [str(self.flow), table([("comparison", "error", "limit", ""), *rows]) * bool(rows)]
        verdict = "The gradients are right." if self.ok else "A gradient is wrong or missing."
        return "\n\n".join(filter(None, [*parts, "\n".join([*self.notes, verdict])]))


def check(config: Config) -> Report:
    with isolated(config):
        with float64():
            learner = learner_for(_brief(config))
            try:
                rehearse(learner)
            except GradientCut as error:
                return _cut_term(learner, error)
            rollout = _warm_up(learner)
            comparisons = []
            if isinstance(learner, MetaTrainer):
                found = meta_gradient_error(learner, learner.reward.observe(rollout))
                comparisons.append(("meta-gradient, against finite differences", found, META_LIMIT))
            report = Report(_watch(learner, rollout), comparisons)
        if any(error == float("inf") for _, error, _ in comparisons):
            report.notes.append("The meta-gradient is zero, so the reward would not learn.")
        if config.compile is False:
            report.notes.append("compile=false, so no compiled update was compared.")
        else:
            _compare_compiled(config, report)
    return report


def _brief(config: Config) -> Config:
    """The same updates, without the wait for them to begin."""
    config = config.model_copy(deep=True)
    settings, config.total_steps = config.learner, max(config.total_steps, 10**6)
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
    flows = [Flow(_label(part.name, name), None, None) for name in trainable(part.term)]
    note = f"The output of {error.key} does not depend on its parameters."
    return Report(GradientReport(flows, list(finder.cuts)), notes=[note])


def _label(term: str, name: str) -> str:
    owner = {INTRINSIC: "reward", EXTRINSIC: "redistribution"}.get(term, f"terms.{term}")
    return f"{owner}.{_short(name)}"


def _short(name: str) -> str:
    """Without the levels that only we know of."""
    return re.sub(r"\b(network\.head\.own|head\.own|net\.own|network|head|own|net)\.", "", name)


class _Tap:
    """Records the gradients that reach a model's parameters while it trains."""

    def __init__(self, model: Model) -> None:
        self.arrived: set[str] = set()
        self.largest: dict[str, float] = {}
        self.model, self.before = model, model.state.params
        model.on_call, model.optimizer.on_gradient = self._on_call, self._on_gradient

    def _on_call(self, pieces: dict[str, Tensor]) -> None:
        for name, piece in pieces.items():
            if piece.requires_grad:  # in the whole vector, a missing gradient looks like zeros
                piece.register_hook(partial(self._arrive, name))

    def _arrive(self, name: str, grad: Tensor | None) -> None:
        if grad is not None:
            self.arrived.add(name)

    def _on_gradient(self, grad: Tensor) -> None:
        for name, piece in unflatten(self.model.module, grad.detach()).items():
            _keep_largest(self.largest, name, piece)


def _keep_largest(largest: dict[str, float], name: str, grad: Tensor) -> None:
    largest[name] = float(np.maximum(largest.get(name, 0.0), float(grad.norm())))


def _watch(learner: Trainer, rollout: Rollout) -> GradientReport:
    """Learn from `rollout` until every network has been due a step."""
    taps = {name: _Tap(model) for name, model in learner.models.items()}
    labels, own = dict[int, str](), dict[str, Tensor]()
    for part in learner.reward.components.values():
        named = {_label(part.name, name): p for name, p in trainable(part.term._stored()).items()}
        own |= {} if part.trained or part.settings.held else named
        if part.gate:
            named |= {
                _label(part.name, f"by_state.{n}"): p for n, p in trainable(part.gate).items()
            }
        labels |= {id(p): label for label, p in named.items()}
    labels |= {id(p): f"terms.{n}.weight" for n, p in learner.reward.weighted.learned_weights()}
    before, largest = {name: p.detach().clone() for name, p in own.items()}, dict[str, float]()
    hooks: list[Callable[..., Any]] = [partial(_keep_largest, largest, name) for name in own]
    for parameter, hook in zip(own.values(), hooks, strict=True):
        parameter.register_hook(hook)
    with CutFinder() as finder:
        for done in range(200):
            learner.learn(rollout)
            # A network whose last layer starts at 0 passes a gradient on only from its second step.
            stepped = all(tap.largest for tap in taps.values())
            if stepped and (largest or not own) and (done or not learner.reward.weighted.gated):
                break
    flows = []
    for name, tap in taps.items():
        module = tap.model.module
        for key, change in unflatten(module, tap.model.state.params - tap.before).items():
            norm = tap.largest.get(key, 0.0) if key in tap.arrived else None
            label = _short(key if name in ("agent", "eta") else f"{name}.{key}")
            label = labels.get(id(module.get_parameter(key)), label)
            flows.append(Flow(label, norm, float(change.norm())))
    for name, p in own.items():
        flows.append(Flow(name, largest.get(name), float((p.detach() - before[name]).norm())))
    return GradientReport(flows, list(finder.cuts))


def _compare_compiled(config: Config, report: Report) -> None:
    learner = learner_for(_brief(config))
    rollout = _warm_up(learner)
    learner.learner.settings = config.learner
    if learner.reward.obstacle:
        report.notes.append(f"Training would run eagerly: {learner.reward.obstacle}.")
        return
    try:
        for program, arguments in learner.examples(learner.reward.observe(rollout)):
            eager = leaves(program(*arguments))
            program.trace(arguments)
            program.compile()
            error = _difference(leaves(arguments), eager, leaves(program(*arguments)))
            report.comparisons.append(
                (f"compiled {program.name}, against eager", error, COMPILED_LIMIT)
            )
    except CannotCompile as reason:
        report.notes.append(f"Training would run eagerly: {reason}.")


def _difference(inputs: list[Tensor], eager: list[Tensor], compiled: list[Tensor]) -> float:
    """The largest relative error among the results. Single numbers are only logged, so left out.

    New weights are judged by how far they moved, or any step at all would pass.
    """
    errors = []
    for want, got in zip(eager, compiled, strict=True):
        if want.ndim:
            want, got = want.detach().double(), got.double()
            olds = [x for x in inputs if x.shape == want.shape and x.is_floating_point()]
            size = min([want.norm(), *((want - old).norm() for old in olds)])
            # float32 cannot hold a change that is smaller than this.
            errors.append((want - got).norm() / (size + 1e-4 * want.norm() + 1e-30))
    return float(torch.stack(errors).max())
