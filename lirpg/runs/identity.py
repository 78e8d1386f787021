"""What made a run: its settings, the user's code and a borrowed reward. No torch is imported."""

import hashlib
import json
import math
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from lirpg.config import Config, settings
from lirpg.config.loading import validate
from lirpg.config.overrides import generic
from lirpg.errors import UsageError, describe
from lirpg.runs.folder import RunFolder
from lirpg.runs.sources import file_of, users_files

Changes = dict[str, tuple[Any, Any]]  # by key, its value now and the one that was recorded
_REFERENCE = re.compile(r"[^\W\d][\w.]*:(?![\d\\/])\S+")
_PLAIN_TEXT = {
    "kwargs",
    "load_from",
    "init_from",
    "key",
    "reward_from",
    "policy_keys",
    "critic_keys",
}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def references(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """(dotted key, `module:Name`) for all the code that a config's settings name."""
    if isinstance(value, Config):
        value = settings(value.model_dump())
    if _PLAIN_TEXT & set(generic(key).split(".")):
        return
    if isinstance(value, dict):
        for name, item in value.items():
            yield from references(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from references(item, key)
    elif isinstance(value, str) and _REFERENCE.fullmatch(value):
        yield key, value


def is_local(reference: str) -> bool:
    """Whether only the script that made this reference can find what it names."""
    return reference.startswith("__main__:") or "<" in reference


def code_hashes(config: Config) -> dict[str, str]:
    """A hash of each module that `config` names, and of each of the user's that those import.

    They are read as they are now, and nothing is imported. A package that is named counts as a
    whole. lirpg's own modules, and those with no readable file, are left out.
    """
    named = {name.partition(":")[0] for _, name in references(config)}
    sources: dict[str, list[Path]] = {}
    for module in named:
        try:
            if file := file_of(module):
                whole = file.name == "__init__.py"
                sources[module] = sorted(file.parent.rglob("*.py")) if whole else [file]
        except UsageError:  # from `no_imports_from`
            raise
        except (OSError, ImportError, ValueError):
            continue
    covered = {file for files in sources.values() for file in files}
    for module, file in users_files([*named, *_registered(config.env.id)]).items():
        if file not in covered:  # a package's own name stands for all of its files
            sources[f"{module}.__init__" if file.name == "__init__.py" else module] = [file]
    hashes = {}
    for module, files in sorted(sources.items()):
        with suppress(OSError):
            if lines := [line for file in files for line in file.read_bytes().splitlines()]:
                hashes[module] = _digest(b"\n".join(lines))
    return hashes


def _registered(task: str) -> list[str]:
    """The module of an environment that a script has registered, and a config names by id alone."""
    spec = getattr(sys.modules.get("gymnasium"), "registry", {}).get(task)
    entry = getattr(spec, "entry_point", None)
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    return [module] if module else []


def lender_id(config: Config) -> str | None:
    """A hash of the weights that `load_from` would lend now.

    It changes when the lender trains further. None if there is no lender, or it cannot be read.
    """
    sums = []
    for run in sorted({term.load_from for term in config.all_terms.values() if term.load_from}):
        try:
            # A checkpoint is a zip file, whose index has a checksum of each tensor.
            with zipfile.ZipFile(RunFolder(run).checkpoint) as archive:
                sums += [part.CRC for part in archive.infolist() if "/data/" in part.filename]
        except (OSError, zipfile.BadZipFile):
            return None
    return _digest(json.dumps(sums).encode()) if sums else None


def as_recorded(config: Config) -> dict[str, Any]:
    """The config as summary.json and the checkpoint hold it."""
    return json.loads(json.dumps(config.model_dump(exclude={"run_dir"})))


def changes(config: Config, recorded: Mapping[str, Any]) -> Changes:
    """The settings in which `config` differs from the recorded one, apart from total_steps.

    Both pass through today's schema, so a key that a later release added is no difference.
    """
    now, then = (
        settings(as_recorded(one)) | {"seed": one.seed, "total_steps": None}
        for one in (config, validate(recorded))
    )
    return {
        key: (now.get(key), then.get(key))
        for key in then | now
        if (key in now, now.get(key)) != (key in then, then.get(key))
        # Code that lived in a script has to be moved and renamed before a run can use it again.
        and not any(is_local(name) for _, name in references(then.get(key), key))
        # A key that only one side reads follows from the kind or algo, which is named already.
        and ((key in now and key in then) or key.count(".") > 1 or key.startswith("terms"))
    }


def in_words(changed: Changes, other: str = "it was") -> str:
    pairs = {key: map(json.dumps, values) for key, values in changed.items()}
    return ", ".join(f"{key} is {now} ({other} {then})" for key, (now, then) in pairs.items())


def edited_modules(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Of those that have a hash in both."""
    return [module for module in then if now.get(module, then[module]) != then[module]]


def damage(folder: RunFolder) -> str | None:
    """Why a run's files disagree with each other, as a clause, or None if they agree.

    The checkpoint is not opened. A file that is missing disagrees with nothing.
    """
    try:
        summary = folder.read_summary()
        finished = summary.get("status") == "finished"
        if "settings" in summary and summary.get("config_hash") != config_hash(folder):
            config = folder.read_config()
            changed = changes(config, summary["settings"])
            if finished and config.total_steps != summary["total_steps"]:
                changed["total_steps"] = config.total_steps, summary["total_steps"]
            if changed:
                return f"config.yaml is not the one that made the run: {in_words(changed)}"
        return _damage_to_logs(folder, summary) if finished and "episodes" in summary else None
    except (OSError, ValueError, LookupError, TypeError) as error:
        return str(error) if isinstance(error, UsageError) else f"a file is bad ({describe(error)})"


def refuse_damage(folder: RunFolder) -> None:
    if why := damage(folder):
        raise UsageError(f"{folder.path} is damaged: {why.rstrip('.')}.")


def config_hash(folder: RunFolder) -> str:
    """While this matches, a report on thousands of runs need not parse each one's YAML."""
    return _digest(folder.config.read_bytes())


def _damage_to_logs(folder: RunFolder, summary: dict[str, Any]) -> str | None:
    if folder.episodes.exists():
        rows = folder.episodes.read_bytes().split()[1:]
        if len(rows) != summary["episodes"]:
            return f"episodes.csv has {len(rows)} episodes, and summary.json {summary['episodes']}"
        returns = [float(row.split(b",")[1]) for row in rows[-100:]]
        checked = rows and summary["scored_as_ended"]
        if checked and not math.isclose(fmean(returns), summary["final_return"], rel_tol=1e-6):
            return "episodes.csv does not give the final_return of summary.json"
    if folder.metrics.exists():
        last = json.loads(folder.metrics.read_bytes().strip().rpartition(b"\n")[2] or b"{}")
        if (last.get("step"), last.get("episodes")) != (summary["steps"], summary["episodes"]):
            return "metrics.jsonl does not end where summary.json says that the run did"
    return None
