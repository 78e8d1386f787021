"""Keys in their dotted form, and `--key=value` arguments."""

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from lirpg.config.fields import SWITCHES, Reference, Section, Text, choices
from lirpg.config.rewards import TermSettings
from lirpg.config.schema import Config
from lirpg.config.yaml_io import MAX_DEPTH, TooDeep, parse_yaml
from lirpg.errors import UsageError, suggest

KWARGS = "env.kwargs"
_TERM = "terms.NAME"


def _annotations(section: type[Section], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from _annotations(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field.annotation


KEYS = dict(_annotations(Config))
SECTIONS = {key.partition(".")[0] for key in KEYS if "." in key}
_KNOWN = KEYS | dict(_annotations(TermSettings, f"{_TERM}."))
_TEXT = (str, Text | None, Reference | None)
_TEXT_KEYS = {"preset"} | {key for key, kind in _KNOWN.items() if kind in _TEXT}
_KWARGS = (KWARGS, f"{_TERM}.kwargs")


def generic(key: str) -> str:
    """A key as the table of keys has it: terms.speed.weight is terms.NAME.weight."""
    return re.sub(r"^terms\.[^.]*", _TERM, key)


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """Nested or dotted keys as dotted ones. Each environment kwarg becomes a key of its own."""
    flat: dict[str, Any] = {}
    for key, value in _leaves(nested, ""):
        if key in flat:
            raise UsageError(f"duplicate key {key}: it is both nested and dotted. Keep one.")
        flat[key] = value
    return flat


def _leaves(nested: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        key = f"{prefix}{name}"
        kind, nests = generic(key), isinstance(value, Mapping)
        if (key in SECTIONS or kind in _KWARGS) and (value is None or nests):
            yield from _leaves(value or {}, f"{key}.")
        elif nests and (key == "terms" or (kind == _TERM and value)):
            yield from _leaves(value, f"{key}.")
        elif kind == _TERM and type(value) in (int, float):
            yield f"{key}.weight", value
        else:
            yield key, value


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *parents, name = key.split(".")
        place = nested
        for parent in parents:
            inner = place.get(parent)
            place[parent] = dict(inner) if isinstance(inner, Mapping) else {}
            place = place[parent]
        place[name] = value
    return nested


def check_depth(nested: Mapping[str, Any]) -> None:
    """Counted as in a file, since a run's config.yaml has to be read again."""
    todo: list[tuple[list[Any], Any]] = [([], nested)]
    while todo:
        path, value = todo.pop()
        if len(path) >= MAX_DEPTH:
            raise _too_deep(".".join(map(str, path)))
        if isinstance(value, Mapping | list | tuple):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            todo += [([*path, name], item) for name, item in items]


def _too_deep(key: str) -> UsageError:
    return UsageError(
        f"{'.'.join(key.split('.')[:3])} is nested more than {MAX_DEPTH} deep, counting each dot "
        "of a key and each list or mapping. Give it a flatter form."
    )


def check_key(key: str) -> None:
    kind = generic(key)
    if kind in _KNOWN or kind == _TERM or kind.startswith(tuple(f"{k}." for k in _KWARGS)):
        return
    if kind != key:
        fields = list(TermSettings.model_fields)
        hint = suggest(key.rpartition(".")[2], fields) or f" A term has: {', '.join(fields)}."
        raise UsageError(f"unknown key {key}.{hint}")
    if key in SECTIONS:
        example = next(known for known in KEYS if known.startswith(f"{key}."))
        raise UsageError(f"{key} is a section, not a value. Set one of its keys, like {example}.")
    same_name = [known for known in KEYS if known.endswith(f".{key}")]
    hint = f" Did you mean {' or '.join(same_name)}?" if same_name else suggest(key, KEYS)
    raise UsageError(f"unknown key {key}.{hint or ' `lirpg config` lists the keys.'}")


def parse_overrides(arguments: Sequence[str]) -> dict[str, Any]:
    """Settings as typed in a shell, or as any macro of `wandb agent` sends them.

    Each is `--key=value`, `--key value`, `key=value`, a switch alone, or a JSON object.
    """
    overrides: dict[str, Any] = {}
    todo = list(arguments)
    while todo:
        argument = todo.pop(0)
        if argument.startswith("{"):
            overrides |= _from_json(argument)
            continue
        key, equals, text = argument.removeprefix("--").lstrip("+").partition("=")
        if not (argument.startswith("--") or is_setting(argument)):
            raise UsageError(f"unexpected argument {argument}. Write settings as --key=value.")
        if not equals:
            if todo and takes(argument, todo[0]):
                text = todo.pop(0)
            elif _switches(key) or generic(key).startswith(tuple(f"{k}." for k in _KWARGS)):
                text = "true"
            else:
                raise UsageError(f"{argument} needs a value, as in {argument}=VALUE.")
        if generic(key) in _TEXT_KEYS:  # a run named 1e5 or 007 keeps its name
            overrides[key] = None if text in ("None", "null") else text
        else:
            overrides[key] = _parse_value(key, text)
    return overrides


def is_setting(word: str) -> bool:
    """Whether a word without hyphens is a setting, and not the name of a file."""
    return bool(re.match(r"\{|\+*[\w.-]+=", word)) and not os.path.isfile(word)


def takes(flag: str, word: str) -> bool:
    """Whether `word` is the value of the `flag` before it. A switch may stand alone."""
    if not flag.startswith("--") or "=" in flag or word.startswith("--"):
        return False
    words = _switches(flag.removeprefix("--"))
    return not words or word.strip().lower() in words


def _switches(key: str) -> set[str]:
    """The words that a key takes if true is one of them."""
    annotation = _KNOWN.get(generic(key))
    allowed = [True] if annotation is bool else choices(annotation)
    words = {*map(str, allowed), *SWITCHES, "0", "1", "t", "f", "y", "n"}
    return {word.lower() for word in words} if True in allowed else set()


def _from_json(text: str) -> dict[str, Any]:
    try:
        return flatten(json.loads(text))
    except RecursionError:
        raise _too_deep("the JSON argument") from None
    except ValueError as error:
        raise UsageError(f"an argument that starts with {{ must be JSON ({error}).") from None


def _parse_value(key: str, text: str) -> Any:
    """A Python literal (wandb sends those), else YAML (`true`, `[a, b]`), else the text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        pass
    try:
        value = parse_yaml(text)
    except TooDeep:
        raise _too_deep(key) from None
    except (yaml.YAMLError, ValueError):
        return text
    is_whole = text.startswith(("[", "{")) or (text.isalnum() and text != "")
    return value if is_whole else text
