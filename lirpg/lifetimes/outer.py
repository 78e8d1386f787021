"""The meta-learner of lifetimes: the outer step, and the births of new lives."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg.compilation import Program
from lirpg.envs.accounts import Episodes
from lirpg.envs.rollout import Rollout
from lirpg.errors import notify
from lirpg.learners.base import Metrics
from lirpg.learners.lives import Lives
from lirpg.lifetimes.cohort import Cohort
from lirpg.lifetimes.eta import GAE_LAMBDA, GAMMA, LifeEta
from lirpg.lifetimes.method import Lived, Method, Minds, Outer
from lirpg.metagrad.base import MetaLearner
from lirpg.rewards.mixture import Mixture
from lirpg.rewards.term import Steps
from lirpg.trees import leaves, mapped, rebuild


class Lifetimes(MetaLearner):
    """An outer step takes `span` rollouts. A life that ends within it waits for its end.

    Given the `frozen` η of a run, it learns nothing and replaces no life.
    """

    STATE = "memories", "critic", "cohorts"
    learner: Lives

    def __init__(self, learner: Lives, reward: Mixture, frozen: LifeEta | None = None) -> None:
        super().__init__(learner, reward)
        config, members, meta = self.config, self.members, self.config.meta
        self.shared, self.frozen = frozen or LifeEta(config, reward), bool(frozen)
        if self.shared.model and not frozen:
            self.models["eta"], self.span = self.shared.model, meta.unroll + 1
        self.method, self.cohorts = Method(learner, self.shared), [Cohort(config)]
        self.memories, self.critic = mapped(lambda x: x[None], self.shared.fresh(config.copies))
        self.live = Program(members, [self.method.live])
        self.meta_update = Program(members, [self.method.meta_update])
        self.outer_step = Program(members, [self.shared.outer_step])
        gamma = GAMMA if meta.gamma is None else meta.gamma
        gae_lambda = GAE_LAMBDA if meta.gae_lambda is None else meta.gae_lambda
        numbers = gamma, gae_lambda, config.lifetime.entropy_coef, meta.value_coef
        self.outer = Outer._make(members.tensor([float(number)]) for number in numbers)
        self.window: list[tuple[Lived, Tensor]] = []  # the rollouts so far, with their rewards
        self.steps = 0  # that the living took in those

    @property
    def cohort(self) -> Cohort:
        return self.cohorts[0]

    @property
    def minds(self) -> Minds:
        return Minds(self.learner.agents, self.memories, self.critic)

    @minds.setter
    def minds(self, minds: Minds) -> None:
        self.learner.agents, self.memories, self.critic = minds

    def start(self, member: int) -> None:
        self.renew(np.arange(self.cohort.size))

    def cut(self, member: int, envs: list[int]) -> None:
        if envs:
            notify(
                f"{len(envs)} of the lives went differently when replayed from their seeds and "
                "actions, so new ones take their places, and the resumed run is not exact"
            )
            self.renew(np.array(envs))

    def renew(self, slots: np.ndarray) -> None:
        """Replace all that these lives had."""
        envs: Any = self.collector.envs
        envs.begin(slots, self.learner.rng)
        born = self.learner.newborn(len(slots)), *self.shared.fresh(len(slots))
        pairs, rows = zip(leaves(self.minds), leaves(born), strict=True), self.members.tensor(slots)
        self.minds = rebuild(self.minds, (old.index_copy(1, rows, new[None]) for old, new in pairs))
        self.collector.cut(0, slots)
        self.cohort.renew(slots)

    def intrinsic_reward(self, rollout: Rollout) -> None:
        """`update` has the reward, and logs it."""

    def _live(self, rollout: Rollout) -> None:
        if not self.midway:
            self.before, self.window = self.minds, []
        self.done, tensor = rollout.done[0], self.members.tensor
        # A compiled program takes only the keys that it was traced with.
        info = {key: rollout.info[key] for key in self.reward.readers}
        arrays = *rollout[:4], rollout.terminated, rollout.done, info, None, None
        steps, left = Steps._make(mapped(tensor, arrays)), self.cohort.left_before(self.done)
        lived = Lived(steps, tensor(left[None]), self.learner.minibatches())
        self.minds, reward = self.live(self.shared.params, self.minds, lived, self.learner.rates)
        self.window.append((lived, reward))
        self.midway = len(self.window) < self.span

    def _arguments(self, outer: Outer) -> tuple[Any, ...]:
        return self.before, tuple(lived for lived, _ in self.window), self.learner.rates, outer

    def update(self, rollout: Rollout) -> Metrics:
        self._live(rollout)
        if self.midway:
            return {}
        # Every life is alive at the first step.
        spread, mean = torch.std_mean(self.window[0][1][:, 0], 1, correction=0)
        return (self._outer_step() if self.models else {}) | {
            "reward/mean": mean,
            "reward/std": spread,
        }

    def _outer_step(self) -> Metrics:
        shared, model = self.shared, self.models["eta"]
        self.critic, gradient, metrics = self.meta_update(
            shared.params, *self._arguments(self.outer)
        )
        lr = self.members.tensor(shared.rates * self.learner.lr_factor[:, None])
        model.state, norm = self.outer_step(gradient, model.state, lr)
        shared.keep_in_bounds()
        return metrics | {"meta/grad_norm": norm}

    def across(self, episodes: Episodes) -> Episodes:
        self.steps += self.cohort.record(self.done, episodes)
        waiting = self.midway or self.frozen
        if not waiting:
            self.members.steps, self.steps = self.members.steps + self.steps, 0
        slots = np.flatnonzero((self.cohort.left <= 0) & (not waiting))
        lives = self.cohort.retire(slots, self.members.steps)
        if len(slots):
            self.renew(slots)
        return lives

    def objective(self, rollout: Rollout) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """η ↦ (the outer loss, its gradient) on the rollouts of the last outer step."""
        arguments = self._arguments(self.outer._replace(value=0 * self.outer.value))

        def objective(eta: Tensor) -> tuple[Tensor, Tensor]:
            _, gradient, metrics = self.meta_update((eta[None], self.shared.params[1]), *arguments)
            return metrics["meta/loss"][0], gradient[0]

        return objective
