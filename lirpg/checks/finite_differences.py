"""The meta-gradient beside central differences of the loss that it is the gradient of."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lirpg.engine.iteration import TrainState
from lirpg.meta.optimizers import as_constant

# A large step can straddle the kink of a ReLU or a clip, and a small one drowns in rounding.
# A wrong gradient is wrong at all of them.
_STEPS = (1e-4, 1e-5, 1e-6, 1e-3, 1e-7, 1e-2, 3e-2, 1e-1)


class _NoFloat32(TorchFunctionMode):
    """People write `.float()` in their networks, and mean the usual type."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.from_numpy or func is torch.as_tensor or func is torch.tensor:
            result = func(*args, **kwargs)
            return result.double() if result.dtype == torch.float32 else result
        func = Tensor.double if func is Tensor.float else func
        return func(*map(_widened, args), **{k: _widened(v) for k, v in kwargs.items()})


def _widened(value: Any) -> Any:
    return torch.float64 if value is torch.float32 else value


@contextmanager
def float64() -> Iterator[None]:
    """Learners built and run inside compute in double precision."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _NoFloat32():
            yield
    finally:
        torch.set_default_dtype(before)


class _Held:
    """A detached second moment is a constant to the gradient, so the differences hold it too."""

    def __init__(self) -> None:
        self.values: list[Tensor] = []
        self.next = 0

    def __call__(self, value: Tensor) -> Tensor:
        if self.next == len(self.values):
            self.values.append(value.detach())
        self.next += 1
        return self.values[self.next - 1]


@contextmanager
def undone(state: TrainState) -> Iterator[None]:
    """Whatever is learned inside is then forgotten."""
    before = copy.deepcopy(state.state_dict(0))
    try:
        yield
    finally:
        state.load_state_dict(0, before)


def meta_gradient_error(state: TrainState, rollout: Any, directions: int = 3) -> float:
    """The largest relative error of the slope of L_ex, along the gradient and random directions.

    A random direction's error is relative to the slope that such a direction usually has, since
    its own may be close to 0 by chance. A gradient of zero gives infinity.
    """
    meta: Any = state.meta
    eta = state.models["eta"].params(0)
    with undone(state):
        objective, held = meta.objective(rollout), _Held()
    noise = torch.randn(directions, len(eta), generator=torch.Generator().manual_seed(0)).to(eta)
    # A bias that is still near 0 puts a ReLU on its kink, wherever an image is blank.
    eta = eta + 1e-3 * noise[-1]

    def loss(at: Tensor) -> tuple[Tensor, Tensor]:
        held.next = 0
        return objective(at)

    def central(direction: Tensor, step: float) -> float:
        return float(loss(eta + step * direction)[0] - loss(eta - step * direction)[0]) / (2 * step)

    def error(direction: Tensor) -> float:
        slope, best = float(gradient @ direction), float("inf")
        scale = max(abs(slope), float(gradient.norm()) / len(eta) ** 0.5)
        for step in _STEPS:
            # Richardson's extrapolation cancels the curvature. DDPG's gradient can be 1e-8 of its
            # loss, and only a large step then rises above the rounding.
            estimate = (4 * central(direction, step / 2) - central(direction, step)) / 3
            best = min(best, abs(estimate - slope) / scale)
            if best < 1e-6:
                break
        return best

    token = as_constant.set(held)
    try:
        _, gradient = loss(eta)
        if not 0 < gradient.norm() < float("inf"):
            return float("inf")
        return max(error(d / d.norm()) for d in [gradient, *noise[:-1]])
    finally:
        as_constant.reset(token)
