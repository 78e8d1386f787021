"""Differentiable optimisers with no state of their own: each maps a `State` to the next.

They follow TensorFlow 1, which the paper used. Every part of the state is a tensor, because a
Python step count would freeze into a compiled graph.
"""

import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from lirpg.meta.functional import State, flatten

with warnings.catch_warnings():
    warnings.simplefilter("ignore", SyntaxWarning)  # an `is 1` in its source
    import higher

Moments = tuple[Tensor, ...]

# What makes a tensor a constant to the meta-gradient. Finite differences must hold the same
# tensors still, so they set a function that returns the unperturbed value.
as_constant: ContextVar[Callable[[Tensor], Tensor]] = ContextVar("hold", default=Tensor.detach)


class Optimizer:
    """θ may have a leading axis of agents. Each is then clipped and stepped as if it were alone."""

    def __init__(self, lr: float, *, max_grad_norm: float | None = None) -> None:
        self.lr, self.max_grad_norm = lr, max_grad_norm
        self.on_gradient: Callable[[Tensor], None] | None = None  # for a check to watch

    def init(self, module: nn.Module) -> State:
        """The state before the first step, from `module`'s present weights."""
        params = flatten(module)
        return State(params.clone().requires_grad_(), self._initial(params))

    def step(self, loss: Tensor, state: State, lr: float | Tensor | None = None) -> State:
        """One step on `loss`. The result is differentiable in whatever `loss` depends on."""
        if not (loss.requires_grad and state.params.requires_grad):
            raise ValueError(_DISCONNECTED)
        stepper = _Stepper(self, state, lr)
        (params,) = stepper.step(loss, [state.params])
        return State(params, stepper.state[0][0])

    def apply(self, grad: Tensor, state: State, lr: float | Tensor | None = None) -> State:
        """One step along a gradient that is already known."""
        if self.on_gradient:
            self.on_gradient(grad)
        if self.max_grad_norm is not None:
            most = min(self.max_grad_norm, 2.0**63)  # whose square a float32 still holds
            # Clamping the square keeps the root away from 0, where its slope is infinite.
            square = grad.square().sum(-1).clamp(min=most**2)
            grad = grad * _each(most * square.rsqrt())
        return self._next(grad, state, self.lr if lr is None else lr)

    def _next(self, grad: Tensor, state: State, lr: float | Tensor) -> State:
        direction, moments = self._direction(grad, state.moments)
        return State(state.params - _each(lr) * direction, moments)

    def _initial(self, params: Tensor) -> Moments:
        return ()

    def _direction(self, grad: Tensor, moments: Moments) -> tuple[Tensor, Moments]:
        raise NotImplementedError


def _each(number: Any) -> Any:
    """One number for each agent, shaped to scale that agent's θ."""
    return number[..., None] if getattr(number, "ndim", 0) else number


class SGD(Optimizer):
    """θ′ = θ − α g."""

    def _direction(self, grad: Tensor, moments: Moments) -> tuple[Tensor, Moments]:
        return grad, moments


class Adam(Optimizer):
    """θ′ = θ − α · √(1 − β₂ᵗ) / (1 − β₁ᵗ) · m / (√v + ε).

    With `detach_second_moment`, as in the paper's code, the meta-gradient treats v as a constant.
    """

    def __init__(
        self,
        lr: float,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-5,
        max_grad_norm: float | None = None,
        detach_second_moment: bool = True,
    ) -> None:
        super().__init__(lr, max_grad_norm=max_grad_norm)
        self.betas, self.eps, self.detach_second_moment = betas, eps, detach_second_moment

    def _initial(self, params: Tensor) -> Moments:
        return (
            params.new_zeros(params.shape[:-1]),
            torch.zeros_like(params),
            torch.zeros_like(params),
        )

    def _direction(self, grad: Tensor, moments: Moments) -> tuple[Tensor, Moments]:
        (beta1, beta2), (count, mean, square) = self.betas, moments
        count = count + 1
        mean = beta1 * mean + (1 - beta1) * grad
        square = beta2 * square + (1 - beta2) * grad.square()
        if self.detach_second_moment:
            square = as_constant.get()(square)
        correction = (1 - beta2**count).sqrt() / (1 - beta1**count)
        # A weight that never had a gradient has v = 0, where the root's slope is infinite.
        root = (square + torch.finfo(square.dtype).tiny).sqrt()
        return _each(correction) * mean / (root + self.eps), (count, mean, square)


class RMSprop(Optimizer):
    """θ′ = θ − α g / √(v + ε), where v starts at 1 and is differentiated."""

    def __init__(
        self,
        lr: float,
        *,
        decay: float = 0.99,
        eps: float = 1e-5,
        max_grad_norm: float | None = None,
    ) -> None:
        super().__init__(lr, max_grad_norm=max_grad_norm)
        self.decay, self.eps = decay, eps

    def _initial(self, params: Tensor) -> Moments:
        return (torch.ones_like(params),)

    def _direction(self, grad: Tensor, moments: Moments) -> tuple[Tensor, Moments]:
        square = self.decay * moments[0] + (1 - self.decay) * grad.square()
        return grad * (square + self.eps).rsqrt(), (square,)


class Partitioned(Optimizer):
    """Consecutive stretches of θ, each with its own optimiser. `lr` holds a rate for each."""

    def __init__(self, parts: Sequence[tuple[int, Optimizer]]) -> None:
        super().__init__(1.0)
        self.sizes, self.optimizers = [size for size, _ in parts], [each for _, each in parts]

    def _initial(self, params: Tensor) -> Moments:
        pieces = zip(self.optimizers, params.split(self.sizes, -1), strict=True)
        moments = [optimizer._initial(piece) for optimizer, piece in pieces]
        self.counts = list(map(len, moments))
        return sum(moments, ())

    def _next(self, grad: Tensor, state: State, lr: Any) -> State:
        pieces = grad.split(self.sizes, -1), state.params.split(self.sizes, -1)
        moments, states = iter(state.moments), []
        for i, (optimizer, own, params) in enumerate(zip(self.optimizers, *pieces, strict=True)):
            before = State(params, tuple(next(moments) for _ in range(self.counts[i])))
            states.append(optimizer.apply(own, before, lr[..., i]))
        params = torch.cat([s.params for s in states], -1) if len(states) > 1 else states[0].params
        return State(params, sum((s.moments for s in states), ()))


_DISCONNECTED = (
    "the loss does not depend on state.params. Compute it with "
    "meta.call(module, state.params, ...), on a state from init, step or commit"
)


class _Stepper(higher.optim.DifferentiableOptimizer):
    """`higher`'s side of one step: it takes the gradient inside the graph, and we give the rule."""

    def __init__(self, optimizer: Optimizer, state: State, lr: float | Tensor | None) -> None:
        # `higher` asks for a torch optimiser only to copy its groups, and a rule here has none.
        slot = object()
        super().__init__(SimpleNamespace(param_groups=[{"params": [slot]}], state={}), [slot])
        self.optimizer, self.lr = optimizer, lr
        self.state[0][0] = state.moments

    def _update(self, grouped_grads: list[list[Tensor | None]], **_: Any) -> None:
        params, grad = self.param_groups[0]["params"], grouped_grads[0][0]
        if grad is None:
            raise ValueError(_DISCONNECTED)
        before = State(params[0], self.state[0][0])
        params[0], self.state[0][0] = self.optimizer.apply(grad, before, self.lr)
