"""Keys that reach with dots into the dicts and arrays of an `info`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_LISTED = 16  # entries of an array that a message names


def _parts(value: Any) -> Mapping[str, Any]:
    """What a dict or a named tuple holds, by name."""
    value = value._asdict() if hasattr(value, "_asdict") else value
    return {str(name): part for name, part in value.items()} if isinstance(value, Mapping) else {}


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list | tuple) or getattr(value, "shape", None) else 0


def has_parts(value: Any) -> bool:
    return bool(_parts(value) or _length(value))


def _part(value: Any, name: str) -> Any:
    if type(value) is dict and (name in value or not name.isdecimal()):
        return value.get(name)
    if name.isdecimal() and int(name) < _length(value):
        return value[int(name)]
    return _parts(value).get(name)


def _splits(key: str) -> Iterator[tuple[str, str]]:
    """The longest head comes first, since a name may have a dot of its own."""
    end = len(key)
    while (end := key.rfind(".", 0, end)) >= 0:
        yield key[:end], key[end + 1 :]


def lookup(value: Any, key: str) -> Any:
    """What `key` leads to, or None."""
    if (found := _part(value, key)) is None and value is not None:
        for head, rest in _splits(key):
            if (found := lookup(_part(value, head), rest)) is not None:
                break
    return found


def lookup_in_batch(info: Any, key: str) -> Any:
    """As `lookup`, but the first axis of an array is the copies'."""
    head, _, index = key.rpartition(".")
    if head and index.isdecimal() and hasattr(table := lookup_in_batch(info, head), "ndim"):
        return table[:, int(index)] if table.ndim > 1 and int(index) < table.shape[1] else None
    return lookup(info, key)


def names(info: Mapping[str, Any], wanted: Iterable[str]) -> Iterator[str]:
    """The keys of `info`, each of `wanted` that it has, and the neighbours of the others."""
    yield from map(str, info)
    for key in wanted:
        if lookup(info, key) is not None:
            yield key
            continue
        for head, _ in _splits(key):
            inner = lookup(info, head)
            yield from (f"{head}.{n}" for n in _parts(inner) or range(min(_length(inner), _LISTED)))


def replaced(value: Any, key: str, number: float) -> Any:
    """A copy with `number` at `key`. A key that leads nowhere is added whole."""
    name, new = key, number
    for head, rest in _splits(key) if _part(value, key) is None else ():
        if lookup(inner := _part(value, head), rest) is not None:
            name, new = head, replaced(inner, rest, number)
            break
    if isinstance(value, Mapping):
        return {**value, next((own for own in value if str(own) == name), name): new}
    if name in _parts(value):
        return value._replace(**{name: new})
    if _part(value, name) is None:
        return {name: new}
    copy = list(value) if isinstance(value, list | tuple) else value * 1.0
    copy[int(name)] = new
    return copy
