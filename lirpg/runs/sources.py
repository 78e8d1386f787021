"""The files of the user's code, found by reading and never by running it."""

import ast
import importlib.util
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

_ENTRY_POINT = re.compile(r"([^\W\d][\w.]*):[^\W\d][\w.]*")
_INSTALLED = {"site-packages", "dist-packages"}


def file_of(module: str) -> Path | None:
    """None for lirpg's own modules, which a run records by their version."""
    top, *rest = module.split(".")
    if top == "lirpg":
        return None
    origin = getattr(sys.modules.get(module), "__file__", None)
    if origin is None and module not in sys.modules:
        spec = importlib.util.find_spec(top)
        for part in rest:
            spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
        origin = spec and spec.origin
    return Path(origin) if origin else None


def users_files(modules: Iterable[str]) -> dict[str, Path]:
    """These modules and all that they import in turn, apart from Python's and installed ones."""
    files, seen, waiting = {}, set(), list(modules)
    while waiting:
        if (module := waiting.pop()) in seen or module.split(".")[0] in sys.stdlib_module_names:
            continue
        seen.add(module)
        parent = module.rpartition(".")[0]
        waiting += [parent] if parent else []  # whose __init__.py runs first
        with suppress(OSError, ImportError, ValueError, SyntaxError, LookupError):
            file = file_of(module)
            if file and file.is_file() and not _INSTALLED & set(file.parts):
                files[module] = file
                package = module if file.name == "__init__.py" else parent
                waiting += _imports(file.read_bytes(), package, module == "__main__")
    return files


@cache  # a sweep asks once for each of its runs
def _imports(source: bytes, package: str, is_script: bool) -> tuple[str, ...]:
    with warnings.catch_warnings(action="ignore"):  # importing it has given them already
        return tuple(_named(ast.parse(source), package, is_script))


def _named(node: ast.AST, package: str, is_script: bool) -> Iterator[str]:
    """What may be a module's name: `from a import b` does not say whether b is one."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Import(names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module, names, level):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in names)
        case ast.Call(function, [ast.Constant(str(name)), *_]):
            if ast.unparse(function).endswith(("import_module", "__import__")):
                with suppress(ImportError):
                    yield importlib.util.resolve_name(name, package)
        case ast.Constant(str(text)) if entry := _ENTRY_POINT.fullmatch(text):
            yield entry[1]  # as gymnasium.register takes it
        case ast.If(test, _, otherwise):
            unmet = ("TYPE_CHECKING", *["__name__ == '__main__'"] * (not is_script))
            if ast.unparse(test).removeprefix("typing.") in unmet:
                children = list(otherwise)
    for child in children:
        yield from _named(child, package, is_script)
