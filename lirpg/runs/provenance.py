"""Which code made a run."""

import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

from lirpg import __version__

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
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    commit = _git("rev-parse", "HEAD")
    if commit and _git("--no-optional-locks", "status", "--porcelain", "lirpg", "configs"):
        commit += "-dirty"
    return {"versions": versions, "git_commit": commit}
