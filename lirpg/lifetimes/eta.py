"""All that outlives a life: the reward's parameters η, and the lifetime critic."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lirpg import seeding
from lirpg.config import Config
from lirpg.envs.rollout import tensor
from lirpg.errors import UsageError
from lirpg.meta import Adam, State
from lirpg.meta.functional import trainable
from lirpg.meta.model import Model
from lirpg.meta.optimizers import Partitioned
from lirpg.networks.history import History
from lirpg.networks.layers import to_float
from lirpg.rewards import RewardSource, Term
from lirpg.rewards.component import Component, evaluate
from lirpg.rewards.mixture import Mixture
from lirpg.rewards.term import Steps
from lirpg.rewards.weighted import GradientCut

Memories = dict[str, Tensor | None]  # by the terms' names
GAMMA, GAE_LAMBDA = 0.99, 0.95  # unless meta.gamma and meta.gae_lambda are set


def _refuse_leaks(part: Component) -> None:
    learns = type(part.term._stored()).observe not in (Term.observe, RewardSource.observe)  # type: ignore[attr-defined]
    if learns and not part.settings.held:
        raise UsageError(
            f"{part.key} learns in observe(), so it would carry one life into the next. "
            "Keep what it learns in its memory (Term.initial_memory)."
        )
    if part.normalizer.enabled or part.gate:
        raise UsageError(
            f"{part.key}.load_from: lifetimes cannot use a reward that normalises observations "
            "or has a weight for each state."
        )


class _Networks(nn.Module):
    def __init__(self, config: Config, mixture: Mixture) -> None:
        super().__init__()
        self.reward, spaces = mixture.weighted, mixture.spaces
        if mixture.trainable:
            with seeding.torch_stream(config.seed, "reward", 1):
                self.lifetime_critic = History(spaces.obs, spaces.action, config.lifetime, True)

    def forward(self, steps: Steps, memory: Any, weights: Tensor | None) -> tuple[Tensor, Any]:
        """The reward, or with no `weights` the critic."""
        if weights is None:
            seen = steps._replace(obs=to_float(steps.obs), next_obs=to_float(steps.next_obs))
            return self.lifetime_critic(seen, memory)
        total, after, learned = 0 * steps.reward, {}, dict(self.reward.learned_weights())
        for weight, (name, part) in zip(weights, self.reward.components.items(), strict=True):
            value, after[name] = evaluate(part.term, part.key, steps, memory[name])
            if part.trained and torch.is_grad_enabled() and not value.requires_grad:
                raise GradientCut(part)
            value = value if part.trained else value.detach()
            total = total + learned.get(name, weight) * value
        return total, after


class LifeEta:
    """`model` holds them as one vector. A reward that learns nothing has no model."""

    def __init__(self, config: Config, mixture: Mixture) -> None:
        for part in mixture.components.values():
            _refuse_leaks(part)
        self.module, self.mixture = _Networks(config, mixture).to(config.device), mixture
        self.model: Model | None = None
        # The critic's last layer is then of size 1, whatever the length of a life.
        self.scale = min(config.lifetime.episodes or 1, 100) ** 0.5 / 2
        if not mixture.trainable:
            return
        meta, reward = config.meta, mixture.weighted
        groups = [(reward.weights, meta.lr)] if reward.learned else []
        for part in (mixture.components[name] for name in reward.trained):
            groups.append((part.term, part.settings.lr or meta.lr))  # type: ignore[arg-type]
        rates = [0.0 if meta.frozen else lr for _, lr in groups] + [meta.lr]
        modules = *(module for module, _ in groups), self.module.lifetime_critic
        sizes = [sum(p.numel() for p in trainable(module).values()) for module in modules]
        adam = Adam(1.0, eps=1e-8, max_grad_norm=meta.max_grad_norm)
        self.model = model = Model(self.module, Partitioned([(size, adam) for size in sizes]))
        self.rates, self.reward_size = tensor(rates, config.device), sum(sizes[:-1])
        for part in mixture.components.values():
            part.sync = model.synced
        mixture.learned_values = lambda: model.state.params[: len(reward.learned)].tolist()

    @property
    def params(self) -> tuple[Tensor | None, Tensor]:
        """The vector, and the terms' weights."""
        return self.model.state.params if self.model else None, self.mixture.numbers[0]

    def reward(self, params: Any, steps: Steps, memories: Memories) -> tuple[Tensor, Memories]:
        if self.model is None:
            return self.module(steps, memories, params[1])
        return self.model(params[0], steps, memories, params[1])

    def value(self, params: Any, steps: Steps, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        assert self.model
        value, after = self.model(params[0], steps, memory, None)
        return self.scale * value, after

    def fresh(self, count: int) -> tuple[Memories, Tensor | None]:
        """The terms' memories and the critic's, at the start of `count` lives."""
        terms = {name: part.fresh_memory(count) for name, part in self.mixture.components.items()}
        size = self.module.lifetime_critic.size if self.model else 0
        return terms, self.rates.new_zeros(count, size) if size else None

    def keep_in_bounds(self) -> None:
        """Each learned weight keeps its sign, or stays between its `min` and `max`."""
        if self.model and (places := self.mixture.places):
            bounds = np.array(self.mixture.weighting.allowed())[:, places]
            state, device = self.model.state, self.mixture.config.device
            weights = state.params[: len(places)].clamp(*tensor(bounds, device))
            self.model.state = state._replace(
                params=torch.cat([weights, state.params[len(places) :]])
            )

    def outer_step(self, gradient: Tensor, state: State, lr: Tensor) -> tuple[State, Tensor]:
        """The next state, and the norm of the reward's own gradient."""
        assert self.model
        return self.model.optimizer.apply(gradient, state, lr), gradient[: self.reward_size].norm()
