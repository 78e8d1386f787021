"""The config of η: what it holds beside the reward, and which estimator trains it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from lirpg.config.fields import Count, Fraction, Listed, NonNegative, Positive, Reference, Section

# Those that differentiate through the learner's steps. Any other is a class, as a user's is.
GRADIENTS = "unroll", "implicit"
SEARCHES = {"es": "lirpg.metagrad.es:EvolutionStrategies", "pbt": "lirpg.metagrad.pbt:PBT"}
SETTINGS = "gamma", "gae_lambda", "entropy_coef"
Setting: Any = Literal[SETTINGS]
Estimator: Any = Literal[(*GRADIENTS, *SEARCHES)] | Reference

_OF_A_SEARCH = "population", "interval", "sigma"
_OF_ANY = "estimator", "learn", "frozen", "redistribute"


def _in_order(names: list[str]) -> list[str]:
    """So that two orders of one list are one experiment."""
    return [name for name in SETTINGS if name in names]


class Meta(Section):
    estimator: Estimator = "unroll"
    learn: Annotated[list[Setting], Listed, AfterValidator(_in_order)] = Field(default=[])
    lr: Positive = 1e-4
    learn_lr: Positive = 1.0
    reward_every: Count = 1
    unroll: Count = 1
    neumann_terms: Annotated[Count, Field(le=1000)] = 5
    population: Annotated[Count, Field(le=1024)] | None = None
    interval: Count = 2048
    sigma: Positive = 1.0
    outer_data: Literal["same", "held_out"] = "same"
    value_coef: NonNegative = 0.5
    gamma: Fraction | None = None
    gae_lambda: Fraction | None = None
    max_grad_norm: Positive | None = 0.5
    detach_second_moment: bool = True
    redistribute: bool = False
    weight_lr: Positive = 0.4
    spread: bool = True
    anchor: NonNegative = 20.0
    frozen: bool = False
    outer_loss: Reference | None = None
    penalty: Reference | None = None

    @property
    def by_gradient(self) -> bool:
        return self.estimator in GRADIENTS

    def unread(self) -> Iterator[tuple[str, str]]:
        """Each key that is off its default and that this estimator ignores, with the reason."""
        changed = self.model_dump(exclude_defaults=True)
        keys = {*_OF_A_SEARCH, *["neumann_terms"] * (self.estimator != "implicit")}
        if self.estimator in SEARCHES:  # a learned γ leaves the reward's scale to meta.gamma
            keys = changed.keys() - {*_OF_ANY, *_OF_A_SEARCH, *{"gamma"} & set(self.learn)}
        if self.by_gradient or self.estimator in SEARCHES:
            yield from (
                (key, f"for meta.estimator={self.estimator}") for key in changed if key in keys
            )
        if self.by_gradient and "learn_lr" in changed and not self.learn:
            yield "learn_lr", "without meta.learn"

    def check(self, config: Any) -> None:
        if config.lifetime.episodes and (self.learn or self.estimator != "unroll"):
            key = "learn" if self.learn else "estimator"
            raise ValueError(f"meta.{key} does not apply to lifetimes. Remove it")
        if self.learn and config.off_policy:
            raise ValueError(f"meta.learn needs algo=ppo or algo=a2c, and not {config.algo}")
        if "entropy_coef" in self.learn and not config.learner.entropy_coef:
            raise ValueError(
                f"entropy_coef is learned by factors, so it could never leave 0. "
                f"Set {config.section}.entropy_coef to where it should start, such as 0.01"
            )
