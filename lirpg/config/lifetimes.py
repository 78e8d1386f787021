"""The `lifetime` section, and what the other sections may hold in a run over lifetimes."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Annotated, Any, Literal

from pydantic import Field

from lirpg.config.fields import Count, Fraction, NonNegative, Section

MAX_WINDOW = 2048  # steps of one life in one outer step
FIT_RATE = 0.5  # the share of its error that rnd or redistribute removes at each step
OF_A_LEARNED_REWARD = {
    f"lifetime.{key}" for key in ("objective", "entropy_coef", "cell", "width", "reads_action")
}
OF_AN_ACTOR_CRITIC = {"a2c.entropy_coef", "a2c.gae_lambda", "a2c.value_coef"}

# Keys that only a run with one agent reads, each with the way to do the same for lifetimes.
_NOT_READ = {
    "env.num_envs": "set lifetime.parallel",
    "env.subprocess": "",
    "env.vector_factory": "write a Task",
    "env.clip_reward": "use a wrapper (env.wrappers)",
    "env.terminal_on_life_loss": "",
    "a2c.policy_loss": "",
    "ppo.policy_loss": "",
    "intrinsic.network": "write a Term with memory, and name it as terms.NAME.source",
    "meta.reward_every": "raise lifetime.parallel",
    "meta.outer_data": "",
    "meta.redistribute": "",
    "meta.weight_lr": "set meta.lr",
    "meta.spread": "",
    "meta.anchor": "",
    "meta.outer_loss": "",
    "meta.penalty": "",
}
_OF_THE_USUAL_NETWORKS = "policy", "critic", "policy_keys", "critic_keys"


class Lifetime(Section):
    episodes: Annotated[Count, Field(le=10_000)] | None = None
    parallel: Annotated[Count, Field(le=16_384)] = 64
    objective: Literal["lifetime", "episode"] = "lifetime"
    entropy_coef: NonNegative = 0.01
    agent: Literal["tabular", "mlp", "cnn", "network"] = "mlp"
    learner: Literal["actor_critic", "q_learning"] = "actor_critic"
    epsilon: Fraction = 0.1
    cell: Literal["min_gru", "lstm"] = "min_gru"
    width: Annotated[Count, Field(le=2048)] = 32
    reads_action: bool = True


def check(config: Any) -> None:
    """Raise ValueError for a setting that lifetimes would not act on, and fill in the rest."""
    if "algo" not in config.model_fields_set:
        config.algo = "a2c"
    if config.off_policy:
        raise ValueError(
            f"the agents of lifetimes keep no replay, and algo={config.algo} needs one. Set "
            "algo=a2c or algo=ppo. To teach another learner, use intrinsic.load_from afterwards"
        )
    for key in _OF_THE_USUAL_NETWORKS:
        if getattr(config.network, key) and config.lifetime.agent != "network":
            raise ValueError(f"network.{key} needs lifetime.agent=network. Set that, or remove it")
    if config.init_from:
        raise ValueError("the agents of lifetimes always start afresh. Remove init_from")
    if config.intrinsic.kind in ("rnd", "redistribute"):
        given = "lr" in config.intrinsic.model_fields_set
        config.intrinsic.lr = config.intrinsic.lr if given else FIT_RATE
    for key, instead in _NOT_READ.items():
        section, name = key.split(".")
        if attrgetter(key)(config) != type(getattr(config, section)).model_fields[name].default:
            raise ValueError(
                f"{key} does not apply to lifetimes. Remove it{instead and ', and '}{instead}"
            )
    for name in ("normalize_obs", "normalize_reward"):
        if getattr(config.env, name) not in ("auto", False):
            raise ValueError(f"env.{name} would carry statistics between lives. Remove it")
    if config.learner.optimizer not in ("sgd", "adam", "rmsprop"):
        raise ValueError(f"for lifetimes, {config.algo}.optimizer must be sgd, adam or rmsprop")
    for name, term in config.terms.items():
        if term.learn in ("state", "regression") or term.network:
            key = "network" if term.network else f"learn={term.learn}"
            raise ValueError(f"terms.{name}.{key} does not apply to lifetimes. Remove it")
    window = (config.meta.unroll + 1) * config.learner.rollout_steps
    if window > MAX_WINDOW:
        raise ValueError(
            f"(meta.unroll + 1) × {config.algo}.rollout_steps is {window:,}, and lifetimes take "
            f"at most {MAX_WINDOW:,}. Lower one of them"
        )


def unused(config: Any) -> Iterator[str]:
    """A line for each key that is off its default, and that this run will not read."""
    life, read = config.lifetime, set(Lifetime.model_fields)
    if not life.episodes:
        read = {"agent", "cell", "width", "reads_action"} if config.intrinsic.memory else set()
    changed = [f"lifetime.{key}" for key in life.model_dump(exclude=read, exclude_defaults=True)]
    if changed:
        yield f"without lifetime.episodes, this run has no use for {', '.join(changed)}"
    if life.episodes and life.learner != "q_learning" and life.epsilon != Lifetime().epsilon:
        yield "lifetime.epsilon does nothing, unless lifetime.learner=q_learning"
    own = config.network.model_dump(include={"hidden", "activation"}, exclude_defaults=True)
    for key in own if life.episodes and life.agent == "tabular" else ():
        yield f"network.{key} does nothing for lifetime.agent=tabular. Set lifetime.agent=mlp"


def describe(config: Any) -> str | None:
    life = config.lifetime
    agents = life.agent + f" {config.network.hidden}" * (life.agent != "tabular")
    return (
        life.episodes and f"lives: {life.parallel} at once, of {life.episodes} episodes, {agents}"
    )
