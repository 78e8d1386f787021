"""How the dotted keys of a file's parents, the file and the overrides become one set."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lirpg.config.overrides import flatten, generic
from lirpg.config.schema import is_off_policy
from lirpg.config.yaml_io import read_yaml
from lirpg.errors import UsageError, notify

Keys = dict[str, Any]


def merge(layers: Iterable[Keys]) -> Keys:
    layers = list(layers)
    merged = _merged(layers)
    whole, single = _lent_reward(merged), _lent_terms(merged)
    if not (whole or single):
        return merged
    if whole.get("intrinsic.kind") == "none" and "intrinsic.weight" in merged:
        raise UsageError(
            f"{merged['intrinsic.load_from']} has only terms, so intrinsic.weight would do "
            "nothing. Set terms.NAME.weight, or intrinsic.extrinsic_weight."
        )
    # As parents, so that every key of the user's own still wins.
    merged = _merged([whole or single, *layers])
    for key in [key for key in whole if generic(key) == "terms.NAME.load_from" and key in merged]:
        merged.setdefault(key.replace("load_from", "frozen"), merged.get("intrinsic.frozen", True))
    if whole.get("intrinsic.kind") == "none":
        merged = _without(_without(merged, "intrinsic.load_from"), "intrinsic.frozen")
    return merged


def _merged(layers: list[Keys]) -> Keys:
    merged: Keys = {}
    for layer in layers:
        merged = _apply_terms(_outlived(merged, layer), layer)
    return merged


def _without(keys: Keys, prefix: str) -> Keys:
    return {k: v for k, v in keys.items() if not f"{k}.".startswith(f"{prefix}.")}


def _outlived(inherited: Keys, layer: Keys) -> Keys:
    """What is still inherited, once `layer` has chosen another learner or kind of reward."""
    if is_off_policy(str(layer.get("algo")).lower()):  # the presets tuned it for PPO alone
        inherited = _without(inherited, "meta.redistribute")
    if "intrinsic.kind" not in layer:
        return inherited
    old, new = (str(keys.get("intrinsic.kind", "none")).lower() for keys in (inherited, layer))
    if new == "none" and layer.get("intrinsic.load_from"):
        raise UsageError("intrinsic.kind=none has no use for intrinsic.load_from. Remove one.")
    # A reward that was loaded with no kind named is of the first kind that is.
    changed = (
        new == "none" if old == "none" and inherited.get("intrinsic.load_from") else new != old
    )
    if not changed:
        return inherited
    kept = {k: v for k, v in inherited.items() if k == "intrinsic.extrinsic_weight"}
    has_terms = any(key.startswith("terms.") for key in inherited)
    return _without(inherited, "intrinsic") | (kept if has_terms and old == "none" else {})


def _apply_terms(inherited: Keys, layer: Keys) -> Keys:
    """None removes a term, and a term of another kind starts again from the defaults."""
    layer = dict(layer)
    for key, value in list(layer.items()):
        kind = generic(key)
        if kind in ("terms", "terms.NAME"):
            del layer[key]
            rest = _without(inherited, key)
            if value is None:
                if rest == inherited and kind != "terms":
                    notify(f"{key} is None, which removes it. For the defaults, write {key}: {{}}")
                inherited = rest
            elif kind == "terms" or value != {}:
                raise UsageError(
                    f"{key} cannot be {value!r}. Write each term as in "
                    "terms.speed: {key: reward_forward, weight: 1}"
                )
            elif rest == inherited:
                layer.setdefault(f"{key}.weight", 1.0)
        elif kind == "terms.NAME.kind":
            term = key.removesuffix(".kind")
            old = inherited.get(key, "custom" if inherited.get(f"{term}.source") else "info")
            if str(old).lower() != str(value).lower():
                inherited = _without(inherited, term)
    return inherited | layer


def _config_of(run: Any) -> Keys:
    """Whether a borrowed term stays frozen is the borrower's choice, so that is left out."""
    path = Path(run).expanduser() / "config.yaml" if isinstance(run, str | os.PathLike) else None
    theirs = flatten(read_yaml(path)) if path and os.path.isfile(path) else {}
    return {key: value for key, value in theirs.items() if generic(key) != "terms.NAME.frozen"}


def _lenders(keys: Keys) -> Keys:
    return {k: run for k, run in keys.items() if generic(k) == "terms.NAME.load_from" and run}


def _lent_terms(keys: Keys) -> Keys:
    """The keys that each term with a `load_from` had in that run."""
    lent: Keys = {}
    for key, run in _lenders(keys).items():
        term = key.removesuffix("load_from")
        lent |= {k: value for k, value in _config_of(run).items() if k.startswith(term)}
    return lent


def _lent_reward(keys: Keys) -> Keys:
    """If `intrinsic.load_from` names a run with terms, the keys that borrow its whole reward."""
    run = keys.get("intrinsic.load_from")
    theirs = {} if _lenders(keys) else _config_of(run)
    if not (lent := {key: value for key, value in theirs.items() if key.startswith("terms.")}):
        return {}
    lent |= {key: run for key in lent if generic(key) == "terms.NAME.load_from"}
    shared = ("intrinsic.kind", "intrinsic.weight", "intrinsic.extrinsic_weight")
    return lent | {key: theirs[key] for key in shared}
