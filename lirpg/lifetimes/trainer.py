"""The outer step, and the scoring of a reward on new lives."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from lirpg import seeding
from lirpg.compilation import Example, Program, recording
from lirpg.config import Config
from lirpg.envs.gathering import Wanted
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError, UsageError
from lirpg.learners.base import Metrics
from lirpg.lifetimes import worlds
from lirpg.lifetimes.agents import Agents, QLearners
from lirpg.lifetimes.cohort import Cohort, Life
from lirpg.lifetimes.eta import GAE_LAMBDA, GAMMA, LifeEta
from lirpg.lifetimes.method import Lived, Method, Outer
from lirpg.rewards.mixture import Mixture
from lirpg.trainers.base import Trainer

MAX_EPISODE_STEPS = 30_000  # in scoring, which would never end if an episode did not
_SCORED_AT_ONCE = 500


class LifetimeTrainer(Trainer):
    learner: Agents
    batchable = False  # its programs are batched over lives already

    def __init__(self, config: Config, spaces: Spaces, lent: Any) -> None:
        agents = (QLearners if config.lifetime.learner == "q_learning" else Agents)(config, spaces)
        super().__init__(agents, Mixture(config, spaces, agents.normalizer, lent))
        self.shared = LifeEta(config, self.reward)
        self.models |= {"eta": self.shared.model} if self.shared.model else {}
        self.method, meta = Method(config, agents, self.shared), config.meta
        self.info_keys = worlds.info_keys(config, self.reward.readers)
        self.wanted = Wanted.of(config, self.reward.readers)
        self.live, self.meta_update = Program(self._live), Program(self.method.meta_update)
        self.outer_step = Program(self.shared.outer_step)
        gamma = GAMMA if meta.gamma is None else meta.gamma
        gae_lambda = GAE_LAMBDA if meta.gae_lambda is None else meta.gae_lambda
        numbers = gamma, gae_lambda, config.lifetime.entropy_coef, meta.value_coef
        self.outer = Outer._make(map(agents.tensor, numbers))
        self.span = meta.unroll + 1 if self.shared.model else 1

    @cached_property
    def tensor_world(self) -> worlds.TensorWorld | None:
        return worlds.tensor_world(self.config, self.spaces, self.info_keys)

    def _live(self, *arguments: Any) -> Any:
        assert self.tensor_world
        return self.method.live(self.tensor_world, *arguments)

    def new_collector(self) -> Cohort:
        """The lives to train on."""
        return Cohort(
            self, self.config.lifetime.parallel, seeding.generator(self.config.seed, "env")
        )

    def step(self, cohort: Cohort) -> tuple[list[Life], Metrics]:
        """One outer step. A life that ends within it waits, and is replaced at its end."""
        before, metrics = cohort.lives, Metrics()
        rollouts, rewards = zip(*(cohort.rollout() for _ in range(self.span)), strict=True)
        if model := self.shared.model:
            memory, gradient, metrics = self.meta_update(
                self.shared.params, before, rollouts, self.learner.rates, self.outer
            )
            lr = self.shared.rates * self.learner.lr_factor
            model.state, norm = self.outer_step(gradient, model.state, lr)
            self.shared.keep_in_bounds()
            metrics = metrics | {"meta/grad_norm": norm}
            cohort.lives = cohort.lives._replace(critic=memory)
        # Every life is alive at the first step.
        spread, mean = torch.std_mean(rewards[0][0], correction=0)
        self.learner.steps += cohort.record(list(rollouts))
        return cohort.retire(), metrics | {"reward/mean": mean, "reward/std": spread}

    @contextmanager
    def new_lives(self, count: int, *path: int) -> Iterator[Cohort]:
        """Apart from those of training."""
        rng = seeding.generator(self.config.seed, "eval", *path)
        with seeding.globals_kept(), closing(Cohort(self, count, rng)) as cohort:
            seeding.seed_globals(self.config.seed, *path)
            cohort.start()
            yield cohort

    def lived_out(self, cohort: Cohort) -> Iterator[tuple[Lived, Tensor]]:
        """Each rollout, with its reward, until every life has ended."""
        while (alive := cohort.lives.left > 0).any():
            if cohort.lives.clock[alive].max() > MAX_EPISODE_STEPS:
                raise RunError(
                    f"an episode of {self.config.env.id} has passed {MAX_EPISODE_STEPS:,} steps, "
                    "so its life may never end. Wrap the environment in gymnasium's TimeLimit."
                )
            lived, reward = cohort.rollout()
            cohort.record([lived])
            yield lived, reward

    def score(self, count: int) -> list[Life]:
        """New agents on new tasks, under the reward as it is now."""
        most = _SCORED_AT_ONCE if self.tensor_world and self.kind == "tabular" else 64
        lives: list[Life] = []
        for first in range(0, count, most):
            with self.new_lives(min(most, count - first), self.steps, first) as cohort:
                for _ in self.lived_out(cohort):
                    pass
                lives += cohort.ended()[1]
        return lives

    def examples(self, rollout: Any = None) -> list[Example]:
        """A real outer step on spare lives, which is then undone."""
        steps, states = self.steps, [(model, model.state) for model in self.models.values()]
        try:
            with self.new_lives(self.config.lifetime.parallel) as cohort, recording() as examples:
                self.step(cohort)
        except RunError as error:
            raise UsageError(str(error)) from error
        finally:
            self.learner.steps = steps
            for model, state in states:
                model.state = state
        return examples

    def meta_objective(self, cohort: Any) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """η ↦ (the outer loss, its gradient) on the next rollouts, by the code that trains."""
        before, weights = cohort.lives, self.shared.params[1]
        rollouts = tuple(cohort.rollout()[0] for _ in range(self.span))
        outer = self.outer._replace(value=0 * self.outer.value)

        def objective(eta: Tensor) -> tuple[Tensor, Tensor]:
            _, gradient, metrics = self.method.meta_update(
                (eta, weights), before, rollouts, self.learner.rates, outer
            )
            return metrics["meta/loss"], gradient

        return objective
