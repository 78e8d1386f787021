"""Which code made a run."""

import platform
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from lirpg import __version__
from lirpg.config import Config
from lirpg.runs.identity import as_recorded, code_hashes, lender_id

_PACKAGES = ("torch", "higher", "gymnasium", "numpy", "mujoco", "ale-py", "wandb")


def _git(*arguments: str) -> str | None:
    root = Path(__file__).resolve().parents[2]
    if not (root / ".git").exists():  # an installed copy may sit inside someone else's repository
        return None
    try:
        done = subprocess.run(["git", "-C", root, *arguments], capture_output=True, text=True)
    except OSError:
        return None
    return done.stdout.strip() if done.returncode == 0 else None


def provenance() -> dict[str, Any]:
    versions = {"lirpg": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    commit = _git("rev-parse", "HEAD")
    if commit and _git("--no-optional-locks", "status", "--porcelain", "lirpg", "configs"):
        commit += "-dirty"
    return {"versions": versions, "git_commit": commit}


def origin(config: Config, earlier: Mapping[str, Any], step: int) -> dict[str, Any]:
    """What a summary says of a run's making, once a new leg has begun at `step`.

    `earlier` is what it said before. `code` and `lender` stay those that the run began with.
    """
    now, code = provenance(), code_hashes(config)
    leg = {"step": step, "total_steps": config.total_steps, **now, "code": code}
    return now | {
        "code": earlier.get("code", code) if step else code,
        "lender": earlier.get("lender") if step else lender_id(config),
        "legs": [*(earlier.get("legs", ()) if step else ()), leg],
        "settings": as_recorded(config),
    }
