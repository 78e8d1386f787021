"""η, the parameters that the meta-gradient trains, and the step that they take."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lirpg import seeding
from lirpg.compilation import Program
from lirpg.config import Config
from lirpg.config.references import resolve
from lirpg.config.rewards import INTRINSIC
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError
from lirpg.learners.base import Metrics
from lirpg.meta import Adam, RMSprop, State, call
from lirpg.meta.functional import trainable
from lirpg.meta.model import Model, Network
from lirpg.meta.optimizers import Optimizer, Partitioned
from lirpg.metagrad.implicit import further_terms
from lirpg.metagrad.settings import SETTLING, Settings, bounds, from_free, to_free
from lirpg.networks.actor_critic import Critic
from lirpg.networks.layers import Trunk, to_float
from lirpg.networks.memory import Informed, Remembered
from lirpg.rewards.component import Component, Seen
from lirpg.rewards.mixture import Mixture
from lirpg.rewards.weighted import Inputs, Weighted
from lirpg.rewards.weighting import ROUND

# A meta-gradient is in proportion to the learner's rate, so it can lie far below Adam's usual ε.
_TINY = 1e-12


class Outputs(NamedTuple):
    rewards: list[Tensor]
    penalty: Any
    value: Any  # V_ex, if observations were given
    settings: dict[str, Tensor]  # of the learner, those that are learned

    @property
    def metrics(self) -> Metrics:
        return {"meta/penalty": self.penalty} if isinstance(self.penalty, Tensor) else {}


def paired_term(config: Config, reward: Weighted) -> Component | None:
    """As in the paper, LIRPG's reward and V_ex share a CNN, a rate and a clip."""
    last = reward.components[reward.trained[-1]] if reward.trained else None
    return last if last and last.settings.kind == "lirpg" and not config.off_policy else None


class _Networks(nn.Module):
    """The reward, and V_ex. An off-policy learner's extrinsic critic is a Q, and is not here."""

    def __init__(self, config: Config, reward: Weighted, spaces: Spaces) -> None:
        super().__init__()
        self.reward, paired = reward, paired_term(config, reward)
        self.penalty = config.meta.penalty
        # In a list, so that its weights are not registered a second time.
        self.shared: list[Trunk | None] = [paired.term.network.trunk if paired else None]  # type: ignore[union-attr,list-item]
        if not config.off_policy:
            seen = (paired.own_spaces if paired else spaces).obs, spaces.action
            with seeding.torch_stream(config.seed, "reward", 1):
                if paired:
                    torch.set_rng_state(paired.stream)
                self.extrinsic_critic = (
                    Informed(seen[0], config.network)
                    if config.network.memory
                    else Critic(*seen, config.network, self.shared[0])
                )
        self.settings = Settings(config)

    def forward(
        self, inputs: Sequence[Inputs], obs: Any = None, rows: Tensor | None = None
    ) -> Outputs:
        """`obs` are the observations of these `rows` of `inputs`, if there are any inputs."""
        trunk = self.shared[0]
        with _outputs_of(trunk) as features:
            results = [self.reward(each) for each in inputs]
        penalty = sum(self._penalty(parts) for _, parts in results if self.penalty)
        value = None
        if isinstance(obs, Remembered):
            value = self.extrinsic_critic(obs)
        elif obs is not None:
            seen = obs = to_float(obs)
            if features and rows is not None:
                seen = torch.cat(features).index_select(0, rows)
            elif trunk:
                seen = trunk(obs)
            value = self.extrinsic_critic(obs, seen)
        rewards = [reward for reward, _ in results]
        return Outputs(rewards, penalty / max(1, len(results)), value, self.settings())

    def intrinsic(self, seen: Seen) -> Tensor:
        return self.reward.value(INTRINSIC, seen)

    def _penalty(self, parts: dict[str, Tensor]) -> Tensor:
        try:
            penalty = resolve(str(self.penalty), "meta.penalty")(parts)
        except KeyError as error:
            names = ", ".join(parts)
            raise UsageError(f"meta.penalty reads {error}, and the terms are {names}.") from error
        if not (isinstance(penalty, Tensor) and penalty.numel() == 1):
            raise UsageError("meta.penalty must return a tensor of one number.")
        return penalty.reshape(())


