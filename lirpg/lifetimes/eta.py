"""All that outlives a life: the reward's parameters η, and the lifetime critic."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lirpg import seeding
from lirpg.config import Config
from lirpg.envs.rollout import Rollout
from lirpg.errors import UsageError
from lirpg.meta import Adam, State
from lirpg.meta.model import Model, Network
from lirpg.meta.optimizers import Partitioned
from lirpg.metagrad.eta import size_of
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
    if part.normalizer.whole.any or part.gate:
        raise UsageError(
            f"{part.key}.load_from: lifetimes cannot use a reward that normalises observations "
            "or has a weight for each state."
        )


class _Networks(nn.Module):
    def __init__(self, config: Config, mixture: Mixture) -> None:
        super().__init__()
        self.reward, spaces = mixture.weighted[0], mixture.spaces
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


class SharedReward(Mixture):
    """Its terms learn nothing from a rollout, and what they remember is kept with each life."""

    def observe(self, rollout: Rollout) -> Rollout:
        return rollout

    def advance(self, rollout: Rollout) -> None:
        pass

    def metrics(self, member: int, slopes: np.ndarray | None) -> dict[str, float]:
        weights = self.learned_weights(member)
        return {f"terms/{name}/weight": weight for name, weight in weights.items()}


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
        meta, reward = config.meta, mixture.weighted[0]
        groups = [(reward.weights, meta.lr)] if reward.learned else []
        for part in (mixture.components[name] for name in reward.trained):
            groups.append((part.term, part.settings.lr or meta.lr))  # type: ignore[arg-type]
        self.rates = np.array([0.0 if meta.frozen else lr for _, lr in groups] + [meta.lr])
        sizes = [size_of(module) for module, _ in groups] + [size_of(self.module.lifetime_critic)]
        adam = Adam(1.0, eps=1e-8, max_grad_norm=meta.max_grad_norm)
        self.network = Network(self.module, Partitioned([(size, adam) for size in sizes]))
        self.model, self.reward_size = Model([self.network]), sum(sizes[:-1])
        for part in mixture.components.values():
            part.sync = partial(self.model.synced, 0)

    @property
    def params(self) -> tuple[Tensor | None, Tensor]:
        """The vector, and the terms' weights, each with a leading axis of 1."""
        return self.model.state.params if self.model else None, self.mixture.numbers[0]

    def reward(self, params: Any, steps: Steps, memories: Memories) -> tuple[Tensor, Memories]:
        if self.model is None:
            return self.module(steps, memories, params[1])
        return self.network(params[0], steps, memories, params[1])

    def value(self, params: Any, steps: Steps, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        value, after = self.network(params[0], steps, memory, None)
        return self.scale * value, after

    def fresh(self, count: int) -> tuple[Memories, Tensor | None]:
        """The terms' memories and the critic's, at the start of `count` lives."""
        terms = {name: part.fresh_memory(count) for name, part in self.mixture.components.items()}
        size = self.module.lifetime_critic.size if self.model else 0
        return terms, self.params[1].new_zeros(count, size) if size else None

    def keep_in_bounds(self) -> None:
        """Each learned weight keeps its sign, or stays between its `min` and `max`."""
        if self.model and (places := self.mixture.places):
            bounds = self.mixture.members.tensor(self.mixture.weighting.allowed()[..., places])
            weights, rest = self.model.state.params.tensor_split([len(places)], 1)
            params = torch.cat([weights := weights.clamp(*bounds), rest], 1)
            self.model.state = self.model.state._replace(params=params)
            self.mixture.weights = self.mixture.weights.copy()
            self.mixture.weights[:, places] = weights.cpu().numpy()

    def outer_step(self, gradient: Tensor, state: State, lr: Tensor) -> tuple[State, Tensor]:
        """The next state, and the norm of the reward's own gradient."""
        state = self.network.optimizer.apply(gradient, state, lr)
        return state, gradient[: self.reward_size].norm()
