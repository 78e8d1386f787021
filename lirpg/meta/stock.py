"""A `torch.optim` optimiser as one of ours. The rules are `higher`'s differentiable ones."""

import inspect
import math
import warnings
from typing import Any

import torch
from torch import Tensor, nn, optim

from lirpg.meta.functional import State, flatten, trainable
from lirpg.meta.optimizers import Optimizer, higher

Group = dict[str, Any]

# The tensors that each optimiser keeps for each weight. They start at 0, or at a group's key.
_MOMENTS: dict[type, dict[str, str | None]] = {
    optim.SGD: {"momentum_buffer": None},
    optim.Adam: dict.fromkeys(["exp_avg", "exp_avg_sq", "max_exp_avg_sq"]),  # and AdamW
    optim.RMSprop: dict.fromkeys(["square_avg", "momentum_buffer", "grad_avg"]),
    optim.Adagrad: {"sum": "initial_accumulator_value"},
    optim.Adadelta: dict.fromkeys(["square_avg", "acc_delta"]),
    optim.Adamax: dict.fromkeys(["exp_avg", "exp_inf"]),
    optim.ASGD: {},
    optim.Rprop: {"prev": None, "step_size": "lr"},
}


def from_torch(optimizer: optim.Optimizer, *, max_grad_norm: float | None = None) -> Optimizer:
    """`optimizer`'s step, made differentiable, with its parameter groups and its present state.

    Call `init` with the module whose parameters it holds. `optimizer` itself never changes, and
    its rates are read at every step, so a scheduler on it works.
    """
    return _Stock(optimizer, max_grad_norm)


def _family(optimizer: Any) -> type:
    """A subclass counts as its parent only while it keeps its parent's step."""
    for known in _MOMENTS:
        if isinstance(optimizer, known) and (
            inspect.unwrap(type(optimizer).step) is inspect.unwrap(known.step)  # type: ignore[attr-defined]
        ):
            return known
    names = ", ".join(sorted(["AdamW", *(known.__name__ for known in _MOMENTS)]))
    raise ValueError(
        f"there is no differentiable form of {type(optimizer).__name__}. "
        f"Use one of torch.optim's {names}"
    )


class _Stock(Optimizer):
    """Every rule acts weight by weight, so each group is stepped as one tensor.

    The moments are the number of steps, and then those of each group in turn.
    """

    def __init__(self, stock: optim.Optimizer, max_grad_norm: float | None) -> None:
        self.stock, self.family = stock, _family(stock)
        super().__init__(stock.param_groups[0]["lr"], max_grad_norm=max_grad_norm)

    def init(self, module: nn.Module) -> State:
        params, weights = flatten(module), list(trainable(module).values())
        self.sizes, place = [p.numel() for p in weights], {id(p): i for i, p in enumerate(weights)}
        held = [[p for p in g["params"] if p.requires_grad] for g in self.stock.param_groups]
        if not any(held) or any(id(p) not in place for group in held for p in group):
            raise ValueError(
                f"the optimiser must hold parameters of the {type(module).__name__} alone. "
                "Put every module that it trains in one nn.ModuleList, and pass that"
            )
        self.places = [[place[id(p)] for p in group] for group in held]

        def moment(p: Tensor, name: str, start: float) -> Tensor:
            found = self.stock.state.get(p, {}).get(name)
            return (torch.full_like(p, start) if found is None else found).flatten().to(params)

        warm = [state for state in self.stock.state.values() if state]
        moments = [params.new_tensor(float(warm[0].get("step", 1)) if warm else 0.0)]
        for group, own in zip(self.stock.param_groups, held, strict=True):
            for name, key in _MOMENTS[self.family].items() if own else ():
                moments.append(
                    torch.cat([moment(p, name, group[key] if key else 0.0) for p in own])
                )
        # One group at a time, so `higher` is given an optimiser of the same kind with one tensor.
        slot = [torch.zeros(1, requires_grad=True)]
        with warnings.catch_warnings(action="ignore"):  # it doubts its RMSprop, which we test
            self.rule = higher.get_diff_optim(self.family(slot, lr=1.0), slot)
        return State(params.clone().requires_grad_(), tuple(moments))

    def apply(self, grad: Tensor, state: State, lr: float | Tensor | None = None) -> State:
        """`lr` takes the place of the first group's rate, and the others keep their ratio to it."""
        factor = 1.0 if lr is None else lr / self.stock.param_groups[0]["lr"]
        return super().apply(grad, state, factor)

    def _next(self, grad: Tensor, state: State, lr: float | Tensor) -> State:
        pieces, grads = list(state.params.split(self.sizes, -1)), grad.split(self.sizes, -1)
        count, names = state.moments[0], _MOMENTS[self.family]
        before, after = iter(state.moments[1:]), [count + 1]
        for group, places in zip(self.stock.param_groups, self.places, strict=True):
            if not places:
                continue
            params, own = (torch.cat([x[i] for i in places], -1) for x in (pieces, grads))
            kept = {name: next(before) for name in names} | {"step": count + 0}
            group = group | {"params": [params], "lr": lr * group["lr"]}
            _MEND.get(self.family, lambda *_: None)(group, kept)
            self.rule.param_groups, self.rule.state = [group], [{0: kept}]
            self.rule._update([[-own if group.get("maximize") else own]])
            self.rule.param_groups = self.rule.state = None  # or they would keep the graph alive
            after += [kept[name] for name in names]
            stepped = group["params"][0].split([self.sizes[i] for i in places], -1)
            for i, piece in zip(places, stepped, strict=True):
                pieces[i] = piece
        return State(torch.cat(pieces, -1), tuple(after))


# Where `higher`'s rule is not torch's, or keeps a Python number that would freeze into a trace.
def _sgd(group: Group, kept: Group) -> None:
    group["dampening"] = group["dampening"] * (kept["step"] > 0).to(kept["step"])


def _adam(group: Group, kept: Group) -> None:
    """`higher` adds ε before the bias correction. So it gets no correction, and a scaled ε."""
    first, second = (1 - beta ** (kept["step"] + 1) for beta in group["betas"])
    if group.get("decoupled_weight_decay"):
        group["params"] = [group["params"][0] * (1 - group["lr"] * group["weight_decay"])]
        group["weight_decay"] = 0
    group["lr"], group["eps"] = group["lr"] * second.sqrt() / first, group["eps"] * second.sqrt()
    kept["step"] = math.inf


def _rmsprop(group: Group, kept: Group) -> None:
    """With `centered`, a weight that never had a gradient would take the root's slope at 0."""
    kept["square_avg"], kept["step"] = kept["square_avg"] + 1e-30, 0


def _asgd(group: Group, kept: Group) -> None:
    """Its average of the weights is never read back, so only the rate is needed."""
    rate = group["lr"] / (1 + group["lambd"] * group["lr"] * kept["step"]) ** group["alpha"]
    kept |= {"eta": rate, "mu": 1, "step": 0}
    group["lr"] = 0.0


_MEND = {optim.SGD: _sgd, optim.Adam: _adam, optim.RMSprop: _rmsprop, optim.ASGD: _asgd}
