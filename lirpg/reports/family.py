"""What kind of method a run's settings describe, in words: `PPO + learned speed, effort`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

_KINDS = {
    "lirpg": "LIRPG",
    "rnd": "RND",
    "re3": "RE3",
    "e3b": "E3B",
    "constant": "constant bonus",
    "count": "count bonus",
}
_LEARNING = {"False": "", "True": "learned ", "state": "state-weighted ", "regression": "fitted "}
_MOST_TERMS = 3  # beyond this, they are counted


def term_names(flat: Mapping[str, Any]) -> list[str]:
    return list(dict.fromkeys(key.split(".")[1] for key in flat if key.startswith("terms.")))


def family(flat: Mapping[str, Any]) -> str:
    """The learner and its rewards."""
    kind, frozen = flat["intrinsic.kind"], flat.get("meta.frozen")
    parts = [flat["algo"].upper()]
    if flat.get("lifetime.episodes"):
        parts = [f"Lifetime {'Q-learning' if flat['lifetime.learner'] == 'q_learning' else 'A2C'}"]
    if kind != "none":
        parts.append(("frozen " if frozen and kind == "lirpg" else "") + _KINDS.get(kind, kind))
    by_learning = defaultdict(list)
    for name in sorted(term_names(flat)):
        learn = flat.get(f"terms.{name}.learn", False)
        how = "frozen " if frozen and learn else _LEARNING.get(str(learn), f"{learn} ")
        by_learning[how].append(name)
    for how, names in sorted(by_learning.items()):
        few = len(names) <= _MOST_TERMS
        parts.append(f"{how}{', '.join(names)}" if few else f"{len(names)} {how}terms")
    return " + ".join(parts)
