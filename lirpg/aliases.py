"""The paths that modules had in earlier releases. Each still imports the module itself."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "lirpg.analysis": "lirpg.reports",
    "lirpg.analysis.check": "lirpg.checks.check",
    "lirpg.analysis.comparison": "lirpg.reports.comparison",
    "lirpg.analysis.discovery": "lirpg.reports.discovery",
    "lirpg.analysis.drawing": "lirpg.reports.drawing",
    "lirpg.analysis.finite_differences": "lirpg.checks.finite_differences",
    "lirpg.analysis.gradient_flow": "lirpg.checks.gradient_flow",
    "lirpg.analysis.stats": "lirpg.reports.stats",
    "lirpg.analysis.sweep_export": "lirpg.reports.sweep_export",
    "lirpg.analysis.tables": "lirpg.reports.tables",
    "lirpg.learners.building": "lirpg.trainers.building",
}


class _Importer:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Python returns whatever is in sys.modules afterwards, so both paths give one object.
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def install() -> None:
    sys.meta_path.insert(0, _Importer())
