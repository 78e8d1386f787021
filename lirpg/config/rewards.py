"""The config of a reward: its `terms`, and `intrinsic`, the short way to write one."""

import math
import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_serializer, model_validator

from lirpg.config.fields import Count, Kwargs, Positive, Real, Reference, Section, Text
from lirpg.config.lifetimes import Lifetime

# The names of the terms that `intrinsic.extrinsic_weight` and `intrinsic.kind` stand for.
EXTRINSIC, INTRINSIC = "extrinsic", "intrinsic"

# (weight, extrinsic_weight) of each `intrinsic.kind`.
_WEIGHTS = {
    "none": (0.0, 1.0),
    "lirpg": (0.01, 1.0),
    "constant": (0.01, 1.0),
    "count": (0.1, 1.0),
    "rnd": (0.1, 1.0),
    "re3": (0.1, 1.0),
    "e3b": (0.1, 1.0),
    "redistribute": (1.0, 0.0),
    "custom": (1.0, 1.0),
}
# The keys of a term that only some kinds read.
READ_BY = {
    "key": ("info",),
    "source": ("custom",),
    "kwargs": ("custom",),
    "network": ("lirpg", "redistribute"),
    "lr": ("lirpg", "custom", "rnd", "e3b", "redistribute"),
    "hash_bits": ("count",),
    "whiten": ("rnd",),
}

Kind = Literal["lirpg", "constant", "count", "rnd", "re3", "e3b", "redistribute", "custom"]
Bits = Annotated[Count, Field(le=62)]
Bound = Annotated[float, Field(allow_inf_nan=True), *get_args(Real)[1:]]
_OPTIONAL = ("min", "max", "at_most", "at_least")


def _name(name: str) -> str:
    if name in (EXTRINSIC, INTRINSIC):
        raise ValueError(f"the name {name} is taken by the intrinsic section; choose another")
    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError("a term's name may hold only letters, digits, _ and -")
    return name


TermName = Annotated[str, AfterValidator(_name)]


class TermSettings(Section):
    kind: Literal["info", "extrinsic"] | Kind = "info"
    key: Text | None = None
    weight: Real = 1.0
    learn: Literal[False, True, "state", "regression"] = False
    min: Bound | None = None
    max: Bound | None = None
    at_most: Real | None = None
    at_least: Real | None = None
    source: Reference | None = None
    kwargs: Kwargs = Field(default={})
    network: Reference | None = None
    lr: Positive | None = None
    hash_bits: Bits = 32
    whiten: bool | None = True
    load_from: Text | None = None
    frozen: bool = True

    @model_validator(mode="before")
    @classmethod
    def _a_source_is_custom(cls, value: Any) -> Any:
        named = isinstance(value, dict) and value.get("source")
        return {"kind": "custom"} | value if named else value

    @model_validator(mode="after")
    def _every_key_is_read(self) -> Self:
        for key, kinds in READ_BY.items():
            if (
                self.kind not in kinds
                and getattr(self, key) != type(self).model_fields[key].default
            ):
                raise ValueError(f"kind={self.kind} has no use for {key}. Remove it")
        if self.kind == "custom" and not (self.source or self.load_from):
            raise ValueError("kind=custom needs source=module:Class")
        return self

    @model_validator(mode="after")
    def _bounds_can_hold(self) -> Self:
        lowest, highest = self.bounds
        if not lowest <= self.weight <= highest:
            raise ValueError(
                f"weight={self.weight:g} is not between min={lowest:g} and max={highest:g}. "
                "Start it between them"
            )
        if self.at_most is not None and self.at_least is not None and self.at_least > self.at_most:
            raise ValueError("at_least is above at_most, so no policy meets both. Change one")
        if self.limited and self.learn == "regression":
            raise ValueError("a limit moves the weight, and so does learn=regression. Remove one")
        return self

    @model_serializer(mode="wrap")
    def _as_plain_data(self, dump: Any) -> dict[str, Any]:
        """A key that is not set names no new group of runs, and JSON has no infinity."""
        kept = {k: v for k, v in dump(self).items() if not (k in _OPTIONAL and v is None)}
        return {k: str(v) if v in (math.inf, -math.inf) else v for k, v in kept.items()}

    @property
    def bounds(self) -> tuple[float, float]:
        """Of the weight, as the user set them."""
        lowest = -math.inf if self.min is None else self.min
        return lowest, math.inf if self.max is None else self.max

    def keeping_sign(self, start: float) -> tuple[float, float]:
        """The bounds of a weight that is learned from `start`."""
        lowest, highest = self.bounds
        return (
            0.0 if self.min is None and start > 0 else lowest,
            0.0 if self.max is None and start < 0 else highest,
        )

    @property
    def limited(self) -> bool:
        return (self.at_most, self.at_least) != (None, None)

    @property
    def moves(self) -> bool:
        """Whether training may change the weight."""
        return bool(self.learn) or self.limited

    def check_learner(self, name: str, off_policy: bool, lifetimes: bool) -> None:
        key = name if name == INTRINSIC else f"terms.{name}"
        if lifetimes and self.limited:
            raise ValueError(
                f"the agents of lifetimes share one weight, so {key} cannot hold each to "
                "at_most or at_least. Remove the limit"
            )
        if lifetimes and self.kind in ("re3", "e3b"):
            raise ValueError(
                f"{key}.kind={self.kind} would carry what it learns between lives. Use count or rnd"
            )
        if lifetimes and not self.whiten:
            raise ValueError(f"{key}.whiten does not apply to lifetimes. Remove it")
        if off_policy and self.kind == "e3b":
            raise ValueError(
                f"{key}.kind=e3b scores an episode's steps in order, and a replay samples them "
                "apart. Use algo=ppo or algo=a2c, or the kind re3 or rnd"
            )

    @property
    def held(self) -> bool:
        """Whether it was borrowed from another run, and stays as it was there."""
        return bool(self.load_from) and self.frozen

    @property
    def learns_weight(self) -> bool:
        """By the meta-gradient."""
        return self.learn in (True, "state") and not self.held


