"""Tensors or arrays, nested in tuples and dicts. torch's pytree is private, and far slower."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

_LEAF = Tensor, np.ndarray


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    for item in tree.values() if type(tree) is dict else tree:
        if isinstance(item, _LEAF):
            found.append(item)
        elif item is not None:
            found += leaves(item)
    return found


def rebuild(like: Any, tensors: Iterator[Any]) -> Any:
    if isinstance(like, _LEAF):
        return next(tensors)
    if like is None:
        return None
    if type(like) is dict:
        return {key: rebuild(item, tensors) for key, item in like.items()}
    items = [rebuild(item, tensors) for item in like]
    return like._make(items) if hasattr(like, "_make") else tuple(items)


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    return rebuild(tree, map(function, leaves([tree])))


def joined(trees: Sequence[Any], join: Callable[..., Any] = torch.cat) -> Any:
    """One tree, in which each leaf joins those of `trees`."""
    if len(trees) == 1 and join is torch.cat:
        return trees[0]
    columns = zip(*(leaves([tree]) for tree in trees), strict=True)
    return rebuild(trees[0], map(join, columns))


def signature(inputs: list[Tensor]) -> list[Any]:
    return [(tensor.shape, tensor.dtype) for tensor in inputs]


def tensor(array: Any, device: str) -> Tensor:
    """Floats take torch's default type, which is how `lirpg check` runs in float64."""
    array = np.asarray(array)
    if array.dtype.kind == "f":
        wide = torch.get_default_dtype() is torch.float64
        array = array.astype(np.float64 if wide else np.float32, copy=False)
    return torch.from_numpy(array) if device == "cpu" else torch.from_numpy(array).to(device)
