"""New agents on new tasks, under a run's reward as it is now, and apart from its training."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from torch import Tensor

from lirpg import seeding
from lirpg.engine.building import LIVES, open_envs
from lirpg.engine.iteration import TrainState, iteration
from lirpg.envs.on_tensors import tensor_task
from lirpg.errors import RunError
from lirpg.lifetimes.cohort import Life
from lirpg.lifetimes.method import Lived
from lirpg.lifetimes.outer import Lifetimes
from lirpg.members import Members

MAX_EPISODE_STEPS = 30_000  # since scoring would never end if an episode did not
_SCORED_AT_ONCE = 500


@contextmanager
def new_lives(run: TrainState, count: int, *path: int) -> Iterator[Any]:
    """Their state, in which `meta` is a `Lifetimes`."""
    assert isinstance(run.meta, Lifetimes)
    config = run.config.model_copy(deep=True)
    config.lifetime.parallel, config.env.rare_info = count, [*run.reward.readers, *config.env.log]
    rng = seeding.generator(config.seed, "eval", *path)
    with seeding.globals_kept():
        learner = LIVES[config.lifetime.learner](Members([config]), run.spaces, rng)
        state = TrainState(Lifetimes(learner, run.reward, frozen=run.meta.shared))
        with closing(open_envs(state)):
            seeding.seed_globals(config.seed, *path)
            state.start(0)
            yield state


def lived_out(state: Any) -> Iterator[tuple[Lived, Tensor]]:
    """Each rollout, with its reward, until every life has ended."""
    while (alive := state.meta.cohort.left > 0).any():
        if state.collector.accounts.length[0, alive].max() > MAX_EPISODE_STEPS:
            raise RunError(
                f"an episode of {state.config.env.id} has passed {MAX_EPISODE_STEPS:,} steps, "
                "so its life may never end. Wrap the environment in gymnasium's TimeLimit."
            )
        iteration(state)
        yield state.meta.window[0]


def score(run: TrainState, count: int) -> list[Life]:
    light = run.config.lifetime.agent == "tabular" and tensor_task(run.config, run.spaces)
    most, lives = _SCORED_AT_ONCE if light else 64, list[Life]()
    for first in range(0, count, most):
        with new_lives(run, min(most, count - first), run.members.steps, first) as state:
            for _ in lived_out(state):
                pass
            lives += state.meta.cohort.lives()
    return lives
