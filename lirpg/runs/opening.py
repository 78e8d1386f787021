"""A stored run's config and checkpoint, once they are known to belong together."""

from typing import Any

from lirpg.config import Config
from lirpg.config.references import no_imports_from
from lirpg.errors import UsageError, notify
from lirpg.runs import checkpoint, identity
from lirpg.runs.folder import RunFolder


def open_run(folder: RunFolder) -> tuple[Config, dict[str, Any]]:
    """The config and the last checkpoint, for those who only read them."""
    config, summary = folder.read_config(), folder.summary_if_readable()  # an agent needs none
    saved = checkpoint.load(folder)
    verify(folder, config, summary, saved)
    # The summary is written after the checkpoint, and was read before it.
    if summary.get("status") == "finished" and saved["learner"]["steps"] < summary["steps"]:
        raise UsageError(
            f"{folder.checkpoint} is from step {saved['learner']['steps']:,}, and the run finished "
            f"at {summary['steps']:,}. Restore the last one, or let `lirpg resume` train to it."
        )
    return config, saved


def verify(
    folder: RunFolder, config: Config, summary: dict[str, Any], saved: dict[str, Any] | None
) -> None:
    """Refuse settings that did not make the run, and say if the user's code has changed since."""
    with no_imports_from(folder.path):
        code = identity.code_hashes(config)
    records = {folder.checkpoint: saved["origin"] if saved else {}, folder.summary: summary}
    for path, record in records.items():
        if record.get("settings") and (changed := identity.changes(config, record["settings"])):
            raise UsageError(
                f"{path} does not fit config.yaml, in which {identity.in_words(changed)}. Undo the "
                "change. For other settings, start a new run: `lirpg train` takes a config.yaml."
            )
    legs = records[folder.checkpoint].get("legs") or [{}]
    if edited := identity.edited_modules(legs[-1].get("code", {}), code):
        notify(f"the code of {', '.join(edited)} has changed since {folder.path} was trained")
