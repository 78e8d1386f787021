"""Changes to a traced graph that make it faster, and keep its values up to rounding."""

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from lirpg.compilation import torch_private

aten = torch.ops.aten


def simplified(module: GraphModule) -> GraphModule:
    """Compute each value once, so that a function is free to call a network twice."""
    graph = module.graph
    # The gradient of a clamp joins two comparisons in place, and nothing else reads them.
    for node in graph.find_nodes(op="call_function", target=aten.logical_and_.default):
        if node.args[0].target in (aten.ge.Scalar, aten.ge.Tensor) and len(node.args[0].users) == 1:
            node.target = aten.logical_and.default
    if any(map(torch_private.writes_in_place, graph.nodes)):
        return module  # two equal expressions are one value only while nothing changes in place
    for node in list(graph.nodes):
        if node.target in (aten.detach.default, aten.alias.default):
            node.replace_all_uses_with(node.args[0])
    graph.eliminate_dead_code()
    graph = torch_private.without_repeats(graph)
    _narrow_products(graph)
    _store_scalars(graph)
    return GraphModule(module, graph)


def _narrow_products(graph: torch.fx.Graph) -> None:
    """(A B)[:, part] is A B[:, part]. For ∂Q/∂a, only the action's columns of a layer matter."""
    for product in graph.find_nodes(op="call_function", target=aten.mm.default):
        part, *others = product.users
        if others or part.target is not aten.slice.Tensor or part.args[1:2] not in ((1,), (-1,)):
            continue
        with graph.inserting_before(part):
            columns = graph.call_function(aten.slice.Tensor, (product.args[1], *part.args[1:]))
            narrow = graph.call_function(aten.mm.default, (product.args[0], columns))
        part.replace_all_uses_with(narrow)
        graph.erase_node(part)
        graph.erase_node(product)


def _store_scalars(graph: torch.fx.Graph) -> None:
    """Inductor would work out Adam's correction, and the clipping factor, again for each weight.

    It stores what `as_strided` sees. But there it loses a view's offset, so this takes only a
    scaled root, which no simplification can turn into a view.
    """

    def size(node: Node) -> int:
        value = node.meta.get("val")
        return value.numel() if isinstance(value, Tensor) else 0

    for node in list(graph.nodes):
        scales = node.target in (aten.mul.Tensor, aten.div.Tensor)
        if not scales or size(node) != 1 or node.meta["val"].ndim:
            continue
        if getattr(node.args[0], "target", None) not in (aten.sqrt.default, aten.rsqrt.default):
            continue
        if loops := [user for user in node.users if size(user) >= 1000]:
            with graph.inserting_after(node):
                stored = graph.call_function(aten.as_strided.default, (node, [], []))
            for user in loops:
                user.replace_input_with(node, stored)
