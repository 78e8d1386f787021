"""What earlier formats stored as YAML and JSON, in the form that is written today.

This is apart from runs/migrations.py, because these files are read without torch. Only a run's own
files come here, never one that a user gives.
"""

from contextlib import suppress
from functools import cache
from typing import Any

from lirpg.config.overrides import flatten
from lirpg.config.schema import Config

# The keys that format 1 lacks, each with its default.
_ADDED: dict[str, Any] = {
    "meta.redistribute": False,
    "network.initial_std": 1.0,
    "env.reward_from": None,
    "meta.frozen": False,
    "meta.outer_loss": None,
    "meta.penalty": None,
    "env.preprocess": "auto",
    "env.max_frames": None,
    "network.channels": "auto",
    "intrinsic.memory": None,
    "intrinsic.whiten": True,
    "env.vector_factory": None,
    "init_from": None,
    "network.policy_keys": [],
    "network.critic_keys": [],
    "network.memory": None,
    "network.memory_size": 64,
    "network.memory_steps": None,
    "meta.estimator": "unroll",
    "meta.learn": [],
    "meta.learn_lr": 1.0,
    "meta.neumann_terms": 5,
    "meta.population": None,
    "meta.interval": 2048,
    "meta.sigma": 1.0,
}


def stored_config(settings: dict[str, Any]) -> dict[str, Any]:
    """A run writes every key of its format, so one that it lacks gets the value of format 1."""
    env, intrinsic = settings.get("env"), settings.get("intrinsic")
    if isinstance(env, dict):
        settings = settings | {"env": {"preprocess": None} | env}
    if isinstance(intrinsic, dict) and intrinsic.get("kind") == "rnd":
        settings = settings | {"intrinsic": {"whiten": None} | intrinsic}
    return settings


@cache
def defaults(kind: str = "none") -> dict[str, Any]:
    """By dotted key, what a run with this `intrinsic.kind` has for a key that was added since."""
    config = Config()
    with suppress(ValueError):  # a kind of another version
        config.intrinsic = config.intrinsic.model_validate({"kind": kind})
    return flatten(config.model_dump())


def with_added_defaults(flat: dict[str, Any]) -> dict[str, Any]:
    """The None of `stored_config` counts as the default, so that its run is still the same one."""
    return {key: _ADDED.get(key) if value is None else value for key, value in flat.items()}


def without_added_defaults(flat: dict[str, Any]) -> dict[str, Any]:
    """At its default, a key that was added names no new group, so old groups go on."""
    return {key: value for key, value in flat.items() if (key, value) not in _ADDED.items()}


def stored_summary(summary: dict[str, Any]) -> dict[str, Any]:
    """A run of format 1 was one leg, and before format 3 all scored episodes as they ended."""
    leg = {key: summary.get(key) for key in ("total_steps", "versions", "git_commit")}
    return {"legs": [{"step": 0} | leg], "scored_as_ended": True} | summary
