"""torch's RNN, LSTM and GRU without cuDNN.

cuDNN's forms have no backward pass in evaluation mode, and no second derivative in any mode.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn
from torch.backends import cudnn

_before: list[bool] = []


def _leave_cudnn(*_: Any) -> None:
    _before.append(cudnn.enabled)
    cudnn.enabled = False


def _return_to_cudnn(*_: Any) -> None:
    cudnn.enabled = _before.pop()


def avoid_cudnn(module: nn.Module) -> list[Any]:
    """Only its recurrent layers do, so convolutions stay fast. Returns the hooks' handles."""
    handles = []
    for layer in module.modules():
        if isinstance(layer, nn.RNNBase):
            handles.append(layer.register_forward_pre_hook(_leave_cudnn, prepend=True))
            handles.append(layer.register_forward_hook(_return_to_cudnn, always_call=True))
    return handles


@contextmanager
def avoiding_cudnn(module: nn.Module) -> Iterator[None]:
    """For a module that is not ours to change."""
    handles = avoid_cudnn(module)
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()
