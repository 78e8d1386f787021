"""Faster forms of a few operations, for the compiler on a CPU. Eagerly they would be slower."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Interpreter, Node

from lirpg.compilation.torch_private import writes_in_place

aten = torch.ops.aten

# tanh x ≈ x P(x²) / Q(x²) on [−8, 8], fitted for the least largest relative error. In float32 that
# is 5e-7 on the whole line. The highest power comes first.
_P = 1.14751484e-05, 0.00295581094, 0.129303578, 1.0
_Q = 2.47324369e-07, 0.000239315382, 0.0238357986, 0.46263612, 1.0
_LAYER = 256  # fewer numbers than this are not worth a rewrite
_SMALL = 20_000  # multiplications
_NARROW = 128  # units


def _polynomial(coefficients: tuple[float, ...], x: Tensor) -> Tensor:
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def tanh(x: Tensor) -> Tensor:
    """The compiler's own takes three times as long, and is a fifth of a small network's update."""
    if x.dtype != torch.float32 or x.numel() < _LAYER:
        return x.tanh()
    x = x.clamp(-8, 8)
    square = x * x
    return x * _polynomial(_P, square) / _polynomial(_Q, square)


@torch.library.custom_op("lirpg::small_product", mutates_args=())
def small_product(left: Tensor, right: Tensor) -> Tensor:
    """In a compiled library, this is the function in small_product.cpp."""
    return left @ right


small_product.register_fake(lambda left, right: left.new_empty(*left.shape[:2], right.shape[2]))
SOURCES = {torch.ops.lirpg.small_product.default: Path(__file__).with_name("small_product.cpp")}


def _in_registers(left: Tensor, right: Tensor) -> Tensor | None:
    """BLAS first copies both matrices into blocks, which a batch of small layers does not repay."""
    (rows, inner), columns = left.shape[-2:], right.shape[-1]
    small = left.ndim == 3 and sorted((rows, inner, columns))[1] <= _NARROW
    if not small or left.dtype != torch.float32 or columns % 32:
        return None
    if right.stride(-1) != 1:  # a weight, which is small enough to turn round
        if rows < 8 or inner > _NARROW:
            return None
        right = right.contiguous()
    return small_product(left, right)


def product(left: Tensor, right: Tensor) -> Tensor:
    """Of two matrices, or of two for each agent."""
    (rows, inner), columns = left.shape[-2:], right.shape[-1]
    # A call to BLAS costs more than a small layer on a few rows, and acting is made of those.
    # But one call serves a whole population.
    if (left.ndim == 2 or rows == 1) and right.stride(-2) == 1 and rows * inner * columns <= _SMALL:
        return (left[..., None, :] * right.mT[..., None, :, :]).sum(-1)
    if (found := _in_registers(left, right)) is not None:
        return found
    if left.stride(-2) == 1 and (found := _in_registers(right.mT, left.mT)) is not None:
        return found.mT
    # BLAS is several times faster at the transpose of a tall, narrow result.
    large, by_row = rows * inner >= 8 * _LAYER, left.stride(-1) == 1
    if large and by_row and columns < min(8, rows):  # a last layer
        return (right.mT.contiguous() @ left.mT).mT
    if large and not by_row and columns < min(32, rows // 4):  # a first layer's gradient
        return (right.mT @ left.mT).mT
    return left @ right


def layer(bias: Tensor, rows: Tensor, weight: Tensor, **scales: Any) -> Tensor:
    """Apart from the product, the bias is added in the same loop as the activation."""
    return torch.addmm(bias, rows, weight, **scales) if scales else product(rows, weight) + bias


_FORMS: dict[Any, Callable[..., Tensor]] = {
    aten.tanh.default: tanh,
    aten.mm.default: product,
    aten.bmm.default: product,
    aten.addmm.default: layer,
    # A transposed product may have no view of the shape that is asked for.
    aten.view.default: torch.reshape,
    aten._unsafe_view.default: torch.reshape,
}


def suit(graph: GraphModule) -> bool:
    """These forms move values in memory and turn views into copies, which a graph must not see."""

    def sees_memory(node: Node) -> bool:
        name = str(node.target)
        if name.startswith("aten.as_strided"):  # a scalar, or one for each agent, has one layout
            value = node.all_input_nodes[0].meta.get("val")
            return value is None or value.ndim > 1
        return name.startswith(("aten.view_as_complex", "aten.view.dtype"))

    return not any(writes_in_place(node) or sees_memory(node) for node in graph.graph.nodes)


class _Substituting(Interpreter):
    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        return _FORMS.get(target, target)(*args, **kwargs)


class Faster(nn.Module):
    """`graph`, in these forms."""

    def __init__(self, graph: GraphModule) -> None:
        super().__init__()
        self.traced = graph  # torch.export keeps the name "graph" for itself

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        return [result.contiguous() for result in _Substituting(self.traced).run(*tensors)]
