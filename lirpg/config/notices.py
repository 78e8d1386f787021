"""Settings that are valid, and would do nothing. Stored configs hold some, so none is refused."""

from collections.abc import Iterator, Mapping
from typing import Any

from lirpg.config.lifetimes import OF_A_LEARNED_REWARD, OF_AN_ACTOR_CRITIC
from lirpg.config.overrides import generic
from lirpg.config.schema import Config


def unused(given: Mapping[str, Any], config: Config) -> Iterator[str]:
    """One line for each of the dotted keys `given` that `config` will not act on."""
    asked = str(given.get("meta.redistribute")).lower() in ("true", "yes", "on", "1")
    trains_on_it = any(term.kind == "redistribute" for term in config.all_terms.values())
    if asked and not trains_on_it:
        yield (
            "meta.redistribute is off, since no meta-gradient runs. To train on a redistributed "
            "reward, set terms.spread.kind=redistribute and intrinsic.extrinsic_weight=0"
        )
    for key in given:
        # A run's own config.yaml lists `frozen` beside a `load_from` of None.
        lender = key.removesuffix("frozen") + "load_from"
        if generic(key) in ("intrinsic.frozen", "terms.NAME.frozen") and lender not in given:
            yield f"{key} needs {lender}. To stop a reward from learning, set meta.frozen=true"
    for key in () if config.learns_by_meta_gradient else idle_meta_keys(config):
        yield f"meta.{key} does nothing, since no part of the reward learns by meta-gradient"
    for key, reason in config.meta.unread():
        yield f"meta.{key} does nothing {reason}"
    shaping = config.network.model_dump(
        include={"memory_size", "memory_steps"}, exclude_defaults=True
    )
    for key in () if config.network.memory else shaping:
        yield f"network.{key} does nothing without network.memory"


def overridden_in_vain(overrides: Mapping[str, Any], config: Config) -> Iterator[str]:
    """A preset sets these for its own reward and agents, so only an override is worth a word."""
    for key in overrides if config.lifetime.episodes else ():
        if key in OF_A_LEARNED_REWARD and not config.learns_by_meta_gradient:
            yield f"{key} does nothing, since no part of the reward learns by meta-gradient"
        if key in OF_AN_ACTOR_CRITIC and config.lifetime.learner == "q_learning":
            yield f"{key} does nothing for lifetime.learner=q_learning"


def idle_meta_keys(config: Config) -> list[str]:
    """Those that are set, and need a meta-gradient. `frozen` also holds a fit or a limit still."""
    moving = any(term.learn == "regression" or term.limited for term in config.terms.values())
    keys = ("outer_loss", "penalty") if moving else ("frozen", "outer_loss", "penalty")
    chosen = [key for key in keys if getattr(config.meta, key)]
    return chosen + ["estimator"] * (config.meta.estimator != "unroll")
