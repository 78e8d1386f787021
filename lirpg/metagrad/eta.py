"""η, the parameters that the meta-gradient trains, and the step that they take."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lirpg import seeding
from lirpg.compilation import Program
from lirpg.config import Config
from lirpg.config.references import resolve
from lirpg.envs.rollout import tensor
from lirpg.errors import UsageError
from lirpg.learners.base import Metrics
from lirpg.meta import Adam, RMSprop, State
from lirpg.meta.functional import trainable, unflatten
from lirpg.meta.model import Model
from lirpg.meta.optimizers import Optimizer, Partitioned
from lirpg.networks.actor_critic import Critic
from lirpg.networks.layers import Trunk, to_float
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


class _Networks(nn.Module):
    """The reward, and V_ex. An off-policy learner's extrinsic critic is a Q, and is not here."""

    def __init__(self, config: Config, mixture: Mixture, paired: Component | None) -> None:
        super().__init__()
        self.reward: Weighted = mixture.weighted
        self.penalty = config.meta.penalty
        # In a list, so that its weights are not registered a second time.
        self.shared: list[Trunk | None] = [paired.term.network.trunk if paired else None]  # type: ignore[union-attr,list-item]
        if not config.off_policy:
            spaces = (paired.own_spaces if paired else mixture.spaces).obs, mixture.spaces.action
            with seeding.torch_stream(config.seed, "reward", 1):
                if paired:
                    torch.set_rng_state(paired.stream)
                self.extrinsic_critic = Critic(*spaces, config.network, self.shared[0])

    def forward(
        self, inputs: Sequence[Inputs], obs: Tensor | None = None, rows: Tensor | None = None
    ) -> Outputs:
        """`obs` are the observations of these `rows` of `inputs`, if there are any inputs."""
        trunk = self.shared[0]
        with _outputs_of(trunk) as features:
            results = [self.reward(each) for each in inputs]
        penalty = sum(self._penalty(parts) for _, parts in results if self.penalty)
        value = None
        if obs is not None:
            seen = obs = to_float(obs)
            if features and rows is not None:
                seen = torch.cat(features).index_select(0, rows)
            elif trunk:
                seen = trunk(obs)
            value = self.extrinsic_critic(obs, seen)
        return Outputs([reward for reward, _ in results], penalty / max(1, len(results)), value)

    def term(self, name: str, seen: Seen) -> Tensor:
        return self.reward.value(name, seen)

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


