"""The terms of one step, from a list of `info` dicts or from one dict of batches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from lirpg.envs.dotted import lookup_in_batch
from lirpg.envs.info import Seen, number
from lirpg.errors import UsageError, notify, suggest

Infos = Sequence[Mapping[str, Any]] | Mapping[str, Any]


class Reader:
    """`readers` has each key, with what asks for it. A key counts as 0 on a step that lacks it."""

    def __init__(self, readers: Mapping[str, str], envs: int, rare: Iterable[str]) -> None:
        self.readers, self.envs, self.seen = readers, envs, Seen(readers)
        self.missing, self.told = [key for key in readers if key not in rare], False

    def each(self, value: Any, what: str, convert: Callable[[Any], Any]) -> Any:
        """[N]: one number for each environment."""
        try:
            found = convert(value)
        except (TypeError, ValueError, RuntimeError):
            raise UsageError(
                f"{what} must hold numbers, and is a {type(value).__name__}."
            ) from None
        if (shape := tuple(found.shape)) not in ((self.envs,), (self.envs, 1)):
            raise UsageError(
                f"{what} has the shape {shape}, and must have one number for each environment: "
                f"({self.envs},)."
            )
        return found.reshape(-1)

    def read(self, infos: Infos, convert: Callable[[Any], Any]) -> dict[str, Any]:
        if isinstance(infos, Mapping):
            return {key: self._of_batch(infos, key, convert) for key in self.readers}
        for info in infos if self.missing else ():
            self.seen.note(info)
        return {
            key: self.each([number(info, key, reader) for info in infos], "infos", convert)
            for key, reader in self.readers.items()
        }

    def _of_batch(self, info: Mapping[str, Any], key: str, convert: Callable[[Any], Any]) -> Any:
        if (value := lookup_in_batch(info, key)) is not None:
            self.seen.add(key)
        elif key in self.missing:
            self.seen.update(map(str, info))
        what = f"info[{key!r}], which {self.readers[key]} reads,"
        found = self.each([0.0] * self.envs if value is None else value, what, convert)
        if "_final_info" in info:  # where gymnasium resets in the same step, `info` is the reset's
            last = self._of_batch(info["final_info"], key, convert)
            ended = convert(info["_final_info"])
            return ended * last + (1 - ended) * found
        return found

    def check(self, ended: bool) -> None:
        """A key may come only as an episode ends, so we wait for one, unless it is misspelled."""
        self.missing = [key for key in self.missing if key not in self.seen]
        for key in self.missing:
            hint = suggest(key, self.seen - set(self.readers), cutoff=0.8)
            problem = (
                f"{self.readers[key]} reads info[{key!r}], which the environment has not given."
                f"{hint} Its keys were: {', '.join(sorted(self.seen)) or 'none'}. "
                f"If this one is only rare, pass rare=[{key!r}]."
            )
            if hint or ended:
                raise UsageError(problem)
            if not self.told:
                notify(f"{problem} Training stops if an episode ends without it.")
        self.told = True
