"""One member's graph, for a group of members.

A traced update is a flat graph, with its backward passes already written out. So `vmap` can batch
it whole, which it cannot do for code that calls autograd. Each member is then clipped, normalised
and stepped alone, because the graph knows of only one.
"""

import math

import torch
from torch import Tensor
from torch.fx import GraphModule

from lirpg.compilation import rewrites, torch_private

# Beyond these sizes a value no longer stays in a CPU's cache, and its memory goes back to the
# system after every call. Eager code has more overhead to share, so it gains from larger groups.
_COMPILED_BYTES, _EAGER_BYTES = 300_000, 2_500_000


def group_size(graph: GraphModule, count: int, on_cpu: bool, compiled: bool) -> int:
    """Of the fewest equal groups, of `count` members, in which no value is too large."""
    if not on_cpu:
        return count
    made = [
        node.meta.get("val")
        for node in graph.graph.nodes
        if node.op == "call_function" and not getattr(node.target, "is_view", True)
    ]
    largest = max((value.nbytes for value in made if isinstance(value, Tensor)), default=1)
    most = (_COMPILED_BYTES if compiled else _EAGER_BYTES) // max(largest, 1)
    return math.ceil(count / math.ceil(count / max(1, most)))


def batched(single: GraphModule, inputs: list[Tensor]) -> GraphModule:
    """`single` takes and gives a leading axis of 1, and this one that of `inputs`."""

    def group(*tensors: Tensor) -> list[Tensor]:
        results = torch.vmap(single)(*(x[:, None] for x in tensors))
        return [result[:, 0].contiguous() for result in results]

    return rewrites.simplified(torch_private.trace(group, inputs))
