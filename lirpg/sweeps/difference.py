"""Whether the run that bears a point's name is still that point."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lirpg.errors import UsageError, notify
from lirpg.runs import identity
from lirpg.runs.folder import RunFolder
from lirpg.sweeps.trial import Trial


def compared(trial: Trial) -> Trial:
    """The trial, marked if its folder or its export holds something else."""
    summary = replace(trial, exported=None).summary()
    if difference := _in_folder(trial, summary):
        return replace(trial, difference=difference)
    difference = _in_inputs(trial, summary) or _in_inputs(trial, trial.exported or {})
    codes = [leg["code"] for leg in summary.get("legs", ()) if leg.get("code")]
    if any(code.get(name, first) != first for code in codes for name, first in codes[0].items()):
        notify(f"{trial.label} began under other code than it was resumed with")
    if difference and trial.status() == "failed":  # the edit may well be the repair
        notify(f"trying {trial.label} again, though {difference}")
        difference = None
    return replace(trial, difference=difference)


def _in_folder(trial: Trial, summary: Mapping[str, Any]) -> str | None:
    folder, wanted = RunFolder(trial.path), trial.config.total_steps
    try:
        if not folder.config.exists():  # which a run writes first
            return "its folder holds files, and is not a run" if folder.holds_run() else None
        config = folder.read_config()
        if (steps := summary.get("total_steps", config.total_steps)) == wanted:
            steps = config.total_steps
        if steps != wanted:
            return f"its total_steps was changed to {steps:,}, and the sweep's is {wanted:,}"
        if edits := identity.edits(config, identity.as_recorded(trial.config)):
            return f"its config.yaml was edited: {edits}"
    except (UsageError, OSError) as error:
        return str(error).rstrip(".")
    return identity.damage(folder)


def _in_inputs(trial: Trial, summary: Mapping[str, Any]) -> str | None:
    """A run that recorded nothing of its inputs is taken at its word."""
    # The last leg counts, or a run that failed and was repaired would differ for ever.
    if then := (summary.get("legs") or [{}])[-1].get("code") or summary.get("code"):
        now = identity.code_hashes(trial.config)
        if edited := [module for module in then if now.get(module, then[module]) != then[module]]:
            return f"the module {' and '.join(edited)} has changed since it ran"
    if (then := summary.get("lender")) and identity.lender_id(trial.config) not in (then, None):
        return f"intrinsic.load_from, {trial.config.intrinsic.load_from}, has changed since it ran"
    return None
