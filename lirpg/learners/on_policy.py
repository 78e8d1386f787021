"""A2C and PPO: from a rollout to advantages, and the order of the steps taken on them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.compilation import Program
from lirpg.config import Config
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.learners.advantages import Estimator, View
from lirpg.learners.base import Example, Learner, MetaObjective, Metrics, average
from lirpg.learners.meta_gradient import MetaGradient, RewardBatch
from lirpg.learners.policy_gradient import Batch, Coefficients, PolicyGradient
from lirpg.meta import SGD, Adam, RMSprop, State
from lirpg.meta.model import Model
from lirpg.meta.optimizers import Optimizer
from lirpg.networks.actor_critic import ActorCritic
from lirpg.networks.layers import width


class Prepared(NamedTuple):
    data: Batch
    whole: RewardBatch | None
    lr: Tensor


def _optimizer(config: Config) -> Optimizer:
    settings, hold = config.on_policy, config.meta.detach_second_moment
    if settings.optimizer == "adam":
        return Adam(settings.lr, max_grad_norm=settings.max_grad_norm, detach_second_moment=hold)
    rule = SGD if settings.optimizer == "sgd" else RMSprop
    return rule(settings.lr, max_grad_norm=settings.max_grad_norm)


def _flat(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, *array.shape[2:])


class OnPolicy(Learner):
    """What the two share. They differ in which rows each step takes."""

    def __init__(self, config: Config, spaces: Spaces, saved_reward: dict[str, Any] | None) -> None:
        super().__init__(config, spaces, saved_reward)
        settings = config.on_policy
        self.rollout_steps, self.width = settings.rollout_steps, width(spaces.action)
        self.rows = settings.rollout_steps * config.env.num_envs
        with seeding.torch_stream(config.seed, "agent"):
            module = ActorCritic(spaces.obs, spaces.action, config.network).to(config.device)
        self.agent = self.models["agent"] = Model(module, _optimizer(config))
        self.coef = Coefficients(
            entropy=self.tensor(settings.entropy_coef),
            value=self.tensor(settings.value_coef),
            clip=self.tensor(config.ppo.clip) if config.algo == "ppo" else None,
            intrinsic=self.tensor(config.intrinsic.weight),
            extrinsic_value=self.tensor(config.meta.value_coef),
        )
        self.losses = PolicyGradient(config, self.agent)
        self.policy, self.step = Program(self._policy, takes_arrays=True), Program(self.losses.step)
        self.advantages = Program(Estimator(self.agent, self.eta).advantages)
        if self.eta:
            self.meta = MetaGradient(self.losses, self.eta)
            self.block = Program(self.meta.block)

    def _policy(self, params: Tensor, obs: Tensor, noise: Tensor) -> tuple[Tensor]:
        with torch.no_grad():
            action = self.agent(params, obs, value=False)[0].sample(noise)
        return (action.view(-1, *(self.spaces.action.shape or ())),)

    def act(self, obs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        shape = len(obs), self.width
        if rng is None:
            noise = np.zeros(shape)
        else:
            noise = rng.standard_normal(shape) if self.spaces.continuous else rng.gumbel(size=shape)
        return self._ask(self.policy, self.agent.state.params, self.normalizer(obs), noise)

    @property
    def lr_factor(self) -> float:
        linear = self.config.on_policy.lr_schedule == "linear"
        return max(0.0, 1 - self.steps / self.config.total_steps) if linear else 1.0

    def _views(self, rollout: Rollout) -> tuple[View, View | None, Tensor, Tensor]:
        """The arguments of `advantages`."""
        config, lam = self.config, self.config.on_policy.gae_lambda
        stops = rollout.done & ~rollout.terminated
        stops[-1] = True
        states = np.concatenate([_flat(rollout.obs), rollout.next_obs[stops]])
        paid = self.tensor(rollout.normalized(rollout.paid))
        if self.decomposition:
            paid = self.decomposition(rollout.obs, rollout.action, rollout.next_obs)
        alive, goes_on = ~rollout.terminated, ~(stops | rollout.done)

        def view(model: Model, obs: Tensor, reward: Tensor, gamma: float, lam: float) -> View:
            discount, decay = self.tensor(gamma * alive), self.tensor(gamma * lam * goes_on)
            return View(model.state.params, obs, reward, discount, decay)

        reward, extrinsic = config.intrinsic.extrinsic_weight * paid, None
        if self.intrinsic and self.eta:
            gamma = config.gamma if config.meta.gamma is None else config.meta.gamma
            own_lam = lam if config.meta.gae_lambda is None else config.meta.gae_lambda
            extrinsic = view(self.eta, self.intrinsic.observations(states), paid, gamma, own_lam)
        elif self.intrinsic:
            bonus = self.intrinsic(rollout.obs, rollout.action, rollout.next_obs)
            reward = reward + config.intrinsic.weight * bonus
        mixed = view(self.agent, self.tensor(self.normalizer(states)), reward, config.gamma, lam)
        action, stop_rows = self.tensor(_flat(rollout.action)), self.tensor(np.flatnonzero(stops))
        return mixed, extrinsic, action, stop_rows

    def prepare(self, rollout: Rollout) -> Prepared:
        mixed, extrinsic, *rest = self._views(rollout)
        data, value = self.advantages(mixed, extrinsic, *rest)
        lr = self.tensor(self.config.on_policy.lr * self.lr_factor)
        if not (self.intrinsic and extrinsic):
            return Prepared(data, None, lr)
        assert value is not None and data.extrinsic_advantage is not None
        seen, taken = extrinsic.obs[: self.rows], self.intrinsic.actions(_flat(rollout.action))
        whole = RewardBatch(seen, taken, mixed.decay, value, value + data.extrinsic_advantage)
        return Prepared(data, whole, lr)

    def _plain_steps(self, prepared: Prepared, minibatches: Tensor) -> list[Metrics]:
        """Steps that the reward learns nothing from."""
        data, whole, lr = prepared
        if self.eta and whole and len(minibatches):
            (bonus,) = self.meta.forward(self.eta.state.params, whole, self.coef)
            data = data._replace(advantage=data.advantage + bonus)
        logs = []
        for rows in minibatches:
            self.agent.state, metrics = self.step(self.agent.state, data, rows, lr, self.coef)
            logs.append(metrics)
        return logs

    def _meta_example(self, prepared: Prepared) -> tuple[Any, ...]:
        """Arguments of `block`, for one meta-step."""
        raise NotImplementedError

    def _shared_examples(
        self, rollout: Rollout, minibatch: int
    ) -> tuple[list[Example], tuple[Any, ...]]:
        """Those of acting and of the plain step, and the arguments of `block`."""
        prepared = self.prepare(rollout)
        rows = self.tensor(np.arange(minibatch))
        noise = np.random.default_rng(0).standard_normal((len(rollout.obs[0]), self.width))
        obs = self.tensor(self.normalizer(rollout.obs[0]))
        examples: list[Example] = [
            (self.policy, (self.agent.state.params, obs, self.tensor(noise))),
            (self.step, (self.agent.state, prepared.data, rows, prepared.lr, self.coef)),
        ]
        return examples, self._meta_example(prepared) if self.eta else ()

    def meta_objective(self, rollout: Rollout) -> MetaObjective:
        state, _, data, whole, rows, held_out, lr, coef = self._meta_example(self.prepare(rollout))
        coef = coef._replace(extrinsic_value=self.tensor(0.0))

        def objective(eta: Tensor) -> tuple[Tensor, Tensor]:
            _, gradient, metrics = self.meta.block(
                state, eta, data, whole, rows, held_out, lr, coef
            )
            return metrics["meta/loss"], gradient

        return objective


class PPO(OnPolicy):
    """Several epochs of minibatches on each rollout. An unroll stays within one rollout."""

    def _minibatches(self, rng: np.random.Generator) -> np.ndarray:
        """[steps, B]. Each epoch leaves out the few rows that do not fill a minibatch."""
        size = self.config.ppo.minibatch_size
        epochs = [rng.permutation(self.rows) for _ in range(self.config.ppo.epochs)]
        return np.stack(epochs)[:, : self.rows // size * size].reshape(-1, size)

    def _held_out(self, unrolls: np.ndarray, rng: np.random.Generator) -> Tensor | None:
        """For each unroll, a minibatch of rows that it does not train on."""
        if self.config.meta.outer_data == "same":
            return None
        chosen = []
        for rows in unrolls:
            free = np.ones(self.rows, bool)
            free[rows] = False
            chosen.append(rng.choice(np.flatnonzero(free), rows.shape[1], replace=False))
        return self.tensor(np.stack(chosen))

    def _update(self, rollout: Rollout) -> Metrics:
        prepared, minibatches = self.prepare(rollout), self._minibatches(self.batch_rng)
        (data, whole, lr), logs = prepared, []
        if self.eta and whole:
            unroll, every = self.config.meta.unroll, self.config.meta.reward_every
            used, minibatches = np.split(minibatches, [len(minibatches) // unroll * unroll])
            unrolls, rates = used.reshape(-1, unroll, used.shape[1]), lr.repeat(unroll)
            # All at once, since a copy to a GPU waits for the steps before it.
            inner, outer = self.tensor(unrolls), self._held_out(unrolls, self.outer_rng)
            for first in range(0, len(unrolls), every):
                chosen = slice(first, first + every)
                rows, held_out = inner[chosen], None if outer is None else outer[chosen]
                theta, eta = self.agent.state, self.eta.state.params
                self.agent.state, gradient, metrics = self.block(
                    theta, eta, data, whole, rows, held_out, rates, self.coef
                )
                self.eta.accumulate(gradient, len(rows), self.lr_factor)
                logs.append(metrics)
        return average(logs + self._plain_steps(prepared, self.tensor(minibatches)))

    def _meta_example(self, prepared: Prepared) -> tuple[Any, ...]:
        assert self.eta
        rng, unroll = np.random.default_rng(0), self.config.meta.unroll
        rows = self._minibatches(rng)[None, :unroll]
        choice = self.tensor(rows), self._held_out(rows, rng), prepared.lr.repeat(unroll)
        return self.agent.state, self.eta.state.params, *prepared[:2], *choice, self.coef

    def _own_examples(self, rollout: Rollout) -> list[Example]:
        settings = self.config.ppo
        (acting, plain), arguments = self._shared_examples(rollout, settings.minibatch_size)
        if not self.eta:
            return [acting, plain]
        steps = self.rows // settings.minibatch_size * settings.epochs
        examples = [acting, plain] if steps % self.config.meta.unroll else [acting]
        if self.config.meta.reward_every == 1:
            return [*examples, (self.block, arguments)]
        # k meta-steps in one graph would take k times as long to compile, and gain little.
        state, eta, data, whole, rows, held_out, lr, coef = arguments
        outer = None if held_out is None else held_out[0]
        every = rows.repeat(min(self.config.meta.reward_every, steps // len(lr)), 1, 1)
        return [
            *examples,
            (self.meta.forward, (eta, whole, coef)),
            (self.meta.inner, (state, data, data.advantage.clone(), rows[0], outer, lr, coef)),
            (self.meta.backward, (eta, whole, every, data.advantage[every], coef)),
        ]


class A2C(OnPolicy):
    """One step on each rollout, so an unroll spans rollouts.

    No graph is kept between them. The steps are taken plainly, and their data is stored. At the
    unroll's end they are taken again, with a graph, from the state that they started at.
    """

    def __init__(self, config: Config, spaces: Spaces, saved_reward: dict[str, Any] | None) -> None:
        super().__init__(config, spaces, saved_reward)
        self.everything = self.tensor(np.arange(self.rows)[None])
        self.holds_out = config.meta.outer_data == "held_out"
        self.span = config.meta.unroll + self.holds_out  # held-out data is the next rollout
        self.stored: list[Prepared] = []
        self.anchor = self.agent.state

    def _arguments(self, state: State, stored: list[Prepared]) -> tuple[Any, ...]:
        assert self.eta
        unroll, (_, whole, _) = self.config.meta.unroll, stored[0]
        if len(stored) > 1:
            columns = zip(*(part.whole for part in stored if part.whole), strict=True)
            whole = RewardBatch._make(map(torch.cat, columns))
        rows = self.tensor(np.arange(len(stored) * self.rows).reshape(1, -1, self.rows))
        choice = rows[:, :unroll], rows[:, unroll] if self.holds_out else None
        data, lr = (
            Batch.join([p.data for p in stored]),
            torch.stack([p.lr for p in stored[:unroll]]),
        )
        return state, self.eta.state.params, data, whole, *choice, lr, self.coef

    def _update(self, rollout: Rollout) -> Metrics:
        prepared, logs = self.prepare(rollout), []
        if self.eta:
            if not self.stored:
                self.anchor = self.agent.state
            self.stored.append(prepared)
            if len(self.stored) == self.span:
                state, gradient, metrics = self.block(*self._arguments(self.anchor, self.stored))
                self.eta.accumulate(gradient, 1, self.lr_factor)
                if not self.holds_out:
                    self.agent.state, self.stored = state, []
                    return metrics
                self.anchor, self.stored, logs = self.agent.state, [prepared], [metrics]
        return average(logs + self._plain_steps(prepared, self.everything))

    def _meta_example(self, prepared: Prepared) -> tuple[Any, ...]:
        return self._arguments(self.agent.state, [prepared] * self.span)

    def _own_examples(self, rollout: Rollout) -> list[Example]:
        (acting, plain), arguments = self._shared_examples(rollout, self.rows)
        # A rollout with a time limit inside it has more rows, and its advantages run eagerly.
        examples = [acting, (self.advantages, self._views(rollout))]
        if not self.eta:
            return [*examples, plain]
        return [*examples, (self.block, arguments), *([plain] if self.span > 1 else [])]

    def state_dict(self) -> dict[str, Any]:
        unroll = (self.anchor, self.stored) if self.stored else None
        return {**super().state_dict(), "unroll": unroll}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        if saved["unroll"]:
            (params, moments), stored = saved["unroll"]

            def here(tensors: Any) -> list[Tensor]:
                return [tensor.to(self.config.device, copy=True) for tensor in tensors]

            self.anchor = State(here([params])[0], tuple(here(moments)))
            self.stored = [
                Prepared(Batch._make(here(data)), RewardBatch._make(here(whole)), here([lr])[0])
                for data, whole, lr in stored
            ]
