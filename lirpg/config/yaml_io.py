"""Reading and writing YAML, with YAML 1.2's scalars and with limits on what a file may hold."""

import logging
import re
from pathlib import Path
from typing import Any, cast

import yaml
from bs4 import UnicodeDammit

from lirpg.errors import UsageError, reading

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 100_000  # with aliases expanded

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+(_[0-9]+)*",
    "float": r"[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
    "yesno": r"(?i:yes|no|on|off)",
}
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it warns of an empty file


class TooDeep(yaml.MarkedYAMLError):
    def __init__(self, where: Any) -> None:
        problem = f"it is nested more than {MAX_DEPTH} deep"
        super().__init__(problem=problem, problem_mark=where.start_mark)


class YesNo(str):
    """An unquoted yes, no, on or off. YAML's versions disagree on it, so the key decides."""


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own extension point)
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise TooDeep(self.peek_event())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


for _name, _pattern in _SCALARS.items():
    for _class in (_Loader, _Dumper):  # the dumper then quotes text that looks like one of these
        _class.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))  # 010 is ten, not eight
_Loader.add_constructor(_TAG + "yesno", lambda _, node: YesNo(node.value))
# An environment may compare an argument with a tuple, and a list never equals one.
_Loader.add_constructor(
    "!tuple", lambda loader, node: tuple(loader.construct_sequence(cast(Any, node), True))
)
_Dumper.add_representer(
    tuple, lambda dumper, items: dumper.represent_sequence("!tuple", items, True)
)
_Dumper.add_representer(YesNo, yaml.SafeDumper.represent_str)


def _error(problem: str, where: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)


def _check_tree(root: yaml.Node) -> None:
    """Refuse duplicate keys, and aliases that loop or multiply, before anything is built."""
    todo, seen = [(root, 1)], 0
    while todo:
        node, depth = todo.pop()
        seen += 1
        if depth > MAX_DEPTH:
            raise TooDeep(node)
        if seen > MAX_VALUES:
            raise _error(f"it holds more than {MAX_VALUES:,} values", node)
        if isinstance(node, yaml.SequenceNode):
            todo += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise _error("a key must be a plain word", key)
                if key.value in lines:
                    problem = f"duplicate key {key.value}, also on line {lines[key.value]}"
                    raise _error(f"{problem}. Keep one", key)
                lines[key.value] = key.start_mark.line + 1
                todo.append((value, depth + 1))


def parse_yaml(text: str | bytes) -> Any:
    loader = _Loader(text)
    root = loader.get_single_node()
    if root is None:
        return None
    _check_tree(root)
    return loader.construct_document(root)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a file that a person may have typed."""
    with reading(path), path.open("rb") as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Is it the right file?")
    try:
        data = parse_yaml(_with_plain_spaces(decoded(raw)))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Use spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise UsageError(f"{path}{line}: {error.problem}.{hint}") from error
    except (yaml.YAMLError, ValueError) as error:
        problem = str(error).splitlines()[0]
        raise UsageError(f"{path} is not YAML text ({problem}). Save it as UTF-8.") from error
    if not isinstance(data, dict):
        raise UsageError(f"{path} must hold lines of 'key: value', with a space after the colon.")
    return data


def decoded(raw: bytes) -> str:
    """The text of a file that an editor or a spreadsheet may have saved."""
    # It tries a byte-order mark and then these in order. A guess takes some UTF-8 for the second.
    return UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _with_plain_spaces(text: str) -> str:
    """Text pasted from a web page has no-break spaces, in the indent and after the key."""
    return re.sub(
        r"(?m)^[ \xa0]*(?:-[ \xa0]+)?(?:[\w.]+:[ \xa0]*)?",
        lambda start: start[0].replace("\xa0", " "),
        text,
    )


def dump_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
