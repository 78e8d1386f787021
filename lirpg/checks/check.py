"""`lirpg check`: a few real updates of a config, watched and compared."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from lirpg.checks.finite_differences import float64, meta_gradient_error
from lirpg.checks.gradient_flow import CutFinder, Flow, GradientReport
from lirpg.checks.report import Report, compare_compiled
from lirpg.checks.taps import Tap, keep_largest, label
from lirpg.compilation import CannotCompile, Example
from lirpg.config import Config
from lirpg.config.learners import OffPolicySettings
from lirpg.engine.building import blank_rollout, examples, open_envs, rehearse, tell_what_is_idle
from lirpg.engine.iteration import TrainState, iteration, learn
from lirpg.envs.rollout import Rollout
from lirpg.learners.lives import Lives
from lirpg.meta.functional import trainable
from lirpg.rewards.component import evaluate
from lirpg.rewards.weighted import GradientCut
from lirpg.training import own_code
from lirpg.training.launch import isolated
from lirpg.training.preparing import state_for


def check(config: Config) -> Report:
    with isolated(config):
        with float64():
            tell_what_is_idle(spare := state_for(_brief(config)))
            try:
                rehearse(spare)
            except GradientCut as cut:
                return _cut_term(spare, cut)
            (brief := _brief(config)).meta.neumann_terms = 1
            report = _run(state_for(brief))
        compare_compiled(config, report, lambda: _examples(config))
    return report


def _run(state: TrainState) -> Report:
    rollout, error = _warm_up(state), None
    if "eta" in state.models:
        error = meta_gradient_error(state, state.reward.observe(rollout))
    report = Report(_watch(state, rollout))
    if error is not None:
        report.add_meta(error)
    elif state.config.lifetime.episodes:
        report.notes.append("No part of the reward learns, so there is no meta-gradient.")
    meta = state.config.meta
    if not meta.by_gradient:
        report.notes.append(f"meta.estimator={meta.estimator} has no gradient that can be checked.")
    elif meta.estimator == "implicit":
        report.notes.append("Only the series' first term is a derivative, so only that is checked.")
    if meta.by_gradient and state.reward.waiting(0):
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


def _warm_up(state: TrainState) -> Rollout:
    """Train on real rollouts, so that no moment or memory is cold, and return another."""
    learner = state.learner
    with closing(open_envs(state)) as collector:
        state.start(0)
        for _ in range(2 * state.meta.span if isinstance(learner, Lives) else 1):
            iteration(state)
        steps = 64 if state.config.off_policy else learner.rollout_steps
        return collector.collect(learner, steps).rollout


def _cut_term(state: TrainState, error: GradientCut) -> Report:
    part, blank = error.component, state.reward.annotated(blank_rollout(state))
    with CutFinder() as finder:
        evaluate(part.term, part.key, *part.present(blank.of(0)))
    flows = [Flow(label(part.name, name), None, None) for name in trainable(part.term)]
    note = f"The output of {error.key} does not depend on its parameters."
    return Report(GradientReport(flows, list(finder.cuts)), notes=[note])


def _watch(state: TrainState, rollout: Rollout) -> GradientReport:
    """Learn from `rollout` until every network has been due a step."""
    taps = {name: Tap(model) for name, model in state.models.items()}
    weighted = state.reward.weighted[0]
    labels, own = dict[int, str](), dict[str, Tensor]()
    for part in state.reward.components.values():
        named = {label(part.name, name): p for name, p in trainable(part.term._stored()).items()}
        own |= {} if part.trained or part.settings.held else named
        if part.gate:
            named |= {label(part.name, f"by_state.{n}"): p for n, p in trainable(part.gate).items()}
        labels |= {id(p): name for name, p in named.items()}
    labels |= {id(p): f"terms.{n}.weight" for n, p in weighted.learned_weights()}
    before, largest = {name: p.detach().clone() for name, p in own.items()}, dict[str, float]()
    hooks: list[Callable[..., Any]] = [partial(keep_largest, largest, name) for name in own]
    for parameter, hook in zip(own.values(), hooks, strict=True):
        parameter.register_hook(hook)
    lives = state.learner if isinstance(state.learner, Lives) else None
    born = lives and lives.agents.params
    with CutFinder() as finder:
        for done in range(200):
            learn(state, rollout)
            # A network whose last layer starts at 0 passes a gradient on only from its second step.
            stepped = all(tap.largest for tap in taps.values())
            if stepped and largest.keys() >= own.keys() and (done or not weighted.gated):
                break
    flows: list[Flow] = []
    if lives:
        moved = float((lives.agents.params - born).norm())
        flows.append(Flow("agents", moved / lives.settings.lr, moved))
    for name, tap in taps.items():
        flows += tap.flows(labels, "" if name in ("agent", "eta") else f"{name}.")
    # A learned weight moves only on the evidence of many episodes, so here it need not.
    weights = {f"terms.{name}.weight" for name in weighted.learned if not lives}
    flows = [replace(flow, change=None) if flow.name in weights else flow for flow in flows]
    for name, p in own.items():
        flows.append(Flow(name, largest.get(name), float((p.detach() - before[name]).norm())))
    return GradientReport(flows, list(finder.cuts))


def _examples(config: Config) -> list[Example]:
    state = state_for(_brief(config))
    rollout = _warm_up(state)
    state.learner.settings = config.learner
    if obstacle := own_code.obstacle(state):
        raise CannotCompile(obstacle)
    found = examples(state, state.reward.observe(rollout))
    return [(program, arguments) for program, arguments in found if not program.optional]
