"""For each parameter: does a gradient arrive, how large is it, and does the step move it?"""

import copy
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lirpg.engine.building import is_users
from lirpg.meta.functional import trainable


@dataclass(frozen=True)
class Flow:
    name: str
    grad_norm: float | None  # None when the parameter is not in the loss's graph
    change: float | None  # None when no step was taken

    @property
    def problem(self) -> str | None:
        if self.grad_norm is None:
            return "no gradient"
        if not self.grad_norm < float("inf"):
            return "gradient is not finite"
        if self.grad_norm == 0:
            return "zero gradient"
        return "did not move" if self.change == 0 else None


@dataclass
class GradientReport:
    parameters: list[Flow]
    cuts: list[str] = field(default_factory=list)  # where the user's code drops a graph
    frozen: list[str] = field(default_factory=list)

    @property
    def problems(self) -> dict[str, str]:
        return {flow.name: flow.problem for flow in self.parameters if flow.problem}

    @property
    def ok(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        def number(value: float | None) -> str:
            return "-" if value is None else f"{value:.1e}"

        rows = [("parameter", "gradient", "moved by", "")]
        rows += [
            (flow.name, number(flow.grad_norm), number(flow.change), flow.problem or "ok")
            for flow in self.parameters
        ]
        rows += [(name, "-", "-", "frozen") for name in self.frozen]
        stops = [] if self.ok else [f"The gradient stops at {cut}" for cut in self.cuts]
        return "\n".join([table(rows), *stops])


def table(rows: list[Any]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class CutFinder(TorchFunctionMode):
    """Notes each line of the user's code that turns a tensor with a graph into data without one."""

    _LEAVING = ("numpy", "item", "tolist", "__float__")

    def __init__(self) -> None:
        super().__init__()
        self.cuts: dict[str, None] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name == "__get__":
            name = func.__self__.__name__
        cut = isinstance(result, Tensor) and result.is_floating_point() and not result.requires_grad
        shape_only = name.endswith("_like") or name.startswith("new_") or name == "grad"
        tracked = any(isinstance(x, Tensor) and x.requires_grad for x in args)
        if tracked and not shape_only and (cut or name in self._LEAVING):
            self._note(name if torch.is_grad_enabled() else "no_grad")
        return result

    def _note(self, how: str) -> None:
        for frame in reversed(traceback.extract_stack()[:-2]):
            if is_users(frame.filename):
                self.cuts[f"{frame.filename}:{frame.lineno} ({how}): {frame.line}"] = None
            if not frame.filename.startswith(torch.__path__[0]):
                return  # the caller is either the user's code or ours, which cuts on purpose


def _as_module(parts: Any) -> nn.Module:
    if isinstance(parts, nn.Module):
        return parts
    named = parts if isinstance(parts, Mapping) else {"parameter": parts}
    if not isinstance(parts, Mapping | Tensor):
        named = {str(place): part for place, part in enumerate(parts)}
    holder = nn.Module()
    for name, part in named.items():
        if not isinstance(part, nn.Module | nn.Parameter):
            raise TypeError(f"{name} is a {type(part).__name__}. Pass nn.Modules or nn.Parameters.")
        add: Any = holder.add_module if isinstance(part, nn.Module) else holder.register_parameter
        add(name.replace(".", "/"), part)
    return holder


def check_gradients(
    modules: Any,
    loss: Callable[[], Tensor],
    optimizer: torch.optim.Optimizer | Iterable[torch.optim.Optimizer] | None = None,
) -> GradientReport:
    """Call `loss()`, and follow its gradient to each parameter of `modules`.

    `modules` is a module or a parameter, or a dict or a list of them.
    With `optimizer` it also tries one step. Weights, gradients and optimisers are then put back
    as they were. Print the report, or read its `ok` and `problems`.
    """
    module = _as_module(modules)
    optimizers = [optimizer] if isinstance(optimizer, torch.optim.Optimizer) else optimizer or []
    states = [(o, copy.deepcopy(o.state_dict())) for o in optimizers]
    named = trainable(module)
    buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    stepped = [p for o, _ in states for group in o.param_groups for p in group["params"]]
    before = {p: (p.detach().clone(), p.grad) for p in [*named.values(), *stepped]}
    try:
        with CutFinder() as finder:
            value = loss()
        for parameter in before:
            parameter.grad = None
        if value.requires_grad and (wanted := [p for p in before if p.requires_grad]):
            value.backward(inputs=wanted)
        for each, _ in states:
            each.step()
        flows = [
            Flow(
                name,
                None if p.grad is None else float(p.grad.norm()),
                float((p.detach() - before[p][0]).norm()) if states else None,
            )
            for name, p in named.items()
        ]
    finally:
        for parameter, (weights, grad) in before.items():
            parameter.data.copy_(weights)
            parameter.grad = grad
        for buffer, values in buffers:
            buffer.data.copy_(values)
        for each, state in states:
            each.load_state_dict(state)
    frozen = [name for name, _ in module.named_parameters() if name not in named]
    return GradientReport(flows, list(finder.cuts), frozen)
