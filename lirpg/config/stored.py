"""The config of a run of format 1, as later formats write it.

This is apart from runs/migrations.py, because configs are read without torch. Only a run's own
config comes here, never a file that a user gives.
"""

from typing import Any


def stored_config(settings: dict[str, Any]) -> dict[str, Any]:
    """A run writes every key of its format, so one that it lacks gets the value of format 1."""
    env, intrinsic = settings.get("env"), settings.get("intrinsic")
    if isinstance(env, dict):
        settings = settings | {"env": {"preprocess": None} | env}
    if isinstance(intrinsic, dict) and intrinsic.get("kind") == "rnd":
        settings = settings | {"intrinsic": {"whiten": None} | intrinsic}
    return settings