@contextmanager
def _outputs_of(trunk: Trunk | None) -> Iterator[list[Tensor]]:
    """What a CNN puts out inside, so that the critic need not run it again."""
    found: list[Tensor] = []
    hook = (
        trunk and trunk.image and trunk.register_forward_hook(lambda *call: found.append(call[2]))
    )
    try:
        yield found
    finally:
        if hook:
            hook.remove()


def _rounds_per_step(config: Config, delay: int) -> float:
    """The share of a round that passes between two steps of η, with `delay` updates a cycle."""
    envs, settings = config.env.num_envs, config.learner
    rows = envs * getattr(settings, "rollout_steps", 1)
    updates = settings.updates(2 * rows, envs) - settings.updates(rows, envs)
    return min(1, rows / ROUND) / updates * config.meta.reward_every * config.meta.unroll * delay


class OwnEta(Network):
    """One member's. It is one vector, and each of its parts has its own optimiser and rate.

    Those are the learned weights, their functions of the state, each term's own parameters, the
    extrinsic critic, and the learner's settings. The weights' rate is 0: their optimiser only
    averages the meta-gradient, for `Weighting` to read.
    """

    module: _Networks

    def __init__(self, config: Config, reward: Weighted, spaces: Spaces, delay: int) -> None:
        self.config, self.rounds = config, _rounds_per_step(config, delay)
        self.memory = 1 - min(0.5, self.rounds / 2)  # of the weights' averages: two rounds
        module = _Networks(config, reward, spaces).to(config.device)
        parts = list(self._parts(module))
        super().__init__(module, Partitioned(parts))
        self.rates = [optimizer.lr for _, optimizer in parts]
        terms = config.meta.neumann_terms if config.meta.estimator == "implicit" else 1
        self.beyond = partial(further_terms, terms)

    def _parts(self, module: _Networks) -> Iterator[tuple[int, Optimizer]]:
        config, reward = self.config, module.reward
        norm, paired = config.meta.max_grad_norm, paired_term(config, reward)
        critic = size_of(getattr(module, "extrinsic_critic", nn.Identity()))
        paper = RMSprop if getattr(config.learner, "optimizer", "") == "rmsprop" else Adam
        if reward.learned:
            yield len(reward.learned), Adam(0.0, betas=(self.memory, self.memory), eps=_TINY)
        for gate in reward.gates:
            lr = config.meta.weight_lr * self.rounds / 20
            yield size_of(gate), Adam(lr, eps=_TINY, max_grad_norm=norm)
        for component in (reward.components[name] for name in reward.trained):
            lr = component.settings.lr or config.meta.lr
            if component is paired:
                yield size_of(component.term) + critic, paper(lr, max_grad_norm=norm)
            else:
                yield size_of(component.term), Adam(lr, eps=_TINY, max_grad_norm=norm)
        if critic and not paired:
            yield critic, paper(config.learner.lr, max_grad_norm=norm)
        if config.meta.learn:
            yield len(config.meta.learn), Adam(config.meta.learn_lr * self.rounds, eps=_TINY)

    def reward_step(self, grad: Tensor, state: State, lr: Tensor) -> State:
        """η ← η − β ∇η."""
        if self.config.meta.frozen:  # the critic still learns, so that the metrics mean the same
            pieces = self._outside(grad, self.module.reward, self.module.settings)
            grad = torch.cat([piece * outside for piece, outside in pieces])
        return self.optimizer.apply(grad, state, lr)

    def _outside(self, grad: Tensor, *parts: Any) -> list[tuple[Tensor, bool]]:
        """Each piece of a gradient, and whether it is of none of these modules."""
        inside = {id(p) for part in parts if part for p in part.parameters()}
        pieces = zip(self.layout.unflatten(grad).values(), self.layout.weights, strict=True)
        return [(piece.flatten(), id(weight) not in inside) for piece, weight in pieces]

    def metrics(self, gradient: Tensor) -> Metrics:
        """The norm is over what only the meta-gradient reaches, so no critic can hide a zero."""
        others = getattr(self.module, "extrinsic_critic", None), self.module.shared[0]
        own = [piece for piece, outside in self._outside(gradient, *others) if outside]
        return {"meta/grad_norm": torch.cat(own).norm()}

    @torch.no_grad()
    def scores(self, eta: Tensor, seen: Seen) -> tuple[Tensor]:
        """LIRPG's reward, for the logs."""
        return (call(self.module.intrinsic, eta, seen),)


