"""Which keys make two runs the same experiment."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from lirpg.config.learners import LEARNERS
from lirpg.config.lifetimes import OF_A_LEARNED_REWARD
from lirpg.config.overrides import flatten, generic
from lirpg.config.schema import is_off_policy
from lirpg.config.stored import with_added_defaults, without_added_defaults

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
    "env.log",
    "env.rare_info",
    "wandb",
    "tensorboard",
)
_OF_TERMS = "terms.NAME.kind", "terms.NAME.learn"
_USED_ONLY_BY_KINDS = {
    "intrinsic.network": ("lirpg", "redistribute"),
    "intrinsic.lr": ("rnd", "e3b", "redistribute"),
    "intrinsic.whiten": ("rnd",),
    "intrinsic.hash_bits": ("count",),
}


def is_bookkeeping(key: str) -> bool:
    """Whether a key says how a run is made or logged, whatever its learner and reward source."""
    return key in _BOOKKEEPING or key.partition(".")[0] in _BOOKKEEPING


def settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys of a resolved config that decide what is learned.

    Left out are the seed, the device, compilation and logging, and the keys that the config's
    learner and reward source never read.
    """
    flat = with_added_defaults(flatten(config))
    kind = flat.get("intrinsic.kind", "none")
    ignored = {*_BOOKKEEPING, *_unused_by(flat.get("algo", ""))}
    ignored |= {key for key, kinds in _USED_ONLY_BY_KINDS.items() if kind not in kinds}
    of_terms = {(generic(k), v) for k, v in flat.items() if generic(k) in _OF_TERMS}
    weights = of_terms & {("terms.NAME.learn", True), ("terms.NAME.learn", "state")}
    networks = of_terms & {("terms.NAME.kind", "lirpg"), ("terms.NAME.kind", "custom")}
    if not (kind == "lirpg" or weights or networks or flat.get("meta.learn")):
        ignored.add("meta")
    elif flat.get("meta.redistribute") and flat.get("intrinsic.lr") != 1e-3:
        ignored.discard("intrinsic.lr")  # the redistribution's rate
    if not weights:
        ignored |= {"meta.weight_lr", "meta.spread", "meta.anchor"}
    if not flat.get("network.memory"):
        ignored |= {"network.memory_size", "network.memory_steps"}
    if not (flat.get("lifetime.episodes") or flat.get("intrinsic.memory")):
        ignored.add("lifetime")
    elif "meta" in ignored:
        ignored |= OF_A_LEARNED_REWARD
    if kind == "none":
        ignored.add("intrinsic.weight")
    if not flat.get("intrinsic.load_from"):
        ignored.add("intrinsic.frozen")
    kept = {k: v for k, v in flat.items() if not {k, k.partition(".")[0]} & ignored}
    limited = any(generic(k) in ("terms.NAME.at_most", "terms.NAME.at_least") for k in flat)
    if (limited or ("terms.NAME.learn", "regression") in of_terms) and flat.get("meta.frozen"):
        kept["meta.frozen"] = True
    return kept


def _unused_by(algo: str) -> set[str]:
    if algo not in LEARNERS:
        return set()
    others = {name for entry in LEARNERS.values() for name in entry.sections}
    others -= set(LEARNERS[algo].sections)
    return others | {"network.initial_std"} if is_off_policy(algo) else others


def group_name(config: Mapping[str, Any]) -> str:
    """A name shared by exactly the seeds of one setting, such as Hopper-v5-ppo-lirpg-3fa9c1d2."""
    chosen = without_added_defaults(settings(config))
    digest = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:8]
    return f"{chosen['env.id'][-60:]}-{chosen['algo']}-{chosen['intrinsic.kind']}-{digest}"
