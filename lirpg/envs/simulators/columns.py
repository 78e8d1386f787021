"""The numbers that a run reads from the `info` of a batch, as one tensor [N] for each key."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg.envs.dotted import lookup, lookup_in_batch
from lirpg.envs.info import SUCCESS_KEYS, Seen, number, scalar
from lirpg.errors import RunError


def as_tensor(value: Any) -> Tensor:
    """It stays on its device, and may share its memory. Raises ValueError for what is no number."""
    if isinstance(value, Tensor):
        return value.detach()
    array = np.asarray(value)
    if array.dtype.kind == "O":  # gymnasium's batch of NumPy's booleans, or of tensors
        numbers = [0.0 if item is None else scalar(item) for item in array.flat]
        array = np.array(numbers).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        raise ValueError("it does not hold numbers")
    return torch.from_numpy(np.require(array, requirements=["C", "W"]))


class Columns:
    """`asked` has each key, with what asks for it. A key that a step lacks is left out."""

    def __init__(self, asked: Mapping[str, str], name: str, count: int, device: Any) -> None:
        self.asked, self.name, self.count, self.device = asked, name, count, device
        self.seen = Seen(asked)

    def each(self, value: Any, what: str, dtype: torch.dtype = torch.float64) -> Tensor:
        """A copy, since a simulator reuses its buffers."""
        try:
            if (found := as_tensor(value)).shape in ((self.count,), (self.count, 1)):
                return found.reshape(-1).to(self.device, dtype, copy=True)
            problem = f"has the shape {tuple(found.shape)}"
        except ValueError:
            problem = f"is {' '.join(repr(value).split()):.60}"
        raise RunError(
            f"{what} of {self.name} {problem}, and must have one number for each copy: "
            f"({self.count},)."
        )

    def of_batch(self, info: Any) -> dict[str, Tensor]:
        if not isinstance(info, Mapping):
            raise RunError(f"step() of {self.name} gave a {type(info).__name__} as its info.")
        found = {}
        for key in dict.fromkeys((*self.asked, *SUCCESS_KEYS)):
            if (value := lookup_in_batch(info, key)) is None:
                self._note_neighbours(info, key)
            elif (column := self._read(value, key)) is not None:
                head, dot, last = key.rpartition(".")
                # gymnasium says under _KEY which copies gave a key.
                if (given := lookup(info, f"{head}{dot}_{last}")) is not None:
                    column = column.where(self.each(given, f"info['_{last}']", torch.bool), 0)
                found[key] = column
        self.seen.update(found)
        return found

    def _read(self, value: Any, key: str) -> Tensor | None:
        reader = self.asked.get(key)
        if reader == "env.log" and (mean := scalar(value)) is not None:  # as rsl_rl's logs are
            value = np.full(self.count, mean)
        try:
            return self.each(value, f"{reader}: info[{key!r}]")
        except RunError:
            if reader:
                raise
            return None  # a `success` that nobody asked for, and is no flag

    def _note_neighbours(self, info: Mapping[str, Any], key: str) -> None:
        """For the message that it is missing."""
        if key in self.asked and key not in self.seen:
            head, dot, _ = key.rpartition(".")
            inner = lookup(info, head) if head else None
            near = map(str, inner) if isinstance(inner, Mapping) else ()
            self.seen.update(name for name in map(str, info) if not name.startswith("_"))
            self.seen.update(f"{head}{dot}{name}" for name in near if not name.startswith("_"))

    def of_list(self, infos: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        """From one dict for each copy."""
        for info in infos if self.asked.keys() - self.seen else ():
            self.seen.note(info)
        lists = {
            key: [number(info, key, reader) for info in infos] for key, reader in self.asked.items()
        }
        for key in SUCCESS_KEYS:
            if key not in lists and any(key in info for info in infos):
                lists[key] = [scalar(info.get(key, 0)) or 0.0 for info in infos]
                self.seen.add(key)
        return {key: self.each(x, "the infos") for key, x in lists.items() if key in self.seen}
