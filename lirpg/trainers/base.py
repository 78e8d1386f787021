"""A learner with its reward: all that the training loop and a saved agent need."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lirpg import seeding
from lirpg.compilation import Example, Program, compile_all, recording
from lirpg.config.notices import idle_meta_keys
from lirpg.config.rewards import INTRINSIC
from lirpg.envs.collector import BaseCollector, Collector
from lirpg.envs.rollout import Rollout
from lirpg.envs.simulators.collector import SimulatorCollector
from lirpg.envs.tensor_collector import TensorCollector, tensor_task
from lirpg.errors import notify
from lirpg.learners.base import Learner, Metrics
from lirpg.meta import call
from lirpg.metagrad.eta import Eta
from lirpg.rewards.component import Seen
from lirpg.rewards.mixture import Mixture


class Trainer:
    """For a reward that the meta-gradient does not train. It passes for its learner."""

    eta: Eta | None = None
    first_returns: dict[str, Any] | None = None  # the reward's normaliser, from `init_from`
    span = 1  # rollouts, after which every program has been called

    def __init__(self, learner: Learner, reward: Mixture) -> None:
        self.learner, self.reward, self.models = learner, reward, dict(learner.models)
        self.intrinsic = reward.components.get(INTRINSIC)
        self.config = config = learner.config
        self.spaces, self.rollout_steps = learner.spaces, learner.rollout_steps
        if config.learns_by_meta_gradient and not reward.trainable:  # as only building can show
            for key in idle_meta_keys(config):
                notify(f"meta.{key} does nothing, since no term has a parameter to learn")
        if reward.weighted.pooled and config.normalizes_reward == "before_delay":
            notify(
                "env.normalize_reward=before_delay acts as true, since the terms' sum is normalised"
            )

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "learner"), name)

    @property
    def steps(self) -> int:
        """The loop asks many times in each step, and `__getattr__` is slow."""
        return self.learner.steps

    def new_collector(self) -> Any:
        shared = self.config, self.spaces, self.reward.readers
        learner: Any = self.learner
        actor = learner if hasattr(learner, "sample_action") else None
        if self.config.env.vector_factory:
            self.collector: BaseCollector = SimulatorCollector(*shared, actor)
        elif actor and (task := tensor_task(self.config, self.spaces)):
            self.collector = TensorCollector(*shared, actor, *task)
        else:
            self.collector = Collector(*shared)
        if self.first_returns:
            self.collector.accounts.returns.load_state_dict(self.first_returns)
        return self.collector

    def with_acting(self, examples: list[Example]) -> list[Example]:
        """A rehearsal's programs, with the collector's in place of the policy if it has any."""
        own = self.collector.examples() if "collector" in vars(self) else []
        return own + [example for example in examples if not (own and example[0].takes_arrays)]

    def intrinsic_reward(self, rollout: Rollout) -> Tensor:
        """[T, N], for the logs."""
        assert self.intrinsic
        if self.intrinsic.memory is None:
            return self.intrinsic(rollout.obs, rollout.action, rollout.next_obs)
        return self.intrinsic.score(self.reward.annotated(rollout))[0]

    def learn(self, rollout: Rollout) -> Metrics:
        rollout = self.reward.observe(rollout)
        metrics = self._update(rollout)
        self.reward.advance(rollout)
        self.learner.advance(rollout)
        return metrics

    def _update(self, rollout: Rollout) -> Metrics:
        return self.learner.learn(rollout, self.reward)

    def examples(self, rollout: Rollout) -> list[Example]:
        """Each program that training calls, with its arguments in one rehearsal of an update."""
        before = copy.deepcopy(self._training_state())
        try:
            with recording() as examples:
                self.learner.act(rollout.obs[0], seeding.generator(0, "actions"))
                self.learner.hurry()
                for _ in range(self.span * self.learner.update_every):
                    self._rehearse(self.reward.annotated(rollout))
        finally:
            self._load_training_state(before)
        return examples

    def _rehearse(self, rollout: Rollout) -> None:
        self._update(rollout)

    def compile(self, examples: list[Example], insist: bool) -> bool:
        if self.reward.obstacle:
            notify(f"running eagerly, which is slower: {self.reward.obstacle}")
        return not self.reward.obstacle and compile_all(self.with_acting(examples), insist)

    def cut(self, envs: list[int]) -> None:
        self.reward.cut(envs)
        self.learner.cut(envs)

    def _training_state(self) -> dict[str, Any]:
        models = {name: model.state_dict() for name, model in self.models.items()}
        return self.learner.state_dict() | {"models": models}

    def _load_training_state(self, saved: dict[str, Any]) -> None:
        self.learner.load_state_dict(saved)
        self._load_models(saved)

    def _load_models(self, saved: dict[str, Any]) -> None:
        for name, model in self.models.items():
            model.load_state_dict(saved["models"][name])

    def state_dict(self) -> dict[str, Any]:
        return self._training_state() | {"reward": self.reward.state_dict()}

    def start_from(self, saved: dict[str, Any], returns: dict[str, Any]) -> None:
        """Take the policy, critics and normalisers from another run's `state_dict`."""
        self.learner.start_from(saved)
        self.first_returns = returns
        # The sum of terms is normalised by these, which only the same terms can use.
        if self.config.terms and list(saved["reward"]["terms"]) == list(self.reward.components):
            self.reward.statistics.start_from(saved["reward"]["statistics"])
            self.reward.refresh()

    def load_weights(self, saved: dict[str, Any]) -> None:
        """Enough of a `state_dict` to act and to score."""
        self.learner.load_statistics(saved)
        self.reward.load_state_dict(saved["reward"])
        self._load_models(saved)
        self.reward.refresh()

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.load_weights(saved)
        self._load_training_state(saved)


