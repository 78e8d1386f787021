"""Terms that a run takes from another."""

from typing import Any

from lirpg.config import Config
from lirpg.config.loading import validate
from lirpg.config.references import no_imports_from, resolve
from lirpg.config.rewards import INTRINSIC
from lirpg.errors import UsageError
from lirpg.runs.folder import RunFolder
from lirpg.runs.opening import open_run


def lent_terms(config: Config, saved: dict[str, Any] | None) -> dict[str, Any]:
    """By name. A run's checkpoint keeps a copy of each, so its lender may be gone."""
    lenders = {name: term.load_from for name, term in config.all_terms.items() if term.load_from}
    if saved:
        return {name: saved["learner"]["reward"]["terms"][name] for name in lenders}
    return {
        name: _borrow(name, run, config.all_terms[name].weight) for name, run in lenders.items()
    }


def _borrow(name: str, run: str, weight: float) -> dict[str, Any]:
    """With the weight that the lender ended with, unless `weight` is not the one it began with."""
    key = name if name == INTRINSIC else f"terms.{name}"
    try:
        folder = RunFolder.existing(run)
        theirs, saved = open_run(folder)
        term = saved["learner"]["reward"]["terms"].get(name)
    except UsageError as error:
        raise UsageError(f"{key}.load_from: {error}") from None
    if term is None:
        wanted = "intrinsic reward" if name == INTRINSIC else f"term named {name}"
        raise UsageError(f"{key}.load_from: {folder.path} has no {wanted} to lend.")
    # Imported now, behind the barrier, so that building the term later finds them loaded.
    settings = validate(term["config"]).all_terms[name]
    with no_imports_from(folder.path):
        for field in ("network", "source"):
            if reference := getattr(settings, field):
                resolve(reference, f"{key}.{field}")
    return term if weight == theirs.all_terms[name].weight else term | {"weight": weight}
