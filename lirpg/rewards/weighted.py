"""The reward as a pure function: Σ weight · term. Its parameters are η."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lirpg.envs.normalizers import CLIP
from lirpg.errors import UsageError
from lirpg.rewards.component import Component, Seen, evaluate


class GradientCut(UsageError):
    """A term does not depend on its parameters, so they could not be learned."""

    def __init__(self, component: Component) -> None:
        key = f"{component.key}.{'source' if component.settings.source else 'network'}"
        super().__init__(
            f"the output of {key} is cut off from its parameters, so it could not learn. "
            "Run `lirpg check` on this config to see where the gradient stops."
        )
        self.component, self.key = component, key


class Inputs(NamedTuple):
    """What the reward reads of some transitions. Dicts are by the terms' names."""

    steps: dict[str, Seen]  # for the terms that η trains
    values: dict[str, Tensor]  # of the others, [T, N]
    obs: dict[str, Tensor]  # for the weights that depend on the state
    weights: Tensor  # [K]; η's own take the place of those that it learns
    units: Tensor | None  # [K]: what each gate is multiplied by
    covariance: Tensor | None  # [K, K], of the terms' discounted returns


class Weighted(nn.Module):
    """`pooled` names the terms whose sum is normalised, as the environment's reward would be."""

    def __init__(self, components: dict[str, Component], pooled: list[str]) -> None:
        super().__init__()
        self.components, self.pooled = components, pooled
        self.learned = [name for name, c in components.items() if c.settings.learns_weight]
        self.gated = [name for name in self.learned if components[name].gate]
        # LIRPG's come last, to lie next to the critic that shares their optimiser.
        trained = [name for name, c in components.items() if c.trained]
        self.trained = sorted(trained, key=lambda name: components[name].settings.kind == "lirpg")
        self.weights = nn.ParameterList(torch.tensor(components[n].weight) for n in self.learned)
        self.gates = nn.ModuleList(components[name].gate for name in self.gated)  # type: ignore[misc]
        self.terms = nn.ModuleList(components[name].term for name in self.trained)

    def forward(self, inputs: Inputs, own: bool = True) -> tuple[Tensor, dict[str, Tensor]]:
        """The reward [T, N], and each term times its weight, which is its `own` if it has one."""
        values = inputs.values | {name: self.value(name, x) for name, x in inputs.steps.items()}
        weights = dict(zip(self.components, inputs.weights.unbind(), strict=True))
        weights |= self.learned_weights() if own else ()
        parts = {name: self.at(name, weights[name], inputs) * values[name] for name in weights}
        added = [part for name, part in parts.items() if name not in self.pooled]
        if self.pooled:
            assert inputs.covariance is not None
            vector = torch.stack([weights[name] for name in self.pooled])
            variance = (vector[:, None] * inputs.covariance * vector).sum()
            scale = torch.where(variance > 0, variance + 1e-16, 1).rsqrt()
            first, *rest = (parts[name] for name in self.pooled)
            added.append((sum(rest, first) * scale).clamp(-CLIP, CLIP))
        return sum(added[1:], added[0]), parts

    def learned_weights(self) -> list[tuple[str, Tensor]]:
        return list(zip(self.learned, self.weights, strict=True)) if self.learned else []

    def at(self, name: str, weight: Tensor, inputs: Inputs) -> Tensor:
        """A term's weight in each state."""
        if (gate := self.components[name].gate) is None:
            return weight
        assert inputs.units is not None
        return weight + inputs.units[list(self.components).index(name)] * gate(inputs.obs[name])

    def value(self, name: str, seen: Seen) -> Tensor:
        component = self.components[name]
        value, _ = evaluate(component.term, component.key, *seen)
        if torch.is_grad_enabled() and not value.requires_grad:
            raise GradientCut(component)
        return value
