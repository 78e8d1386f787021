"""On a GPU, launching a small kernel takes longer than running it. A CUDA graph launches many."""

import torch
from torch import Tensor
from torch.fx import GraphModule

_WARM_UPS = 2  # cuBLAS and cuDNN allocate, and choose their kernels, in the first calls


class Replayed:
    """A traced graph, captured once. It reads and writes the same memory at every call."""

    def __init__(self, graph: GraphModule, inputs: list[Tensor]) -> None:
        self.device = device = inputs[0].device
        for node in graph.graph.find_nodes(op="get_attr"):  # a capture cannot copy from the CPU
            setattr(graph, node.target, getattr(graph, node.target).to(device))
        self.graph = graph  # which holds those constants
        self.inputs, self.captured = [x.clone() for x in inputs], torch.cuda.CUDAGraph()
        with torch.cuda.device(device), torch.no_grad():
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UPS):
                    graph(*self.inputs)
            with torch.cuda.graph(self.captured, stream=stream):
                self.results: list[Tensor] = graph(*self.inputs)

    @torch.no_grad()
    def __call__(self, tensors: list[Tensor]) -> list[Tensor]:
        with torch.cuda.device(self.device):
            for own, tensor in zip(self.inputs, tensors, strict=True):
                own.copy_(tensor)
            self.captured.replay()
            return [result.clone() for result in self.results]
