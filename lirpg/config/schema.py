"""Every config key, with its default. docs/config.md says what each one does."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from lirpg.config import lifetimes, simulators
from lirpg.config.fields import (
    Count,
    Fraction,
    Kwargs,
    Listed,
    Positive,
    Reference,
    Section,
    Sizes,
    Text,
    Whole,
)
from lirpg.config.learners import (
    LEARNERS,
    A2CSettings,
    DDPGSettings,
    LearnerSettings,
    PPOSettings,
    SACSettings,
    TD3Settings,
)
from lirpg.config.meta import Meta
from lirpg.config.rewards import (
    INTRINSIC,
    IntrinsicSettings,
    LifeTermSettings,
    TermName,
    TermSettings,
)

Algo: Any = Literal[tuple(LEARNERS)]
Keys = Annotated[list[Text], Listed]


class Wrapper(Section):
    name: Reference
    kwargs: Kwargs = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"name": value}


class Env(Section):
    id: Text = "CartPole-v1"
    factory: Reference | None = None
    vector_factory: Reference | None = None
    kwargs: Kwargs = Field(default={})
    wrappers: Annotated[list[Wrapper], Listed] = Field(default=[])
    preprocess: Literal["auto", True, False] | None = "auto"  # for None, see stored.py
    max_frames: Annotated[Count, Field(lt=2**31)] | None = None
    num_envs: Count = 1
    subprocess: bool = False
    reward_delay: Count | Literal["episode"] = 1
    normalize_obs: Literal["auto", True, False] = "auto"
    normalize_reward: Literal["auto", True, False, "before_delay"] = "auto"
    clip_reward: bool = False
    rescale_actions: bool = True
    bootstrap_time_limit: bool = True
    terminal_on_life_loss: bool = False
    reward_from: Text | None = None
    log: Keys = Field(default=[])
    rare_info: Keys = Field(default=[])


class Network(Section):
    hidden: Sizes = Field(default=[64, 64])
    activation: Literal["tanh", "relu"] = "tanh"
    channels: Literal["auto", "first", "last", "none"] = "auto"
    initial_std: Positive = 1.0
    policy: Reference | None = None
    critic: Reference | None = None
    policy_keys: Keys = Field(default=[])
    critic_keys: Keys = Field(default=[])
    memory: Literal["gru", "lstm"] | None = None
    memory_size: Annotated[Count, Field(le=2048)] = 64
    memory_steps: Annotated[Count, Field(le=1024)] | None = None

    @field_validator("memory", mode="before")
    @classmethod
    def _none_is_no_memory(cls, value: Any) -> Any:
        return None if str(value).strip().lower() in ("none", "false", "off") else value

    @property
    def reads(self) -> dict[str, list[str]]:
        return {"policy": self.policy_keys, "critic": self.critic_keys}


class Wandb(Section):
    mode: Literal["online", "offline", "disabled"] | None = None
    project: Text | None = None
    entity: Text | None = None
    group: Text | None = None
    name: Text | None = None
    tags: Annotated[list[Text], Listed] = Field(default=[])

    @field_validator("mode", mode="before")
    @classmethod
    def _off_is_disabled(cls, value: Any) -> Any:
        return "disabled" if str(value).lower() in ("off", "false") else value


class Config(Section):
    seed: Whole = 0
    total_steps: Count = 100_000
    run_dir: Text | None = None
    init_from: Text | None = None
    device: Text = "cpu"
    threads: Annotated[Count, Field(le=1024)] = 1
    compile: Literal["auto", True, False] = "auto"
    log_every: Count = 2048
    checkpoint_every: Whole = 100_000
    eval_every: Whole = 50_000
    eval_episodes: Count = 5
    tensorboard: bool = False
    algo: Algo = "ppo"
    gamma: Fraction = 0.99
    env: Env = Field(default_factory=Env)
    network: Network = Field(default_factory=Network)
    a2c: A2CSettings = Field(default_factory=A2CSettings)
    ppo: PPOSettings = Field(default_factory=PPOSettings)
    ddpg: DDPGSettings = Field(default_factory=DDPGSettings)
    td3: TD3Settings = Field(default_factory=TD3Settings)
    sac: SACSettings = Field(default_factory=SACSettings)
    intrinsic: IntrinsicSettings = Field(default_factory=IntrinsicSettings)
    terms: dict[TermName, TermSettings] = Field(default={})
    meta: Meta = Field(default_factory=Meta)
    lifetime: lifetimes.Lifetime = Field(default_factory=lifetimes.Lifetime)
    wandb: Wandb = Field(default_factory=Wandb)

    @property
    def section(self) -> str:
        """The name of the section that the learner in use reads."""
        return LEARNERS[self.algo].sections[0]

    @property
    def learner(self) -> Any:
        settings: LearnerSettings = getattr(self, self.section)
        return settings

    @property
    def off_policy(self) -> bool:
        return self.learner.off_policy

    @property
    def copies(self) -> int:
        """Of the environment, in training."""
        return self.lifetime.parallel if self.lifetime.episodes else self.env.num_envs

    @property
    def normalizes_reward(self) -> bool | str:
        setting = self.env.normalize_reward
        return not (self.off_policy or self.lifetime.episodes) if setting == "auto" else setting

    @property
    def outer_gamma(self) -> float:
        """A learned γ cannot be its own judge, so the objective then has the usual one."""
        own = 0.99 if "gamma" in self.meta.learn else self.gamma
        return own if self.meta.gamma is None else self.meta.gamma

    @property
    def outer_lambda(self) -> float:
        own = 0.95 if "gae_lambda" in self.meta.learn else self.learner.gae_lambda
        return own if self.meta.gae_lambda is None else self.meta.gae_lambda

    @property
    def scale_gamma(self) -> float:
        """Of the discounted return that rewards are normalised by."""
        return self.outer_gamma if "gamma" in self.meta.learn else self.gamma

    @property
    def sequence_length(self) -> int:
        """The consecutive steps that a gradient passes through. It divides each batch."""
        if not self.network.memory:
            return 1
        whole = math.gcd(self.learner.rollout_steps, self.learner.batch_size(self.env.num_envs))
        return self.network.memory_steps or max(n for n in range(1, 17) if whole % n == 0)

    @property
    def all_terms(self) -> dict[str, TermSettings]:
        """The whole reward, with `intrinsic` and `meta.redistribute` written out."""
        terms = self.intrinsic.as_terms(self.meta.redistribute) | self.terms
        for name, term in terms.items():
            memory = self.intrinsic.memory if name == INTRINSIC else None
            if self.lifetime.episodes or memory:
                life: dict[str, Any] = {"lifetime": self.lifetime, "memory": memory is not False}
                terms[name] = LifeTermSettings.model_construct(**dict(term), **life)
        return terms

    @property
    def learns_by_meta_gradient(self) -> bool:
        """A user's own term counts, since only building it shows whether it has parameters."""
        intrinsic = self.intrinsic
        learns = intrinsic.kind == "lirpg" and not (intrinsic.load_from and intrinsic.frozen)
        return (
            learns
            or bool(self.meta.learn)
            or any(
                term.learns_weight or (term.kind in ("lirpg", "custom") and not term.held)
                for term in self.terms.values()
            )
        )

    def _check_memory(self) -> None:
        if self.off_policy or self.lifetime.episodes:
            what = "lifetimes" if self.lifetime.episodes else f"algo={self.algo}"
            raise ValueError(
                f"network.memory is for a run of A2C or PPO, and not for {what}. Remove it"
            )
        if self.network.policy or self.network.critic:
            raise ValueError(
                "network.memory has networks of its own. Remove it, or remove network.policy "
                "and network.critic"
            )
        sizes = self.learner.rollout_steps, self.learner.batch_size(self.env.num_envs)
        if self.sequence_length == 1 or math.gcd(*sizes) % self.sequence_length:
            raise ValueError(
                "a recurrent policy trains on sequences of network.memory_steps steps, which must "
                f"be 2 or more, and divide both the rollout's {sizes[0]} steps and the batch's "
                f"{sizes[1]} rows. Change it, or {self.section}.rollout_steps, or the batch's size"
            )

    @model_validator(mode="after")
    def _training_is_possible(self) -> Self:
        if self.lifetime.episodes:
            lifetimes.check(self)
        if self.env.vector_factory:
            simulators.check(self.env)
        self.learner.check(self.section, self.env.num_envs)
        self.intrinsic.check()
        self.meta.check(self)
        if self.network.memory:
            self._check_memory()
        for name, term in self.all_terms.items():
            term.check_learner(name, self.off_policy, bool(self.lifetime.episodes))
        for name, term in self.terms.items():
            if term.kind == "info":
                term.key = term.key or name
        if not any(term.weight or term.learn for term in self.all_terms.values()):
            raise ValueError(
                "intrinsic.extrinsic_weight is 0 and no intrinsic reward has any weight, "
                "so there is nothing to learn from. Set intrinsic.extrinsic_weight=1"
            )
        if not self.learns_by_meta_gradient:
            self.meta.redistribute = False  # so that the config says what runs
            return self
        if self.lifetime.episodes and self.lifetime.learner == "q_learning":
            raise ValueError(
                "lifetime.learner=q_learning has no policy gradient to learn a reward through. "
                "Give it a learned one with intrinsic.load_from, or set intrinsic.kind=none"
            )
        held_out = self.meta.outer_data == "held_out"
        if not self.lifetime.episodes:  # whose unroll is over rollouts
            self.learner.check_unroll(self.env.num_envs, self.meta.unroll, held_out)
        if self.meta.outer_loss and self.off_policy:
            raise ValueError(
                f"meta.outer_loss reads log-probabilities, and the outer loss of algo={self.algo} "
                "is −Q. Remove it, or use an on-policy learner"
            )
        return self


def is_off_policy(algo: str) -> bool:
    entry = LEARNERS.get(algo)
    section: Any = entry and Config.model_fields[entry.sections[0]].annotation
    return bool(section and section.off_policy)
