"""Each member's reward: its terms, their weights, and what they have learned from the steps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.config import Config
from lirpg.config.rewards import EXTRINSIC
from lirpg.envs.normalizers import Normalizer, OwnNormalizer
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError
from lirpg.members import Members
from lirpg.rewards.component import Component, Seen
from lirpg.rewards.evidence import nonzero
from lirpg.rewards.shares import Shares
from lirpg.rewards.signals import Signal
from lirpg.rewards.statistics import TermStatistics
from lirpg.rewards.weighted import Inputs, Weighted
from lirpg.rewards.weighting import Weighting, trust_in_returns
from lirpg.rows import Rows
from lirpg.trees import mapped

_SPREAD = "spread/"  # in a rollout's info; see `objective`


class Mixture(Rows):
    """Call `observe` on a new rollout, train on what it returns, and then call `advance`.

    Arrays are [P, K], for K terms. `lent` has, for each member, the terms from other runs.
    """

    STATE = "statistics", "shares", "weighting", "start", "scale"

    def __init__(
        self,
        members: Members,
        spaces: Spaces,
        normalizer: Normalizer,
        lent: Sequence[Mapping[str, Any]],
    ) -> None:
        self.members, self.spaces = members, spaces
        self.config = config = members.config
        self.own = members.built(
            lambda i, its: _components(its, spaces, OwnNormalizer(normalizer, i), lent[i])
        )
        self.components = self.own[0]  # for what is the same in every member
        names, parts = list(self.components), self.components.values()
        self.readers = {key: part.key for part in parts for key in part.term.info_keys}
        self.in_units = np.array([part.term.in_reward_units for part in parts])
        # The collector's normaliser knows only the environment's reward. Once a user's terms are
        # added to that, it is their sum that must be normalised.
        in_units = [part for part in parts if part.term.in_reward_units]
        theirs = any(part.settings.kind in ("info", "custom") for part in in_units)
        self.pooled = [part.name for part in in_units if theirs and config.normalizes_reward]
        self.weighted = [Weighted(own, self.pooled) for own in self.own]
        self.learned, self.trained = self.weighted[0].learned, self.weighted[0].trained
        self.places = [names.index(name) for name in self.learned]
        self.regressed = np.array(
            [p.settings.learn == "regression" and not p.settings.held for p in parts]
        )
        self.predictors = np.array(
            [
                p.name in config.terms and p.settings.kind != "extrinsic" and not p.trained
                for p in parts
            ]
        )
        self.spreads = bool(self.learned) and config.meta.spread and not config.meta.redistribute
        self.moves = any(part.settings.moves for part in parts) and not config.meta.frozen
        self.weights = self.start = np.array([[p.weight for p in own.values()] for own in self.own])
        self.scale, self.fitted = np.ones(members.count), np.zeros(self.start.shape)
        envs, settings = config.env.num_envs, [part.settings for part in parts]
        self.statistics = TermStatistics(
            len(parts), envs, members.numbers(lambda own: own.scale_gamma)
        )
        self.weighting = Weighting(
            settings, self.start, envs, members.numbers(lambda own: own.outer_gamma)
        )
        self.anchor = members.numbers(lambda own: own.meta.anchor)
        self.rate = members.numbers(lambda own: own.meta.weight_lr)
        logged = [name for name in names if config.terms and name != EXTRINSIC]
        self.shares = Shares(names, logged, members.count)
        self.refresh()

    @property
    def trainable(self) -> bool:
        return bool(self.learned or self.trained)

    def refresh(self) -> None:
        """The numbers that `inputs` passes on, after a change of the weights or the statistics."""
        scale, tensor, returns = self.scale, self.members.tensor, self.statistics.returns
        if self.pooled:
            variance = returns.variance(self.weights * self.in_units)
            scale = np.where(variance > 0, variance, 1.0) ** -0.5
        # What each term is multiplied by to reach the learner, beside its weight.
        self.factors = np.where(self.in_units, scale[:, None], 1.0)
        sizes = self.statistics.sizes * self.factors
        whole = nonzero(np.linalg.norm(self.start * sizes, axis=1, keepdims=True), 1.0)
        # The change in each weight that would matter as much as the whole reward did at the start.
        self.units = np.divide(whole, sizes, np.zeros_like(sizes), where=sizes > 0)
        gated = any(part.gate for part in self.components.values())
        for own, units in zip(self.own, self.units.tolist(), strict=True) if gated else ():
            for part, unit in zip(own.values(), units, strict=True):
                part.unit = unit if part.gate and not part.settings.held else part.unit
        units = tensor([[p.unit for p in own.values()] for own in self.own]) if gated else None
        among = returns.matrix[:, self.in_units][..., self.in_units]
        self.numbers = tensor(self.weights), units, tensor(among) if self.pooled else None

    def _of(self, name: str, function: Any) -> Any:
        """`function(component, member)` of each member's term, stacked."""
        return self.members.stacked(lambda member: function(self.own[member][name], member))

    def score(self, name: str, rollout: Rollout) -> Tensor:
        """A term's value [P, T, N]."""
        if isinstance(term := self.components[name].term, Signal):
            return self.members.tensor(term.read(rollout))
        return self._of(name, lambda part, member: part.score(rollout.of(member))[0])

    def seen(self, name: str, rollout: Rollout) -> Seen:
        """What a term reads."""
        return self._of(name, lambda part, member: part.present(rollout.of(member)))

    def annotated(self, rollout: Rollout) -> Rollout:
        """With all that scoring these steps will need, even from a replay."""
        extra, (members, steps, envs) = {}, rollout.reward.shape
        for name, part in self.components.items():
            if part.memory is not None:
                memory = self._of(name, lambda own, _: own.memory).cpu().numpy()[:, None]
                extra[f"memory/{name}"] = memory.repeat(steps, 1)
        if self.spreads:
            shape = members, len(self.components), steps, envs
            extra[_SPREAD] = np.zeros(shape, np.float32).transpose(0, 2, 3, 1)
        return rollout._replace(info={**rollout.info, **extra}) if extra else rollout

    def observe(self, rollout: Rollout) -> Rollout:
        """The terms learn from new steps, and so do the statistics of them."""
        rollout, self.scale = self.annotated(rollout), rollout.scale
        for name in (name for name, part in self.components.items() if part.observes):
            self._of(name, lambda part, member: part.observe(rollout.of(member)))
        if not self.config.terms:
            return rollout
        scored = [self.score(name, rollout) for name in self.components]
        values = torch.stack(scored, 1).cpu().numpy().astype(float)
        self._refuse(~np.isfinite(values))
        spread = self.statistics.update(values, rollout)
        if self.spreads:
            rollout.info[_SPREAD][...] = spread.transpose(0, 2, 3, 1)
        if self.learned:
            self.fitted = self.statistics.fit(self.predictors)
        if self.regressed.any() and self.moves:
            self._regress()
        self.refresh()
        return rollout._replace(values=values)

    def _refuse(self, wrong: np.ndarray) -> None:
        def error(member: int) -> RunError:
            part = list(self.components.values())[wrong[member].any((1, 2)).argmax()]
            return RunError(f"{part.key} gave a value that is NaN or infinite.")

        self.members.refuse(wrong, error)

    def _regress(self) -> None:
        """A fit says nothing of a term that never varies, so that keeps its weight."""
        seen = self.statistics
        known = seen.informative & (seen.windows.rows > self.regressed.sum())
        fitted = seen.fit(self.regressed) * np.where(self.in_units, 1.0, self.scale[:, None])
        chosen = known[:, None] & self.regressed & seen.varying
        self.weights = np.where(chosen, fitted.clip(*self.weighting.bounds), self.weights)

    def reweigh(self, rollout: Rollout, slopes: np.ndarray | None) -> None:
        """The step of the weights. `slopes` has the meta-gradient's say on each learned one."""
        if not self.moves or (values := rollout.values) is None:
            return
        weighting, seen = self.weighting, self.statistics
        due = weighting.observe(values, rollout.reward, rollout.done)
        if slopes is not None and due.any():
            each = np.zeros(self.weights.shape)
            each[:, self.places] = slopes
            trust = trust_in_returns(self.anchor, seen.unexplained(self.fitted))
            weighting.learn(due, each, self.rate, trust, self.factors, self.predictors)
        if (limited := weighting.limits.given.any(0)).any():
            weighting.limit(values, seen.sizes, self.units)
        self.weights = np.where(weighting.learned | limited, weighting.weights, self.weights)
        self.refresh()

    @property
    def learned_values(self) -> np.ndarray:
        """[P, learned]: the weights that are part of η."""
        return self.weights[:, self.places]

    def set_weights(self, learned: np.ndarray) -> None:
        """Give the learned weights these values [P, learned], as far as their bounds allow."""
        weighting, places = self.weighting, self.places
        wanted = weighting.base.copy()
        wanted[:, places] += learned - self.learned_values
        weighting.base = np.where(weighting.learned, wanted.clip(*weighting.allowed()), wanted)
        self.weights = np.where(weighting.learned, weighting.weights, self.weights)
        self.refresh()

    def record(self, rollout: Rollout) -> None:
        """For the logs, under the weights that the learner is about to get."""

        @torch.no_grad()
        def by_state(part: Component, member: int) -> np.ndarray:
            part.sync()
            assert part.gate
            return part.unit * part.gate(part.normalized(rollout.obs[member])).cpu().numpy()

        if rollout.values is not None:
            parts = enumerate(self.components.items())
            gates = {k: self._of(name, by_state) for k, (name, part) in parts if part.gate}
            self.shares.add(rollout.values, self.weights, self.factors, gates)

    def advance(self, rollout: Rollout) -> None:
        def remember(part: Component, member: int) -> None:
            part.memory = part.score(rollout.of(member))[1]

        for name, part in self.components.items():
            if part.memory is not None:
                self._of(name, remember)

    def inputs(self, rollout: Rollout) -> Inputs:
        steps, values, obs = {}, {}, {}
        known = None if rollout.values is None else self.members.tensor(rollout.values)
        for k, (name, part) in enumerate(self.components.items()):
            if part.trained:
                steps[name] = self.seen(name, rollout)
            else:
                values[name] = self.score(name, rollout) if known is None else known[:, k]
            if part.term.in_reward_units and not self.pooled and not part.trained:
                values[name] = self._normalized(part, values[name], rollout)
            if part.gate:
                obs[name] = self._of(name, lambda own, member: own.normalized(rollout.obs[member]))
        return Inputs(steps, values, obs, *self.numbers)

    def _normalized(self, part: Component, value: Tensor, rollout: Rollout) -> Tensor:
        scale = (
            part.scale if part.settings.held else self.members.tensor(rollout.scale)[:, None, None]
        )
        clipped = part.settings.kind == "extrinsic" and rollout.limit < np.inf
        return (value * scale).clamp(-rollout.limit, rollout.limit) if clipped else value * scale

    def __call__(self, rollout: Rollout) -> Tensor:
        """The reward [P, T, N], as a constant."""
        if len(self.components) == 1:  # a baseline, whose speed should not pay for the terms
            reward = (rollout.reward * rollout.scale[:, None, None]).clip(
                -rollout.limit, rollout.limit
            )
            return self.members.tensor(self.weights[..., None] * reward)
        inputs = self.inputs(rollout)

        @torch.no_grad()
        def own(member: int) -> Tensor:
            self.own[member][EXTRINSIC].sync()
            return self.weighted[member].forward(mapped(lambda x: x[member], inputs), False)[0]

        return self.members.stacked(own)

    def objective(self, rollout: Rollout, inputs: Inputs) -> Tensor:
        """The reward [P, T, N] that the outer loss is about, on a scale that a critic can learn.

        With `meta.spread`, the part of each payment that the terms predict is moved back to the
        steps that earned it. Each episode's return stays as it was, whatever the prediction.
        """
        if self.spreads:
            moved = np.einsum("ptnk,pk->ptn", rollout.info[_SPREAD], self.fitted)
            scale = (rollout.scale**-2 + self.statistics.returns.variance(self.fitted)) ** -0.5
            scale = scale[:, None, None] if self.config.normalizes_reward else 1.0
            return self.members.tensor((rollout.reward + moved) * scale)
        value, part = inputs.values[EXTRINSIC], self.components[EXTRINSIC]
        return self._normalized(part, value, rollout) if self.pooled else value

    def metrics(self, member: int, slopes: np.ndarray | None) -> dict[str, float]:
        """Of each of `terms`, since the last call."""
        metrics, evidence = self.shares.take(member, self.weights[member]), self.weighting.evidence
        if metrics and evidence.episodes[member]:
            correlation, error = evidence.correlation[member], evidence.error[member]
            for name, k in self.shares.places.items():
                metrics[f"terms/{name}/correlation"] = float(correlation[k])
                metrics[f"terms/{name}/correlation_error"] = float(error[k])
            for name, slope in (
                () if slopes is None else zip(self.learned, slopes[member], strict=True)
            ):
                metrics[f"terms/{name}/slope"] = float(slope)
        return metrics

    def learned_weights(self, member: int) -> dict[str, float]:
        weights = zip(self.components.values(), self.weights[member].tolist(), strict=True)
        return {part.name: weight for part, weight in weights if part.settings.moves and self.moves}

    def waiting(self, member: int) -> bool:
        """Whether weights would have been learned by now, had the objective given evidence."""
        seen, parts = self.statistics, self.components.values()
        at_once = any(p.settings.learn in ("state", "regression") for p in parts)
        found = self.weighting.supported[member] or (at_once and seen.informative[member])
        learning = (self.places or self.regressed.any()) and self.moves
        return bool(learning and seen.returns.rows[member] and not found)

    def cut(self, member: int, envs: list[int]) -> None:
        self.statistics.cut(member, envs)
        self.weighting.evidence.cut(member, envs)
        for part in self.own[member].values():
            part.cut(envs)

    def start_from(self, member: int, saved: dict[str, Any]) -> None:
        """The sum of the terms is normalised by statistics that only the same terms can use."""
        if self.config.terms and list(saved["terms"]) == list(self.components):
            self.statistics.start_from(member, saved["statistics"])
            self.refresh()

    def state_dict(self, member: int) -> dict[str, Any]:
        pairs = zip(self.own[member].items(), self.weights[member].tolist(), strict=True)
        terms = {name: part.state_dict() | {"weight": weight} for (name, part), weight in pairs}
        return {"terms": terms} | (super().state_dict(member) if self.config.terms else {})

    def load_state_dict(self, member: int, saved: dict[str, Any]) -> None:
        self.weights = self.weights.copy()
        for k, (name, part) in enumerate(self.own[member].items()):
            if kept := saved["terms"].get(name):
                part.load_state_dict(kept)
                self.weights[member, k] = kept["weight"] if part.settings.moves else part.weight
        if self.config.terms:
            super().load_state_dict(member, saved)
        self.refresh()


def _components(
    config: Config, spaces: Spaces, normalizer: OwnNormalizer, lent: Mapping[str, Any]
) -> dict[str, Component]:
    components, kinds = {}, Counter[str]()
    for name, settings in config.all_terms.items():
        # Adding a term changes no other's first weights, unless they are of one kind.
        path = (2, kinds[settings.kind]) if kinds[settings.kind] else ()
        kinds[settings.kind] += 1
        with seeding.torch_stream(config.seed, "reward", *path):
            components[name] = Component(name, config, spaces, normalizer, lent.get(name))
    return components
