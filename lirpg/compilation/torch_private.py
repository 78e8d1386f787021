"""Every call that torch does not promise to keep. If one fails, the run goes on eagerly."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

# The patterns are for large models, and one of them would undo `kernels.layer`.
OPTIONS: dict[str, Any] = {"cpp.use_decompose_tanh": True, "pattern_matcher": False}


def trace(function: Callable[..., Any], inputs: list[Tensor]) -> GraphModule:
    """On fake tensors, code that reads a value fails. On real ones it would freeze it in."""
    from torch.fx.experimental.proxy_tensor import make_fx

    with _quiet():
        return make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True)(*inputs)


def reads_a_value(node: Node) -> bool:
    return node.target is torch.ops.aten._local_scalar_dense.default


def writes_in_place(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return bool(schema and schema.is_mutable)


def without_repeats(graph: Graph) -> Graph:
    from torch._functorch.compile_utils import fx_graph_cse

    return fx_graph_cse(graph)


def build(
    graph: torch.nn.Module, inputs: list[Tensor], package: Path, sources: dict[Any, Path]
) -> None:
    """`sources` has the C++ of each operation of ours, which is compiled into the library."""
    from torch._inductor import aoti_compile_and_package

    shims = {operation: [path.read_text("utf-8")] for operation, path in sources.items()}
    options = OPTIONS | {"aot_inductor.custom_ops_to_c_shims": shims}
    with _quiet(), torch.no_grad():
        exported = torch.export.export(graph, tuple(inputs), strict=False)
        aoti_compile_and_package(exported, package_path=str(package), inductor_configs=options)


def load(package: Path) -> Callable[[list[Tensor]], list[Tensor]]:
    return torch._C._aoti.AOTIModelPackageLoader(str(package), "model", True, 1, -1).boxed_run


@contextmanager
def _quiet() -> Iterator[None]:
    """torch logs a traceback for each failure, and we give the reason in one line."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
