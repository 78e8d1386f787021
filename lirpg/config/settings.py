"""Which keys make two runs the same experiment."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from lirpg.config.overrides import flatten

_BOOKKEEPING = (
    "seed",
    "run_dir",
    "device",
    "threads",
    "compile",
    "log_every",
    "checkpoint_every",
    "eval_every",
    "eval_episodes",
    "env.subprocess",
    "wandb",
    "tensorboard",
)
_UNUSED_BY_ALGO = {
    "a2c": ("ppo", "ddpg", "td3"),
    "ppo": ("a2c", "ddpg", "td3"),
    "ddpg": ("a2c", "ppo", "td3", "network.initial_std"),
    "td3": ("a2c", "ppo", "network.initial_std"),
}
_USED_ONLY_BY_KINDS = {
    "meta": ("lirpg",),
    "intrinsic.network": ("lirpg", "redistribute"),
    "intrinsic.lr": ("rnd", "redistribute"),
    "intrinsic.hash_bits": ("count",),
}
# Keys that the first release lacked. At its default a key names no new group, so old groups go on.
_ADDED_DEFAULTS = (("meta.redistribute", False), ("network.initial_std", 1.0))


def is_bookkeeping(key: str) -> bool:
    """Whether a key says how a run is made or logged, whatever its learner and reward source."""
    return key in _BOOKKEEPING or key.partition(".")[0] in _BOOKKEEPING


def settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys of a resolved config that decide what is learned.

    Left out are the seed, the device, compilation and logging, and the keys that the config's
    learner and reward source never read.
    """
    flat = flatten(config)
    kind = flat.get("intrinsic.kind", "none")
    ignored = {*_BOOKKEEPING, *_UNUSED_BY_ALGO.get(flat.get("algo", ""), ())}
    ignored |= {key for key, kinds in _USED_ONLY_BY_KINDS.items() if kind not in kinds}
    if kind == "none":
        ignored.add("intrinsic.weight")
    if not flat.get("intrinsic.load_from"):
        ignored.add("intrinsic.frozen")
    return {k: v for k, v in flat.items() if not {k, k.partition(".")[0]} & ignored}


def group_name(config: Mapping[str, Any]) -> str:
    """A name shared by exactly the seeds of one setting, such as Hopper-v5-ppo-lirpg-3fa9c1d2."""
    chosen = {k: v for k, v in settings(config).items() if (k, v) not in _ADDED_DEFAULTS}
    digest = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:8]
    return f"{chosen['env.id'][-60:]}-{chosen['algo']}-{chosen['intrinsic.kind']}-{digest}"