def gain_over_start(before: Metrics, now: Metrics) -> Metrics:
    """How much better the same step does under η as it is than under η as it started."""
    return now | {"meta/gain_over_start": before["meta/loss"] - now["meta/loss"]}


class MetaTrainer(Trainer):
    """A subclass says which data each meta-step gets, and calls `_meta_step` with it."""

    eta: Eta
    meta_update: Program[..., tuple[Any, Tensor, Metrics]]  # from (η, state, ...) to (θ′, ∇η, ...)

    def __init__(self, learner: Learner, reward: Mixture) -> None:
        super().__init__(learner, reward)
        self.eta = self.models["eta"] = Eta(
            learner.config, reward, getattr(learner.rule, "delay", 1)
        )
        self.meta = learner.config.meta
        self.outer_rng = seeding.generator(learner.config.seed, "outer")
        self.value_coef = learner.tensor(self.meta.value_coef)
        self.probing = False  # while true, each meta-step is a call of `meta_update`
        self.compared = -1  # the log interval in which η was last compared with its start
        self.scores = Program(self._scores)

    @torch.no_grad()
    def _scores(self, eta: Tensor, seen: Seen) -> tuple[Tensor]:
        module: Any = self.eta.module
        if eta is self.eta.state.params:  # as it is when eager, and this way is twice as fast
            self.eta.synced()
            return (module.term(INTRINSIC, seen),)
        return (call(module.term, eta, INTRINSIC, seen),)

    def intrinsic_reward(self, rollout: Rollout) -> Tensor:
        """LIRPG's own is a program, so that a population can share it."""
        part = self.intrinsic
        if not (part and part.trained and part.settings.kind == "lirpg" and part.memory is None):
            return super().intrinsic_reward(rollout)
        return self.scores(self.eta.state.params, part.present(rollout))[0]

    def _meta_step(self, count: int, *arguments: Any) -> tuple[Any, Metrics]:
        """`count` meta-steps under one η, which then takes its own step if one is due."""
        update = self.meta_update if self._fused else self.meta_update.function
        state, gradient, metrics = update(self.eta.state.params, *arguments)
        if self._comparing():
            metrics = gain_over_start(update(self.eta.start, *arguments)[2], metrics)
        self.eta.accumulate(gradient, count, self.learner.lr_factor)
        return state, metrics

    def _comparing(self) -> bool:
        """True for the first meta-step after each log point, whose data η has not yet seen."""
        before, self.compared = self.compared, self.learner.steps // self.learner.config.log_every
        return before < self.compared

    @property
    def _fused(self) -> bool:
        """Whether `meta_update` is compiled as one program, rather than as its parts."""
        return True

    def _rehearse(self, rollout: Rollout) -> None:
        self.eta.count = self.eta.every
        self._update(rollout)

    def meta_objective(self, rollout: Rollout) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """η ↦ (L_ex, ∇η L_ex) for one meta-step on `rollout`, by the code that training runs."""
        kept, self.probing, self.value_coef = self.value_coef, True, 0 * self.value_coef
        try:
            _, *arguments = dict(self.examples(rollout))[self.meta_update]
        finally:
            self.probing, self.value_coef = False, kept

        def objective(eta: Tensor) -> tuple[Tensor, Tensor]:
            _, gradient, metrics = self.meta_update.function(eta, *arguments)
            return metrics["meta/loss"] + metrics.get("meta/penalty", 0), gradient

        return objective

    def _meta_state(self) -> dict[str, Any]:
        return {"stream": self.outer_rng, "compared": self.compared}

    def _load_meta_state(self, saved: dict[str, Any]) -> None:
        self.outer_rng, self.compared = saved["stream"], saved["compared"]

    def _training_state(self) -> dict[str, Any]:
        return super()._training_state() | {"meta": self._meta_state()}

    def _load_training_state(self, saved: dict[str, Any]) -> None:
        super()._load_training_state(saved)
        self._load_meta_state(saved["meta"])
