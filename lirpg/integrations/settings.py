"""The arguments of `RewardWeights` as a config, so that they are checked as a run's are."""

from collections.abc import Mapping
from typing import Any

from lirpg.config import Config, load_config
from lirpg.errors import UsageError

_META = ("weight_lr", "anchor", "spread", "frozen")


def with_defaults(term: Any, **defaults: Any) -> Any:
    """As in a config, a number is a weight."""
    term = {"weight": term} if type(term) in (int, float) else {} if term is None else term
    return defaults | dict(term) if isinstance(term, Mapping) else term


def configured(terms: Any, meta: Mapping[str, Any], envs: int, gamma: float) -> Config:
    if not (isinstance(terms, Mapping) and terms):
        raise UsageError('terms must be a dict of at least one term, as in {"speed": {}}.')
    if unknown := [key for key in meta if key not in _META]:
        raise UsageError(f"meta has no use for {unknown[0]} here. It takes {', '.join(_META)}.")
    given = {name: with_defaults(term, learn=True) for name, term in terms.items()}
    config = load_config(None, {"terms": given, "env.num_envs": envs, "gamma": gamma, "meta": meta})
    for name, term in config.terms.items():
        if term.kind not in ("info", "extrinsic") or term.learn == "state" or term.load_from:
            raise UsageError(
                f"terms.{name} needs a run of lirpg's own. In another trainer a term is a key of "
                "info or kind=extrinsic, with one number as its weight."
            )
    if not any(term.weight or term.moves for term in config.terms.values()):
        raise UsageError("every weight is fixed at 0, so there is nothing to learn from. Set one.")
    config.intrinsic.extrinsic_weight = 0.0
    return config
