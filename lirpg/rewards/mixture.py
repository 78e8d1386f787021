"""A run's reward: its terms, their weights, and what they have learned from the steps so far."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.config import Config
from lirpg.config.rewards import EXTRINSIC
from lirpg.envs.normalizers import Normalizer
from lirpg.envs.rollout import Rollout, flat, tensor
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError
from lirpg.rewards.component import Component
from lirpg.rewards.shares import Shares
from lirpg.rewards.statistics import TermStatistics
from lirpg.rewards.term import Term
from lirpg.rewards.weighted import Inputs, Weighted
from lirpg.rewards.weighting import Weighting, trust_in_returns

_SPREAD = "spread/"  # in a rollout's info; see `objective`


class Mixture:
    """Call `observe` on a new rollout, train on what it returns, and then call `advance`."""

    def __init__(
        self, config: Config, spaces: Spaces, normalizer: Normalizer, lent: Mapping[str, Any]
    ) -> None:
        self.config, self.spaces, self.components = config, spaces, dict[str, Component]()
        kinds = Counter[str]()
        for name, settings in config.all_terms.items():
            # Adding a term changes no other's first weights, unless they are of one kind.
            path = (2, kinds[settings.kind]) if kinds[settings.kind] else ()
            kinds[settings.kind] += 1
            with seeding.torch_stream(config.seed, "reward", *path):
                self.components[name] = Component(name, config, spaces, normalizer, lent.get(name))
        parts = self.components.values()
        self.readers = {key: part.key for part in parts for key in part.term.info_keys}
        self.in_units = np.array([part.term.in_reward_units for part in parts])
        self._pairs, self._normalizes = (
            np.ix_(self.in_units, self.in_units),
            config.normalizes_reward,
        )
        # The collector's normaliser knows only the environment's reward. Once a user's terms are
        # added to that, it is their sum that must be normalised.
        theirs = [
            p for p in parts if p.term.in_reward_units and p.settings.kind in ("info", "custom")
        ]
        pooled = [part.name for part in parts if part.term.in_reward_units]
        self.weighted = Weighted(self.components, pooled if theirs and self._normalizes else [])
        self.trainable = bool(self.weighted.learned or self.weighted.trained)
        self.regressed = np.array(
            [p.settings.learn == "regression" and not p.settings.held for p in parts]
        )
        self.predictors = np.array(
            [
                p.name in config.terms and p.settings.kind != "extrinsic" and not p.trained
                for p in parts
            ]
        )
        self.spreads = (
            bool(self.weighted.learned) and config.meta.spread and not config.meta.redistribute
        )
        # A compiled update would go on using the buffers as they were when it was traced.
        changing = [p.key for p in parts if p.trained and type(p.term).observe is not Term.observe]
        self.obstacle = f"{changing[0]} has both parameters and observe()" if changing else None
        self.statistics = TermStatistics(len(parts), config.env.num_envs, config.gamma)
        logged = [name for name in self.components if config.terms and name != EXTRINSIC]
        self.shares = Shares(list(self.components), logged)
        self.scale, self.fitted = 1.0, np.zeros(len(parts))
        self._scored: tuple[Any, dict[str, Tensor]] = None, {}
        # η sets these, once it is built. The weights of lifetimes are its own, and those of any
        # other run are copied into it.
        self.learned_values: Callable[[], list[float]] = list
        self.slopes: Callable[[], np.ndarray] = lambda: np.zeros(0)
        self.on_move: Callable[[np.ndarray], None] = lambda _: None
        self.places = [list(self.components).index(name) for name in self.weighted.learned]
        self.start = self.weights
        self.weighting = Weighting(
            [part.settings for part in parts],
            self.start,
            config.env.num_envs,
            config.gamma if config.meta.gamma is None else config.meta.gamma,
        )
        self.refresh()

    @property
    def weights(self) -> np.ndarray:
        """[K], as they are now, in the user's units."""
        for name, weight in zip(self.weighted.learned, self.learned_values(), strict=False):
            self.components[name].weight = weight
        return np.array([part.weight for part in self.components.values()])

    def factors(self, weights: np.ndarray) -> np.ndarray:
        """[K]: what each term is multiplied by to reach the learner, beside its weight."""
        scale = self.scale
        if self.weighted.pooled:
            own = weights * self.in_units
            variance = own @ self.statistics.returns.matrix @ own
            scale = variance**-0.5 if variance > 0 else 1.0
        return np.where(self.in_units, scale, 1.0)

    def refresh(self) -> None:
        """The numbers that `inputs` passes on, which stay the same from one rollout to the next."""
        weights, parts, device = self.weights, self.components.values(), self.config.device
        self._now = weights, self.factors(weights)
        sizes = self.statistics.sizes * self._now[1]
        whole = math.hypot(*self.start * sizes) or 1.0
        # The change in each weight that would matter as much as the whole reward did at the start.
        self.units = np.divide(whole, sizes, np.zeros_like(sizes), where=sizes > 0)
        for part, unit in zip(parts, self.units.tolist(), strict=True):
            if part.gate and not part.settings.held:
                part.unit = unit
        units = (
            tensor([part.unit for part in parts], device) if any(p.gate for p in parts) else None
        )
        covariance = self.statistics.returns.matrix
        pooled = tensor(covariance[self._pairs], device) if self.weighted.pooled else None
        self.numbers = tensor(weights, device), units, pooled

    def annotated(self, rollout: Rollout) -> Rollout:
        """With all that scoring these steps will need, even from a replay."""
        extra = {
            f"memory/{name}": np.broadcast_to(memory, (len(rollout.obs), *memory.shape))
            for name, part in self.components.items()
            if (memory := None if part.memory is None else part.memory.cpu().numpy()) is not None
        }
        if self.spreads:
            shape = len(self.components), *rollout.reward.shape
            extra[_SPREAD] = np.zeros(shape, np.float32).transpose(1, 2, 0)
        return rollout._replace(info={**rollout.info, **extra}) if extra else rollout

    def observe(self, rollout: Rollout) -> Rollout:
        rollout, self.scale = self.annotated(rollout), rollout.scale
        for part in self.components.values():
            part.observe(rollout)
        if not self.config.terms:
            return rollout
        scored = {name: part.score(rollout)[0] for name, part in self.components.items()}
        # [T, N, K], with each term in one piece of memory: NumPy is slow along a short last axis.
        values = torch.stack(list(scored.values())).cpu().numpy().astype(float).transpose(1, 2, 0)
        if not np.isfinite(values).all():
            name = next(name for name, value in scored.items() if not value.isfinite().all())
            raise RunError(f"{self.components[name].key} gave a value that is NaN or infinite.")
        spread = self.statistics.update(values, rollout)
        if self.spreads:
            rollout.info[_SPREAD][...] = spread
        if self.weighted.learned:
            self.fitted = self.statistics.fit(self.predictors)
        if self.regressed.any() and self.statistics.informative and not self.config.meta.frozen:
            self._regress()
        self.refresh()
        if any(p.settings.moves for p in self.components.values()) and not self.config.meta.frozen:
            self._reweigh(values, rollout)
        self._scored = rollout, scored
        self._record(rollout, values)
        return rollout

    def _regress(self) -> None:
        """A fit says nothing of a term that never varies, so that keeps its weight."""
        statistics, weighting = self.statistics, self.weighting
        if statistics.windows.count > self.regressed.sum():
            fitted = statistics.fit(self.regressed) * np.where(self.in_units, 1.0, self.scale)
            fitted = fitted.clip(weighting.lowest, weighting.highest)
            self._set(fitted, self.regressed & statistics.varying)

    def _reweigh(self, values: np.ndarray, rollout: Rollout) -> None:
        weighting, meta, statistics = self.weighting, self.config.meta, self.statistics
        if weighting.observe(values, rollout.reward, rollout.done) and self.places:
            slopes = np.zeros(len(self.components))
            slopes[self.places] = self.slopes()
            trust = trust_in_returns(meta.anchor, statistics.unexplained(self.fitted))
            weighting.learn(slopes, meta.weight_lr, trust, self._now[1], self.predictors)
        weighting.limit(flat(values), statistics.sizes, self.units)
        self._set(weighting.weights, weighting.learned | weighting.limits.given.any(0))
        self.on_move(weighting.weights[self.places])
        self.refresh()

    def _set(self, weights: np.ndarray, chosen: np.ndarray) -> None:
        for part, own, weight in zip(self.components.values(), chosen, weights, strict=True):
            part.weight = float(weight) if own else part.weight

    def _record(self, rollout: Rollout, values: np.ndarray) -> None:
        by_state = {}
        for k, part in enumerate(self.components.values()):
            if part.gate:
                with torch.no_grad():
                    part.sync()
                    gate = part.gate(part.normalized(rollout.obs))
                by_state[k] = part.unit * gate.cpu().numpy().ravel()
        self.shares.add(flat(values), *self._now, by_state)

    def advance(self, rollout: Rollout) -> None:
        for part in self.components.values():
            if part.memory is not None:
                part.memory = part.score(rollout)[1]
        self._scored = None, {}

    def inputs(self, rollout: Rollout) -> Inputs:
        known = self._scored[1] if self._scored[0] is rollout else {}
        steps, values, obs = {}, {}, {}
        for name, part in self.components.items():
            if part.trained:
                steps[name] = part.present(rollout)
            else:
                values[name] = known[name] if name in known else part.score(rollout)[0]
            if part.term.in_reward_units and not self.weighted.pooled and not part.trained:
                values[name] = self._normalized(part, values[name], rollout)
            if part.gate:
                obs[name] = part.normalized(rollout.obs)
        return Inputs(steps, values, obs, *self.numbers)

    def _normalized(self, part: Component, value: Tensor, rollout: Rollout) -> Tensor:
        if (scale := part.scale if part.settings.held else rollout.scale) != 1:
            value = value * scale
        clipped = part.settings.kind == "extrinsic" and rollout.limit < np.inf
        return value.clamp(-rollout.limit, rollout.limit) if clipped else value

    def __call__(self, rollout: Rollout) -> Tensor:
        """The reward [T, N], while no part of it is in η."""
        if len(self.components) == 1:  # a baseline, whose speed should not pay for the terms
            reward = rollout.normalized(rollout.reward.astype(np.float64))
            return tensor(self.components[EXTRINSIC].weight * reward, self.config.device)
        with torch.no_grad():
            return self.weighted.forward(self.inputs(rollout))[0]

    def objective(self, rollout: Rollout, inputs: Inputs) -> Tensor:
        """The reward [T, N] that the outer loss is about, on the scale that a critic can learn.

        With `meta.spread`, the part of each payment that the terms predict is moved back to the
        steps that earned it. Each episode's return stays as it was, whatever the prediction.
        """
        if self.spreads:
            moved = (flat(rollout.info[_SPREAD]) @ self.fitted).reshape(rollout.reward.shape)
            spread = self.fitted @ self.statistics.returns.matrix @ self.fitted
            scale = (rollout.scale**-2 + spread) ** -0.5 if self._normalizes else 1.0
            return tensor((rollout.reward + moved) * scale, self.config.device)
        value, part = inputs.values[EXTRINSIC], self.components[EXTRINSIC]
        return self._normalized(part, value, rollout) if self.weighted.pooled else value

    def metrics(self) -> dict[str, float]:
        """Of each of `terms`, since the last call."""
        metrics, evidence = self.shares.take(self.weights), self.weighting.evidence
        for name, k in self.shares.places.items() if metrics and evidence.episodes else ():
            metrics[f"terms/{name}/correlation"] = float(evidence.correlation[k])
            metrics[f"terms/{name}/correlation_error"] = float(evidence.error[k])
        slopes = self.slopes().tolist() if metrics and evidence.episodes else []
        for name, slope in zip(self.weighted.learned, slopes, strict=False):
            metrics[f"terms/{name}/slope"] = slope
        return metrics

    def learned_weights(self) -> dict[str, float]:
        weights = zip(self.components.values(), self.weights.tolist(), strict=True)
        learning = not self.config.meta.frozen
        return {part.name: weight for part, weight in weights if part.settings.moves and learning}

    @property
    def waiting(self) -> bool:
        """Whether weights would have been learned by now, had the objective given evidence."""
        seen, parts = self.statistics, self.components.values()
        at_once = any(p.settings.learn in ("state", "regression") for p in parts)
        found = self.weighting.supported or (at_once and seen.informative)
        learning = (self.places or self.regressed.any()) and not self.config.meta.frozen
        return bool(learning and seen.returns.count and not found)

    def cut(self, envs: list[int]) -> None:
        self.statistics.cut(envs)
        self.weighting.evidence.cut(envs)
        for part in self.components.values():
            part.cut(envs)

    def state_dict(self) -> dict[str, Any]:
        own = {
            "statistics": self.statistics.state_dict(),
            "shares": self.shares.state_dict(),
            "weighting": self.weighting.state_dict(),
            "start": self.start,
            "scale": self.scale,
        }
        weights = dict(zip(self.components, self.weights.tolist(), strict=True))
        terms = {n: p.state_dict() | {"weight": weights[n]} for n, p in self.components.items()}
        return {"terms": terms} | (own if self.config.terms else {})

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for name, kept in saved["terms"].items():
            self.components[name].load_state_dict(kept)
        if self.config.terms:
            self.statistics.load_state_dict(saved["statistics"])
            self.shares.load_state_dict(saved["shares"])
            self.start, self.scale = saved["start"], saved["scale"]
            if saved["weighting"]:
                self.weighting.load_state_dict(saved["weighting"])
            else:
                self.weighting.restart(np.array([part.weight for part in self.components.values()]))
