"""On a GPU, launching a small kernel takes longer than running it. A CUDA graph launches many."""

import copy
import gc
import warnings

import torch
from torch import Tensor
from torch.fx import GraphModule

_WARM_UPS = 2  # cuBLAS and cuDNN allocate, and choose their kernels, in the first calls


class Replayed:
    """A traced graph, captured once. It reads and writes the same memory at every call."""

    def __init__(self, graph: GraphModule, inputs: list[Tensor]) -> None:
        self.device = inputs[0].device
        if any(x.device != self.device for x in inputs):
            raise ValueError("a capture would freeze an argument that is on another device")
        self.graph = copy.copy(graph)  # the caller's must still run if the capture fails
        for node in graph.graph.find_nodes(op="get_attr"):  # a capture cannot copy from the CPU
            setattr(self.graph, node.target, getattr(graph, node.target).to(self.device))
        self.inputs, self.captured = [x.clone() for x in inputs], torch.cuda.CUDAGraph()
        gc.collect()  # destroying an earlier run's graph in the middle of a capture would end it
        with torch.cuda.device(self.device), torch.no_grad():
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # which is left even if the capture fails
                self._warm_up()
                with torch.cuda.graph(self.captured, stream=stream):
                    self.results: list[Tensor] = self.graph(*self.inputs)

    def _warm_up(self) -> None:
        """An operation that waits for the GPU fails here by name, and not inside the capture."""
        for _ in range(_WARM_UPS):
            self.graph(*self.inputs)
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            torch.cuda.set_sync_debug_mode("error")
        try:
            self.graph(*self.inputs)
        finally:
            torch.cuda.set_sync_debug_mode(before)

    @torch.no_grad()
    def __call__(self, tensors: list[Tensor]) -> list[Tensor]:
        with torch.cuda.device(self.device):
            for own, tensor in zip(self.inputs, tensors, strict=True):
                own.copy_(tensor)
            self.captured.replay()
            return [result.clone() for result in self.results]
