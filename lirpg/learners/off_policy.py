"""DDPG and TD3: exploration, replay, and one critic step for each new transition."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.compilation import Program
from lirpg.config import Config
from lirpg.envs.replay import Replay
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError
from lirpg.learners.base import Example, Learner, MetaObjective, Metrics, average
from lirpg.learners.deterministic import Deterministic, Networks, Rates, Transitions
from lirpg.learners.meta_deterministic import Chain, MetaDeterministic
from lirpg.meta import Adam
from lirpg.meta.model import Model
from lirpg.networks.deterministic import Actor, Critics
from lirpg.networks.layers import width


class OffPolicy(Learner):
    rollout_steps = 1

    def __init__(self, config: Config, spaces: Spaces, saved_reward: dict[str, Any] | None) -> None:
        _check_actions(config, spaces)
        super().__init__(config, spaces, saved_reward)
        settings, self.width = config.ddpg, width(spaces.action)

        def model(name: str, network: Any, lr: float, *stream: Any) -> Model:
            with seeding.torch_stream(config.seed, *stream):
                module = network(spaces.obs, spaces.action, config).to(config.device)
            hold = config.meta.detach_second_moment
            self.models[name] = Model(module, Adam(lr, eps=1e-8, detach_second_moment=hold))
            return self.models[name]

        self.actor = model("actor", Actor, settings.actor_lr, "agent", 0)
        self.critic = model("critic", Critics, settings.critic_lr, "agent", 1)
        if self.eta:
            self.extrinsic = model("extrinsic_critic", Critics, settings.critic_lr, "reward", 1)
        self.targets = {k: v.state.params for k, v in self.models.items() if k != "eta"}
        self.rates = Rates._make(
            map(self.tensor, (settings.actor_lr, settings.critic_lr, settings.tau))
        )
        self.updates = Deterministic(config, self.actor, self.critic)
        self.policy = Program(self._policy, takes_arrays=True)
        function: Callable[..., Any] = self.updates.cycle
        if self.eta:
            judge = Deterministic(config, self.actor, self.extrinsic)
            function = MetaDeterministic(self.updates, judge, self.eta).meta_cycles
        self.update = Program(function)
        self.span = self.updates.delay * (config.meta.unroll if self.eta else 1)
        self.replay = Replay(spaces, settings.buffer_size, config.env.num_envs)
        self.drift = np.zeros((config.env.num_envs, self.width))  # Ornstein-Uhlenbeck's
        self.owed = 0

    def _policy(self, params: Tensor, obs: Tensor) -> tuple[Tensor]:
        with torch.no_grad():
            return (self.actor(params, obs),)

    def _greedy(self, obs: np.ndarray) -> np.ndarray:
        return self._ask(self.policy, self.actor.state.params, self.normalizer(obs)).clip(-1, 1)

    def act(self, obs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """The bounds are ±1 here, so the noise is in proportion to each dimension's range."""
        action = self._greedy(obs)
        if rng is None:
            return action
        return (action + self.config.ddpg.noise_scale * rng.standard_normal(action.shape)).clip(
            -1, 1
        )

    def explore(self, obs: np.ndarray) -> np.ndarray:
        settings, rng = self.config.ddpg, self.action_rng
        if self.steps < settings.warmup_steps:
            return rng.uniform(-1, 1, self.drift.shape)
        if settings.noise == "gaussian":
            return self.act(obs, rng)
        shock = settings.noise_scale * rng.standard_normal(self.drift.shape)
        self.drift = (1 - settings.ou_theta) * self.drift + shock
        return (self._greedy(obs) + self.drift).clip(-1, 1)

    def _arguments(
        self, replay: Replay, newest: Rollout, rng: np.random.Generator, outer: np.random.Generator
    ) -> tuple[Any, ...]:
        """One update's. Rewards are scaled and scored now, so none in the buffer goes stale."""
        config, size = self.config, self.config.ddpg.batch_size
        chains = replay.sample(rng, self.span * size, config.ddpg.n_step)
        paid = newest.normalized(chains.paid)

        def steps(array: np.ndarray) -> Tensor:
            return self.tensor(array.reshape(self.span, size, *array.shape[1:]))

        def discounts(gamma: float) -> tuple[np.ndarray, Tensor]:
            weights = chains.real * gamma ** np.arange(config.ddpg.n_step)
            return weights, steps(~chains.terminated * gamma ** chains.real.sum(1, dtype=float))

        weights, discount = discounts(config.gamma)
        reward = steps(config.intrinsic.extrinsic_weight * (weights * paid).sum(1))
        if self.intrinsic and not self.eta:
            bonus = self.intrinsic(chains.obs, chains.action, chains.next_obs)
            reward += (
                steps(config.intrinsic.weight * weights) * bonus.view(*reward.shape, -1)
            ).sum(-1)
        noise = None
        if config.algo == "td3":
            shock = config.td3.target_noise * rng.standard_normal((len(paid), self.width))
            noise = steps(shock.clip(-config.td3.target_noise_clip, config.td3.target_noise_clip))
        obs, next_obs = self.normalizer(chains.obs[:, 0]), self.normalizer(chains.next_obs[:, -1])
        action = steps(chains.action[:, 0])
        batches = Transitions(steps(obs), action, steps(next_obs), reward, discount, noise)
        targets = self.targets["actor"], self.targets["critic"]
        nets = Networks(self.actor.state, self.critic.state, *targets)
        if not (self.intrinsic and self.eta):
            return nets, batches, self.rates

        flat = [x.reshape(-1, *x.shape[2:]) for x in (chains.obs, chains.action)]
        own, own_discount = discounts(
            config.gamma if config.meta.gamma is None else config.meta.gamma
        )
        sums = steps(config.intrinsic.weight * weights), steps((own * paid).sum(1)), own_discount
        chain, held_out = Chain(*self.intrinsic.inputs(*flat), *sums), None
        if config.meta.outer_data == "held_out":
            held_out = self.tensor(self.normalizer(replay.sample(outer, size, 1).obs[:, 0]))
        extrinsic = self.extrinsic.state, self.targets["extrinsic_critic"]
        return nets, extrinsic, self.eta.state.params, batches, chain, held_out, self.rates

    def _update(self, rollout: Rollout) -> Metrics:
        self.replay.add(rollout)
        self.drift[rollout.done[-1]] = 0
        if self.steps < self.config.ddpg.warmup_steps:
            return {}
        updates, self.owed = divmod(self.owed + rollout.paid.size, self.span)
        logs = []
        for _ in range(updates):
            arguments = self._arguments(self.replay, rollout, self.batch_rng, self.outer_rng)
            nets, *outer, metrics = self.update(*arguments)
            self.actor.state, self.critic.state, self.targets["actor"], self.targets["critic"] = (
                nets
            )
            if self.eta:
                (self.extrinsic.state, self.targets["extrinsic_critic"]), gradient = outer
                self.eta.accumulate(gradient, 1)
            logs.append(metrics)
        return average(logs)

    def _example(self, rollout: Rollout) -> tuple[Any, ...]:
        replay = Replay(self.spaces, rollout.paid.size, self.config.env.num_envs)
        replay.add(rollout)
        return self._arguments(replay, rollout, np.random.default_rng(0), np.random.default_rng(1))

    def _own_examples(self, rollout: Rollout) -> list[Example]:
        obs = self.tensor(self.normalizer(rollout.obs[0]))
        return [
            (self.policy, (self.actor.state.params, obs)),
            (self.update, self._example(rollout)),
        ]

    def meta_objective(self, rollout: Rollout) -> MetaObjective:
        nets, extrinsic, _, *rest = self._example(rollout)

        def objective(eta: Tensor) -> tuple[Tensor, Tensor]:
            _, _, gradient, metrics = self.update.function(nets, extrinsic, eta, *rest)
            return metrics["meta/loss"], gradient

        return objective

    def cut(self, envs: list[int]) -> None:
        super().cut(envs)
        self.replay.cut(envs)
        self.drift[envs] = 0

    def state_dict(self) -> dict[str, Any]:
        own = {"targets": self.targets, "drift": self.drift, "owed": self.owed}
        return {**super().state_dict(), **own, "replay": self.replay.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.targets = {k: v.to(self.config.device, copy=True) for k, v in saved["targets"].items()}
        self.drift, self.owed = saved["drift"].copy(), saved["owed"]
        self.replay.load_state_dict(saved["replay"])


def _check_actions(config: Config, spaces: Spaces) -> None:
    has = f"{config.env.id} has {spaces.action_space}"
    if not spaces.continuous:
        raise UsageError(
            f"algo={config.algo} follows ∂Q/∂a, so it needs continuous (Box) actions, and {has}. "
            "Use algo=ppo or algo=a2c."
        )
    if not spaces.bounded.all():
        raise UsageError(
            f"algo={config.algo} scales its actions and noise to finite bounds, and {has}, which "
            "is unbounded. Give the action space bounds, or use algo=ppo."
        )
