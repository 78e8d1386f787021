"""On a GPU, the kernels that give the same bits every time, which an exact resume needs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.backends import cudnn
from torch.utils import deterministic


@contextmanager
def repeatable() -> Iterator[None]:
    """An operation that has no such kernel still runs, and torch names it in a warning."""
    enabled = torch.are_deterministic_algorithms_enabled()
    warns = torch.is_deterministic_algorithms_warn_only_enabled()
    flags = cudnn.benchmark, deterministic.fill_uninitialized_memory  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True, warn_only=warns or not enabled)
    # A benchmark chooses kernels by their timing. Filling new memory would only cost time.
    cudnn.benchmark = deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(enabled, warn_only=warns)
        cudnn.benchmark, deterministic.fill_uninitialized_memory = flags  # type: ignore[attr-defined]