class Eta(Model):
    """η takes one step for every `meta.reward_every` meta-gradients, along their sum.

    It is one vector: the learned weights, their functions of the state, each term's own
    parameters, and the extrinsic critic. Each of those has its own optimiser and rate. The
    weights' rate is 0: their optimiser only averages the meta-gradient, for `Weighting` to read.
    """

    def __init__(self, config: Config, mixture: Mixture, delay: int = 1) -> None:
        self.rounds = _rounds_per_step(config, delay)
        self.config, self.mixture, reward = config, mixture, mixture.weighted
        last = mixture.components[reward.trained[-1]] if reward.trained else None
        # As in the paper, LIRPG's reward and V_ex share a CNN, a rate and a clip.
        lirpg = last is not None and last.settings.kind == "lirpg"
        self.paired = last if lirpg and not config.off_policy else None
        module = _Networks(config, mixture, self.paired).to(config.device)
        self.memory = 1 - min(0.5, self.rounds / 2)  # of the weights' averages: two rounds
        parts = list(self._parts(module))
        super().__init__(module, Partitioned(parts))
        self.rates = tensor([optimizer.lr for _, optimizer in parts], config.device)
        self.waiting_rates = self.rates.clone()
        self.waiting_rates[1 : 1 + len(reward.gated)] = 0
        self.start = self.state.params
        self.every, self.count = config.meta.reward_every, 0
        self.pending: Tensor | None = None
        self.step = Program(self._reward_step)
        for component in mixture.components.values():
            component.sync = self.synced
        if reward.learned:
            mixture.slopes, mixture.on_move = self._slopes, self._take_weights

    def _slopes(self) -> np.ndarray:
        """The mean of −∂L_ex/∂w over its root mean square, which is from −1 to 1."""
        count, mean, square = (x.double().cpu().numpy() for x in self.state.moments[:3])
        size = np.sqrt(square * (1 - self.memory**count))
        return -np.divide(mean, size, 0 * mean, where=size > 0).clip(-1, 1)

    def _take_weights(self, weights: np.ndarray) -> None:
        params = torch.cat([tensor(weights, self.config.device), self.state.params[len(weights) :]])
        self.state = self.state._replace(params=params)

    def _parts(self, module: _Networks) -> Iterator[tuple[int, Optimizer]]:
        config, reward = self.config, module.reward
        norm, weight_lr = config.meta.max_grad_norm, config.meta.weight_lr
        critic = _size(getattr(module, "extrinsic_critic", nn.Identity()))
        paper = RMSprop if getattr(config.learner, "optimizer", "") == "rmsprop" else Adam
        if reward.learned:
            yield len(reward.learned), Adam(0.0, betas=(self.memory, self.memory), eps=_TINY)
        for gate in reward.gates:
            yield (
                _size(gate),
                Adam(weight_lr * self.rounds / 20, eps=_TINY, max_grad_norm=norm),
            )
        for component in map(self.mixture.components.get, reward.trained):
            assert component
            lr = component.settings.lr or config.meta.lr
            if component is self.paired:
                yield _size(component.term) + critic, paper(lr, max_grad_norm=norm)
            else:
                yield _size(component.term), Adam(lr, eps=_TINY, max_grad_norm=norm)
        if critic and not self.paired:
            yield critic, paper(config.learner.lr, max_grad_norm=norm)

    def _reward_step(self, grad: Tensor, state: State, lr: Tensor) -> State:
        if self.config.meta.frozen:  # the critic still learns, so that the metrics mean the same
            grad = self._only(grad, self.module.reward, keep=False)
        return self.optimizer.apply(grad, state, lr)

    def _only(self, grad: Tensor, part: Any, keep: bool) -> Tensor:
        inside, named = {id(p) for p in part.parameters()}, trainable(self.module)
        pieces = unflatten(self.module, grad).items()
        return torch.cat([x.flatten() * ((id(named[n]) in inside) == keep) for n, x in pieces])

    def metrics(self, gradient: Tensor, penalty: Any) -> Metrics:
        """The norm is over what only the meta-gradient reaches, so no critic can hide a zero."""
        module: Any = self.module
        others = [m for m in (getattr(module, "extrinsic_critic", None), module.shared[0]) if m]
        theirs, named = {id(p) for m in others for p in m.parameters()}, trainable(module)
        own = [
            x.flatten()
            for n, x in unflatten(module, gradient).items()
            if id(named[n]) not in theirs
        ]
        metrics = {"meta/grad_norm": torch.cat(own).norm()}
        return metrics | ({"meta/penalty": penalty.detach()} if module.penalty else {})

    def schedule(self, lr_factor: float) -> Tensor:
        """The rates. Until the objective has paid, a gate would follow only the critic's noise."""
        rates = self.rates if self.mixture.statistics.informative else self.waiting_rates
        return rates if lr_factor == 1 else rates * lr_factor

    def accumulate(self, grad: Tensor, count: int, lr_factor: float = 1.0) -> None:
        self.pending = grad if self.pending is None else self.pending + grad
        self.count += count
        if self.count >= self.every:
            self.state = self.step(self.pending, self.state, self.schedule(lr_factor))
            self.pending, self.count = None, 0

    def state_dict(self) -> dict[str, Any]:
        own = {"pending": self.pending, "count": self.count, "start": self.start}
        return super().state_dict() | own

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        def here(value: Any) -> Any:
            return None if value is None else value.to(self.state.params, copy=True)

        super().load_state_dict(saved)
        self.pending, self.count = here(saved["pending"]), saved["count"]
        self.start = self.start if saved["start"] is None else here(saved["start"])


def _size(module: nn.Module) -> int:
    return sum(p.numel() for p in trainable(module).values())
