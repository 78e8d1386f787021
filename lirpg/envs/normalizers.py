"""Running statistics of observations and returns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from lirpg.rows import Rows

CLIP = 10.0
# Root mean squares. Those of MuJoCo's usual tasks lie between 0.08 and 9, under random actions.
_LARGE, _SMALL, _TINY = 15.0, 0.1, 0.005
_OFF_CENTRE = 1.25  # deviations


def is_ill_scaled(obs: np.ndarray, space: Box) -> bool:
    """Whether the features of `obs` [T, N, ...] would saturate an actor, or be lost on it."""
    mean, spread = obs.mean((0, 1), float), obs.std((0, 1), float)
    sizes, bounds = np.hypot(mean, spread), abs(np.stack([space.low, space.high]))
    if (sizes > _LARGE).any() or ((bounds > 10 * _LARGE) & (bounds < 1e30)).any():
        return True
    varied = spread > 0
    # With no feature around 0, the first steps move every action the same way.
    one_sided = (abs(mean) > _OFF_CENTRE * spread)[varied].all()
    return bool(varied.any() and (one_sided or sizes.max() < _SMALL or sizes[varied].min() < _TINY))


class RunningMoments(Rows):
    """The mean and variance of all rows so far, merged by the formula of Chan et al. (1979)."""

    STATE: ClassVar[tuple[str, ...]] = "count", "mean", "var"

    def __init__(self, members: int, shape: tuple[int, ...] = ()) -> None:
        self.count = np.zeros(members, np.int64)
        self.mean, self.var = np.zeros((members, *shape)), np.ones((members, *shape))

    def update(self, rows: np.ndarray, chosen: Any = slice(None)) -> None:
        """With `rows` [members, rows, ...] for the `chosen` members."""
        members, size = rows.shape[:2]
        # Transposed, since NumPy is several times slower along the rows of a narrow table.
        table = rows.reshape(members, size, -1).swapaxes(1, 2).astype(np.float64, order="C")
        table -= (first := table[..., :1].copy())  # so that a constant has a variance of exactly 0
        offset = np.add.reduce(table, 2) / size
        new = np.maximum(np.vecdot(table, table) / size - offset * offset, 0)
        mean, var = (x.reshape(len(x), -1) for x in (self.mean, self.var))
        self.count[chosen] += size
        share, shift = size / self.count[chosen, None], first[..., 0] + offset - mean[chosen]
        var[chosen] = (1 - share) * var[chosen] + share * (new + (1 - share) * shift**2)
        mean[chosen] += share * shift


class Normalizer(RunningMoments):
    """(obs − mean) / deviation, clipped at 10, for the members that it is enabled for."""

    STATE = "enabled", *RunningMoments.STATE

    def __init__(self, members: int, shape: tuple[int, ...], enabled: bool) -> None:
        super().__init__(members, shape)
        self.enabled = np.full(members, enabled)
        self._refresh()

    def _refresh(self) -> None:
        self.any, self.all = bool(self.enabled.any()), bool(self.enabled.all())
        self._mean = self.mean.astype(np.float32)
        self._scale = ((self.var + 1e-8) ** -0.5).astype(np.float32)

    def __call__(self, obs: np.ndarray, members: slice = slice(None)) -> np.ndarray:
        """For `obs` [members, ...]. If there is one member, it needs no axis of its own."""
        if not self.any:
            return obs
        each: Any = members, *[None] * (obs.ndim - self.mean.ndim)
        scaled = (obs - self._mean[each]) * self._scale[each]
        np.minimum(np.maximum(scaled, -CLIP, out=scaled), CLIP, out=scaled)
        return scaled if self.all else np.where(_along(self.enabled[members], obs), scaled, obs)

    @property
    def numbers(self) -> tuple[np.ndarray, ...]:
        """The mean and one over the deviation, or nothing if it is off."""
        return (self._mean, self._scale) if self.any else ()

    def observe(self, rows: np.ndarray) -> None:
        """Only this and `enable` change the statistics."""
        if self.any:
            chosen = slice(None) if self.all else self.enabled
            self.update(rows[chosen], chosen)
            self._refresh()

    def enable(self, member: int, rows: np.ndarray) -> None:
        self.enabled[member] = True
        self.update(rows[None], [member])
        self._refresh()

    def inherit(self, parents: np.ndarray) -> None:
        for name in self.STATE:
            setattr(self, name, getattr(self, name)[parents])
        self._refresh()

    def state_dict(self, member: int) -> dict[str, Any]:
        """The unused statistics of an image would be most of a small file."""
        saved = super().state_dict(member)
        return saved if saved["enabled"] else saved | {"mean": 0.0, "var": 1.0}

    def load_state_dict(self, member: int, saved: dict[str, Any]) -> None:
        super().load_state_dict(member, saved)
        self._refresh()


@dataclass
class OwnNormalizer:
    """One member's part of a normaliser."""

    whole: Normalizer
    member: int = 0

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return self.whole(obs, slice(self.member, self.member + 1))


def _along(flags: np.ndarray, like: np.ndarray) -> np.ndarray:
    return flags.reshape(-1, *[1] * (like.ndim - 1))