class Eta(Model):
    """η takes one step for every `meta.reward_every` meta-gradients, along their sum."""

    STATE = "pending", "count", "start"
    networks: Sequence[OwnEta]

    def __init__(self, reward: Mixture, delay: int = 1) -> None:
        self.reward, members = reward, reward.members
        super().__init__(
            members.built(lambda i, own: OwnEta(own, reward.weighted[i], reward.spaces, delay))
        )
        self.rates = np.array([own.rates for own in self.networks])
        self.gates = slice(1, 1 + len(reward.weighted[0].gated))  # among the rates
        self.start, self.pending = self.state.params, torch.zeros_like(self.state.params)
        self.room = [  # the least and the most [P, 2] of each setting's free number
            to_free(name, members.setting(partial(bounds, name)))
            for name in members.config.meta.learn
        ]
        self.every, self.count = members.config.meta.reward_every, 0
        self.step = Program(members, [own.reward_step for own in self.networks])
        for member, components in enumerate(reward.own):
            for component in components.values():
                component.sync = partial(self.synced, member)

    def slopes(self) -> np.ndarray | None:
        """The mean of each −∂L_ex/∂w over its root mean square, which is from −1 to 1."""
        if not self.reward.learned:
            return None
        of_the_weights = self.state.moments[:3]  # their Adam is the first of η's optimisers
        count, mean, square = (x.cpu().numpy().astype(float) for x in of_the_weights)
        size = np.sqrt(square * (1 - self.networks[0].memory ** count[:, None]))
        return -np.divide(mean, size, 0 * mean, where=size > 0).clip(-1, 1)

    def settings(self, member: int) -> dict[str, float]:
        """They are the last numbers of η."""
        names = self.reward.config.meta.learn
        free = self.state.params[member, self.state.params.shape[1] - len(names) :]
        return {name: float(from_free(name, x)) for name, x in zip(names, free, strict=True)}

    def keep_in_bounds(self) -> None:
        if self.room:
            rest, free = self.state.params.tensor_split([-len(self.room)], 1)
            free = free.clamp(*torch.stack(self.room, 1).unbind(2))
            self.state = self.state._replace(params=torch.cat([rest, free], 1))

    def take_weights(self) -> None:
        """Copy the learned weights into η, after `Weighting` has moved them."""
        if places := self.reward.places:
            weights = self.reward.members.tensor(self.reward.weights[:, places])
            params = torch.cat([weights, self.state.params[:, len(places) :]], 1)
            self.state = self.state._replace(params=params)

    def schedule(self, lr_factor: np.ndarray) -> Tensor:
        """The rates. Until the objective has paid, a gate would follow only the critic's noise."""
        rates = self.rates * lr_factor[:, None]
        rates[:, self.gates] *= self.reward.statistics.informative[:, None]
        if self.room:
            rates[:, -1] /= (1 + self._rounds() / SETTLING) ** 0.5
        return self.reward.members.tensor(rates)

    def _rounds(self) -> float:
        config = self.reward.config
        return self.reward.members.steps / max(ROUND, config.learner.rollout_steps * config.copies)

    def accumulate(self, grad: Tensor, count: int, lr_factor: np.ndarray) -> None:
        self.pending = self.pending + grad if self.count else grad
        self.count += count
        if self.count >= self.every:
            self.state = self.step(self.pending, self.state, self.schedule(lr_factor))
            self.pending, self.count = torch.zeros_like(grad), 0

    def load_state_dict(self, member: int, saved: dict[str, Any]) -> None:
        """A start that was not stored is the one that the seed gives."""
        start = self.start[member] if saved["start"] is None else saved["start"]
        super().load_state_dict(member, saved | {"start": start})


def size_of(module: nn.Module) -> int:
    return sum(p.numel() for p in trainable(module).values())
