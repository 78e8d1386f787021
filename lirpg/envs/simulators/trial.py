"""A few steps of a simulator before training, which find its faults and any missing key."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from lirpg import seeding
from lirpg.envs.info import Awaited
from lirpg.envs.simulators.base import Simulator
from lirpg.envs.simulators.kinds import RslRl
from lirpg.errors import RunError, UsageError, notify

_LONGEST = 2000  # steps to wait for a key, which may come only as an episode ends


def rehearse_steps(
    simulator: Simulator,
    readers: Mapping[str, str],
    act: Callable[[np.ndarray, np.random.Generator], np.ndarray],
) -> None:
    config = simulator.config
    simulator.configure(config, readers)
    _compare_with_manager(simulator)
    # A logged key is no part of training, so it is left for the collector to wait for.
    needed = {key: who for key, who in simulator.columns.asked.items() if who != "env.log"}
    awaited, episodes = Awaited(config.env, needed, math.inf), 0
    rng = seeding.generator(config.seed, "predict")
    try:
        simulator.reset(seeding.integer(config.seed, "env"))
        for steps in range(1, _LONGEST + 1):
            if not (obs := simulator.obs.cpu()).isfinite().all():
                raise RunError(f"{simulator.name} gave an observation that is NaN or infinite.")
            try:
                action = act(obs.numpy(), rng)
            except Exception:  # the rehearsal of an update meets it too, and explains it
                return
            step = simulator.step(action)
            simulator.unused, episodes = [step], episodes + int(step.over.sum())
            if isinstance(simulator, RslRl):  # without a reset, further steps would be lost
                awaited.check(simulator.columns.seen, 0, 1, due=needed)
            awaited.check(simulator.columns.seen, steps * simulator.count, episodes)
            if not awaited.missing:
                return
    except RunError as error:
        raise UsageError(str(error)) from error


def _compare_with_manager(simulator: Simulator) -> None:
    """A term's default weight of 1 would turn a cost into a reward."""
    config, manager = simulator.config, simulator.manager
    manager.refuse_if_off(config.env.reward_from)
    for name, term in config.terms.items():
        theirs = manager.weights.get(term.key or "")
        if term.moves or term.weight not in (0, 1):
            manager.refuse_if_off(term.key)
        if theirs and term.weight != theirs and (term.weight == 1 or term.weight * theirs < 0):
            notify(
                f"terms.{name}.weight is {term.weight:g}, and the reward manager's is {theirs:g}. "
                "`lirpg terms` writes a config with the manager's weights"
            )