class LifeTermSettings(TermSettings):
    """A term that knows one life alone. No file holds these: `Config.all_terms` makes them."""

    lifetime: Lifetime
    memory: bool = True


class IntrinsicSettings(Section):
    kind: Literal["none"] | Kind = "none"
    weight: Real = 0.0
    extrinsic_weight: Real = 1.0
    network: Reference | None = None
    source: Reference | None = None
    load_from: Text | None = None
    frozen: bool = True
    lr: Positive = 1e-3
    hash_bits: Bits = 32
    whiten: bool | None = True  # None in a run of format 1: see stored.py
    memory: bool | None = None  # true for lifetimes, and otherwise false

    @model_validator(mode="after")
    def _defaults_of_kind(self) -> Self:
        if self.load_from and self.kind == "none":
            self.kind = "lirpg"
        weights = (1.0, 0.0) if self.load_from else _WEIGHTS[self.kind]
        for key, default in zip(("weight", "extrinsic_weight"), weights, strict=True):
            if key not in self.model_fields_set:
                setattr(self, key, default)
        return self

    def check(self) -> None:
        if (self.kind == "custom") != (self.source is not None) and not self.load_from:
            raise ValueError(
                "intrinsic.kind=custom and intrinsic.source=module:Class go together. Set both"
            )
        if self.network and self.kind not in (*READ_BY["network"], "none"):
            raise ValueError(
                f"intrinsic.kind={self.kind} has no use for intrinsic.network. "
                "Remove it, or set intrinsic.kind to lirpg or redistribute"
            )
        if self.memory is not None and (self.kind != "lirpg" or self.load_from):
            raise ValueError(
                "intrinsic.memory shapes a new reward of intrinsic.kind=lirpg alone. Remove it"
            )
        if self.memory and self.network:
            raise ValueError("intrinsic.network has no memory. Remove it, or intrinsic.memory")
        if self.load_from and self.weight == 0:
            raise ValueError(
                "intrinsic.weight is 0, so the reward of intrinsic.load_from would go unused. "
                "Set intrinsic.weight=1"
            )

    def as_terms(self, redistribute: bool) -> dict[str, TermSettings]:
        extrinsic = TermSettings(kind="extrinsic", weight=self.extrinsic_weight)
        if redistribute:
            extrinsic = TermSettings(kind="redistribute", weight=self.extrinsic_weight, lr=self.lr)
        if self.kind == "none":
            return {EXTRINSIC: extrinsic}
        keys = self.model_dump(exclude={"extrinsic_weight", "memory"})
        keys = {k: v for k, v in keys.items() if self.kind in READ_BY.get(k, (self.kind,))}
        if self.kind in ("lirpg", "custom"):  # their rate is meta.lr
            del keys["lr"]
        return {EXTRINSIC: extrinsic, INTRINSIC: TermSettings(**keys)}
