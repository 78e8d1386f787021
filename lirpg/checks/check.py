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
from lirpg.envs.collector import Collector
from lirpg.envs.rollout import Rollout
from lirpg.learners.base import Learner
from lirpg.learners.building import rehearse
from lirpg.meta.functional import trainable, unflatten
from lirpg.meta.model import Model
from lirpg.rewards.learned import GradientCut
from lirpg.training.launch import isolated, learner_for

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
            except GradientCut:
                return _cut_reward(learner)
            rollout = _warm_up(learner)
            comparisons = []
            if learner.eta:
                error = meta_gradient_error(learner, rollout)
                comparisons.append(("meta-gradient, against finite differences", error, META_LIMIT))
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
    config.ddpg.warmup_steps = 0
    config.ddpg.buffer_size = min(config.ddpg.buffer_size, 1000 * config.env.num_envs)
    config.ppo.epochs = min(config.ppo.epochs, config.meta.unroll)
    return config


def _warm_up(learner: Learner) -> Rollout:
    """Train on one real rollout, so that no moment is cold, and return a second."""
    with closing(Collector(learner.config, learner.spaces)) as collector:
        collector.start()
        learner.learn(collector.collect(learner.explore, learner.rollout_steps).rollout)
        steps = 64 if learner.config.off_policy else learner.rollout_steps
        return collector.collect(learner.explore, steps).rollout


def _cut_reward(learner: Learner) -> Report:
    assert learner.intrinsic
    source, spaces = learner.intrinsic.source, learner.spaces
    obs = np.zeros((2, *spaces.obs.shape), spaces.obs_dtype)
    seen, action = learner.intrinsic.inputs(obs, spaces.zero_actions(2))
    with CutFinder() as finder:
        source(seen, action, seen)
    flows = [Flow(f"reward.{_short(name)}", None, None) for name, _ in source.named_parameters()]
    note = "The output of intrinsic.network does not depend on its parameters."
    flows = flows or [Flow("reward (it has no parameters)", None, None)]
    return Report(GradientReport(flows, list(finder.cuts)), notes=[note])


def _short(name: str) -> str:
    """Without the levels that only we know of."""
    return re.sub(r"\b(network\.head\.own|head\.own|net\.own|network|head|own|net)\.", "", name)


class _Tap:
    """Records the gradients that reach a model's parameters while it trains."""

    def __init__(self, model: Model) -> None:
        self.arrived: set[str] = set()
        self.largest: dict[str, float] = {}
        self.model, self.before = model, model.state.params
        self._named, self._apply = model.named, model.optimizer.apply
        model.named, model.optimizer.apply = self.named, self.apply  # type: ignore[method-assign]

    def named(self, params: Tensor) -> dict[str, Tensor]:
        pieces = self._named(params)
        for name, piece in pieces.items():
            if piece.requires_grad:  # in the whole vector, a missing gradient looks like zeros
                piece.register_hook(partial(self._arrive, name))
        return pieces

    def _arrive(self, name: str, grad: Tensor | None) -> None:
        if grad is not None:
            self.arrived.add(name)

    def apply(self, grad: Tensor, *args: Any, **kwargs: Any) -> Any:
        for name, piece in unflatten(self.model.module, grad.detach()).items():
            _keep_largest(self.largest, name, piece)
        return self._apply(grad, *args, **kwargs)


def _keep_largest(largest: dict[str, float], name: str, grad: Tensor) -> None:
    largest[name] = float(np.maximum(largest.get(name, 0.0), float(grad.norm())))


def _watch(learner: Learner, rollout: Rollout) -> GradientReport:
    """Learn from `rollout` until every network has been due a step."""
    taps = {name: _Tap(model) for name, model in learner.models.items()}
    intrinsic = learner.intrinsic
    own = trainable(intrinsic.source) if intrinsic and not (learner.eta or intrinsic.frozen) else {}
    before, largest = {name: p.detach().clone() for name, p in own.items()}, dict[str, float]()
    hooks: list[Callable[..., Any]] = [partial(_keep_largest, largest, name) for name in own]
    for parameter, hook in zip(own.values(), hooks, strict=True):
        parameter.register_hook(hook)
    with CutFinder() as finder:
        for _ in range(200):
            learner.learn(rollout)
            stepped = all(tap.largest for tap in taps.values())
            if stepped and (largest or not own):
                break
    flows = []
    for name, tap in taps.items():
        for part, change in unflatten(
            tap.model.module, tap.model.state.params - tap.before
        ).items():
            norm = tap.largest.get(part, 0.0) if part in tap.arrived else None
            label = part if name in ("agent", "eta") else f"{name}.{part}"
            flows.append(Flow(_short(label), norm, float(change.norm())))
    for name, p in own.items():
        moved = float((p.detach() - before[name]).norm())
        flows.append(Flow(f"reward.{_short(name)}", largest.get(name), moved))
    return GradientReport(flows, list(finder.cuts))


def _compare_compiled(config: Config, report: Report) -> None:
    learner = learner_for(_brief(config))
    rollout = _warm_up(learner)
    learner.config.ppo.epochs = config.ppo.epochs
    try:
        for program, arguments in learner.examples(rollout):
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
