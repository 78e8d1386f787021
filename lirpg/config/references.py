"""Users' own code in a config. It is always stored as the text `module:Name`."""

import importlib
import importlib.machinery
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lirpg.errors import UsageError, describe, suggest

# Objects handed over from Python. Lambdas and local classes can be found in no other way.
_GIVEN: dict[str, Any] = {}


def name_of(value: Any) -> str:
    """The `module:Name` under which `resolve` finds `value` in this process."""
    owner = value if hasattr(value, "__qualname__") else type(value)
    name = base = f"{owner.__module__}:{owner.__qualname__}"
    if owner is not value:  # an instance, such as a partial, cannot be found by its class's name
        name = base = f"{base}<instance>"
    copies = 1
    while _GIVEN.setdefault(name, value) is not value:
        copies += 1
        name = f"{base}<{copies}>"
    return name


def resolve(reference: str, key: str, base: type | None = None) -> Any:
    """The callable that `reference` names, which must subclass `base` if that is given."""
    found = _GIVEN[reference] if reference in _GIVEN else _import(reference, key)
    if base is not None and not (isinstance(found, type) and issubclass(found, base)):
        raise UsageError(f"{key}: {reference} must be a subclass of {base.__name__}.")
    if not callable(found):
        raise UsageError(f"{key}: {reference} must be a function or a class.")
    return found


def import_module(module: str, key: str) -> Any:
    # No environment or network lives there, and a config from elsewhere could name os:system.
    if module.partition(".")[0] in sys.stdlib_module_names:
        raise UsageError(f"{key}: {module} is in the standard library. Name your own code.")
    try:
        return importlib.import_module(module)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"{key}: cannot import {module} ({describe(error)}). "
            "The module must be installed, on PYTHONPATH or in the current folder."
        ) from error


def _import(reference: str, key: str) -> Any:
    module, _, path = reference.partition(":")
    if "<" in path:
        raise UsageError(
            f"{key}: {reference} existed only in the process that started the run. "
            "Define it at the top level of a module, and name it in the run's config.yaml."
        )
    found = import_module(module, key)
    for attribute in path.split("."):
        if module == "__main__" and not hasattr(found, attribute):
            raise UsageError(
                f"{key}: {path} was defined in the script that started the run. Move it to a "
                "module, and name that in the run's config.yaml in place of __main__."
            )
        if not hasattr(found, attribute):
            raise UsageError(f"{key}: {module} has no {path}.{suggest(attribute, dir(found))}")
        found = getattr(found, attribute)
    if str(getattr(found, "__module__", "")).partition(".")[0] in sys.stdlib_module_names:
        raise UsageError(f"{key}: {reference} is in the standard library. Name your own code.")
    return found


class _Barrier:
    """An import finder that finds nothing, and refuses what Python would find in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        origin = Path(spec.origin).resolve() if spec and spec.origin else None
        # A run kept at a project's root has the project's virtual environment inside it.
        if origin and origin.is_relative_to(self.folder) and not origin.is_relative_to(sys.prefix):
            raise UsageError(
                f"{origin} lies inside the run folder, and opening a run never runs code from "
                "there. If you trust the file, move it out of the folder."
            )


@contextmanager
def no_imports_from(folder: Path) -> Iterator[None]:
    barrier = _Barrier(folder)
    sys.meta_path.insert(0, barrier)
    try:
        yield
    finally:
        sys.meta_path.remove(barrier)
