"""Tensors nested in tuples and dicts. torch's own pytree is private, and five times as slow."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor


def leaves(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    for item in tree.values() if type(tree) is dict else tree:
        if isinstance(item, Tensor):
            found.append(item)
        elif item is not None:
            found += leaves(item)
    return found


def rebuild(like: Any, tensors: Iterator[Any]) -> Any:
    if isinstance(like, Tensor):
        return next(tensors)
    if like is None:
        return None
    if type(like) is dict:
        return {key: rebuild(item, tensors) for key, item in like.items()}
    items = [rebuild(item, tensors) for item in like]
    return like._make(items) if hasattr(like, "_make") else tuple(items)


def mapped(function: Callable[[Tensor], Any], tree: Any) -> Any:
    return rebuild(tree, map(function, leaves([tree])))


def signature(inputs: list[Tensor]) -> list[Any]:
    return [(tensor.shape, tensor.dtype) for tensor in inputs]
