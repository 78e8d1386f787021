"""Running statistics of observations and returns."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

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


class RunningMoments:
    """The mean and variance of all rows so far, merged by the formula of Chan et al. (1979)."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.count, self.mean, self.var = 0, np.zeros(shape), np.ones(shape)

    def update(self, rows: np.ndarray) -> None:
        # Transposed, since NumPy is several times slower along the rows of a narrow table.
        table = rows.reshape(len(rows), -1).T.astype(np.float64, order="C")
        table -= (first := table[:, :1].copy())  # so that a constant has a variance of exactly 0
        offset = np.add.reduce(table, 1) / len(rows)
        var = np.maximum(np.vecdot(table, table) / len(rows) - offset * offset, 0)
        # `[()]` turns an array with no axes into a number, whose arithmetic is far quicker.
        mean, var = (x.reshape(self.mean.shape)[()] for x in (first[:, 0] + offset, var))
        self.count += len(rows)
        share, shift = len(rows) / self.count, mean - self.mean
        self.var = (1 - share) * self.var + share * (var + (1 - share) * shift**2)
        self.mean = self.mean + share * shift

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "mean": np.array(self.mean), "var": np.array(self.var)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.count, self.mean, self.var = saved["count"], saved["mean"].copy(), saved["var"].copy()


class Normalizer:
    """(obs − mean) / deviation, clipped at 10. Only `update` changes the statistics."""

    def __init__(self, shape: tuple[int, ...], enabled: bool) -> None:
        self.enabled = enabled
        self.moments = RunningMoments(shape if enabled else ())
        self._refresh()

    def enable(self, obs: np.ndarray) -> None:
        """From here on, starting with the statistics of `obs` [T, N, ...]."""
        self.enabled, self.moments = True, RunningMoments(obs.shape[2:])
        self._refresh()
        self.update(obs)

    def _refresh(self) -> None:
        self._mean = self.moments.mean.astype(np.float32)
        self._scale = ((self.moments.var + 1e-8) ** -0.5).astype(np.float32)

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        if not self.enabled:
            return obs
        scaled = (obs - self._mean) * self._scale
        return np.minimum(np.maximum(scaled, -CLIP, out=scaled), CLIP, out=scaled)

    @property
    def numbers(self) -> tuple[np.ndarray, ...]:
        """The mean and one over the deviation, or nothing if it is off."""
        return (self._mean, self._scale) if self.enabled else ()

    def update(self, obs: np.ndarray) -> None:
        if self.enabled:
            self.moments.update(obs.reshape(-1, *self._mean.shape))
            self._refresh()

    def state_dict(self) -> dict[str, Any]:
        return {"enabled": self.enabled, **self.moments.state_dict()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.enabled = saved["enabled"]
        self.moments.load_state_dict(saved)
        self._refresh()
