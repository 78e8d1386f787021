"""State that has a row for each member. One member's checkpoint is its row of every part."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor


class Rows:
    """`STATE` names the attributes that training changes.

    An array or a tensor has the members first, and a list has an object for each. Tuples and dicts
    hold more of the same. Anything else, such as a count of steps, is one for all the members.
    """

    STATE: ClassVar[tuple[str, ...]] = ()

    def state_dict(self, member: int) -> dict[str, Any]:
        return {name: row(getattr(self, name), member) for name in self.STATE}

    def load_state_dict(self, member: int, saved: dict[str, Any]) -> None:
        for name in self.STATE:
            setattr(self, name, with_row(getattr(self, name), member, saved[name]))


def row(value: Any, member: int) -> Any:
    match value:
        case Rows():
            return value.state_dict(member)
        case Tensor() | np.ndarray():
            return value[member]
        case list():
            own = value[member]
            return own.state_dict() if hasattr(own, "state_dict") else own
        case dict():
            return {key: row(item, member) for key, item in value.items()}
        case tuple():
            return tuple(row(item, member) for item in value)
    return value


def with_row(value: Any, member: int, saved: Any) -> Any:
    """An array is copied and not changed, since other parts of the state may hold it too."""
    match value:
        case Rows():
            value.load_state_dict(member, saved)
        case Tensor():
            value = value.clone()
            value[member] = torch.as_tensor(saved)
        case np.ndarray():
            value = value.copy()
            value[member] = saved
        case list() if hasattr(value[member], "state_dict"):
            value[member].load_state_dict(saved)
        case list():
            value[member] = saved
        case dict():
            value = {key: with_row(item, member, saved[key]) for key, item in value.items()}
        case tuple():
            items = [with_row(item, member, kept) for item, kept in zip(value, saved, strict=True)]
            value = getattr(value, "_make", tuple)(items)
        case _:
            value = saved
    return value
