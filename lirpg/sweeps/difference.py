"""Whether the run that bears a point's name is still that point."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lirpg.errors import UsageError, notify
from lirpg.runs import identity
from lirpg.runs.folder import RunFolder
from lirpg.sweeps.trial import Difference, Trial


def compared(trial: Trial) -> Trial:
    """The trial, marked if its folder or its export holds something else."""
    summary = replace(trial, exported=None).summary()
    if difference := _in_folder(trial, summary):
        return replace(trial, difference=difference)
    reason = _in_inputs(trial, summary) or _in_inputs(trial, trial.exported or {})
    codes = [leg["code"] for leg in summary.get("legs", ()) if leg.get("code")]
    if any(identity.edited_modules(codes[0], code) for code in codes):
        notify(f"{trial.label} began under other code than it was resumed with")
    if reason and trial.status() == "failed":  # the edit may well be the repair
        notify(f"trying {trial.label} again, though {reason}")
        reason = None
    return replace(trial, difference=Difference(reason) if reason else None)


def _in_folder(trial: Trial, summary: Mapping[str, Any]) -> Difference | None:
    folder, wanted = RunFolder(trial.path), trial.config.total_steps
    try:
        if not folder.config.exists():  # which a run writes first
            taken = Difference("its folder holds files, and is not a run")
            return taken if folder.holds_run() else None
        config = folder.read_config()
        if (steps := summary.get("total_steps", config.total_steps)) == wanted:
            steps = config.total_steps
        if steps != wanted:
            moved = f"its total_steps was changed to {steps:,}, and the sweep's is {wanted:,}"
            return Difference(moved, {"total_steps": (steps, wanted)})
        if changed := identity.changes(config, identity.as_recorded(trial.config)):
            return Difference(f"its config.yaml was edited: {identity.in_words(changed)}", changed)
    except (UsageError, OSError) as error:
        return Difference(str(error).rstrip("."))
    return Difference(damage) if (damage := identity.damage(folder)) else None


def _in_inputs(trial: Trial, summary: Mapping[str, Any]) -> str | None:
    """A run that recorded nothing of its inputs is taken at its word."""
    # The last leg counts, or a run that failed and was repaired would differ for ever.
    then = (summary.get("legs") or [{}])[-1].get("code") or summary.get("code")
    if then and (edited := identity.edited_modules(then, identity.code_hashes(trial.config))):
        return f"the module {' and '.join(edited)} has changed since it ran"
    if (then := summary.get("lender")) and identity.lender_id(trial.config) not in (then, None):
        return f"intrinsic.load_from, {trial.config.intrinsic.load_from}, has changed since it ran"
    return None
