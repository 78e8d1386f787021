"""Every config key, with its default. docs/config.md says what each one does."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from lirpg.config.fields import (
    Count,
    Fraction,
    Kwargs,
    Listed,
    NonNegative,
    Positive,
    Real,
    Reference,
    Section,
    Sizes,
    Text,
    Whole,
)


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
    kwargs: Kwargs = Field(default={})
    wrappers: Annotated[list[Wrapper], Listed] = Field(default=[])
    num_envs: Count = 1
    subprocess: bool = False
    reward_delay: Count | Literal["episode"] = 1
    normalize_obs: Literal["auto", True, False] = "auto"
    normalize_reward: Literal["auto", True, False, "before_delay"] = "auto"
    clip_reward: bool = False
    rescale_actions: bool = True
    bootstrap_time_limit: bool = True
    terminal_on_life_loss: bool = False


class Network(Section):
    hidden: Sizes = Field(default=[64, 64])
    activation: Literal["tanh", "relu"] = "tanh"
    initial_std: Positive = 1.0
    policy: Reference | None = None
    critic: Reference | None = None


class OnPolicy(Section):
    """What A2C and PPO share."""

    rollout_steps: Count
    optimizer: Literal["sgd", "adam", "rmsprop"]
    lr: Positive
    lr_schedule: Literal["constant", "linear"] = "constant"
    gae_lambda: Fraction
    normalize_advantage: bool
    entropy_coef: NonNegative
    value_coef: NonNegative = 0.5
    max_grad_norm: Positive | None = 0.5
    policy_loss: Reference | None = None


class A2C(OnPolicy):
    rollout_steps: Count = 5
    optimizer: Literal["sgd", "adam", "rmsprop"] = "rmsprop"
    lr: Positive = 7e-4
    gae_lambda: Fraction = 1.0
    normalize_advantage: bool = False
    entropy_coef: NonNegative = 0.01


class PPO(OnPolicy):
    rollout_steps: Count = 2048
    optimizer: Literal["sgd", "adam", "rmsprop"] = "adam"
    lr: Positive = 3e-4
    gae_lambda: Fraction = 0.95
    normalize_advantage: bool = True
    entropy_coef: NonNegative = 0.0
    epochs: Count = 10
    minibatch_size: Count = 64
    clip: Positive = 0.2
    clip_value: bool = True


class DDPG(Section):
    hidden: Sizes = Field(default=[400, 300], min_length=1)
    actor_lr: Positive = 1e-3
    critic_lr: Positive = 1e-3
    batch_size: Count = 64
    buffer_size: Count = 1_000_000
    warmup_steps: Whole = 1000
    tau: Annotated[Positive, Field(le=1)] = 0.005
    n_step: Count = 1
    loss: Literal["squared", "huber"] = "squared"
    noise: Literal["gaussian", "ou"] = "gaussian"
    noise_scale: NonNegative = 0.1
    ou_theta: Fraction = 0.15
    action_bounds: Literal["tanh", "invert"] = "tanh"


class TD3(Section):
    """What `algo=td3` adds to the `ddpg` section."""

    twin_critics: bool = True
    policy_delay: Count = 2
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5


# (weight, extrinsic_weight) of each kind.
_WEIGHTS = {
    "none": (0.0, 1.0),
    "lirpg": (0.01, 1.0),
    "constant": (0.01, 1.0),
    "count": (0.1, 1.0),
    "rnd": (0.1, 1.0),
    "redistribute": (1.0, 0.0),
    "custom": (1.0, 1.0),
}


class Intrinsic(Section):
    kind: Literal["none", "lirpg", "constant", "count", "rnd", "redistribute", "custom"] = "none"
    weight: Real = 0.0
    extrinsic_weight: Real = 1.0
    network: Reference | None = None
    source: Reference | None = None
    load_from: Text | None = None
    frozen: bool = True
    lr: Positive = 1e-3
    hash_bits: Annotated[Count, Field(le=62)] = 32

    @model_validator(mode="after")
    def _defaults_of_kind(self) -> Self:
        if self.load_from and self.kind == "none":
            self.kind = "lirpg"
        weights = (1.0, 0.0) if self.load_from else _WEIGHTS[self.kind]
        for key, default in zip(("weight", "extrinsic_weight"), weights, strict=True):
            if key not in self.model_fields_set:
                setattr(self, key, default)
        return self


class Meta(Section):
    lr: Positive = 1e-4
    reward_every: Count = 1
    unroll: Count = 1
    outer_data: Literal["same", "held_out"] = "same"
    value_coef: NonNegative = 0.5
    gamma: Fraction | None = None
    gae_lambda: Fraction | None = None
    max_grad_norm: Positive | None = 0.5
    detach_second_moment: bool = True
    redistribute: bool = False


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
    device: Text = "cpu"
    threads: Count = 1
    compile: Literal["auto", True, False] = "auto"
    log_every: Count = 2048
    checkpoint_every: Whole = 100_000
    eval_every: Whole = 50_000
    eval_episodes: Count = 5
    tensorboard: bool = False
    algo: Literal["a2c", "ppo", "ddpg", "td3"] = "ppo"
    gamma: Fraction = 0.99
    env: Env = Field(default_factory=Env)
    network: Network = Field(default_factory=Network)
    a2c: A2C = Field(default_factory=A2C)
    ppo: PPO = Field(default_factory=PPO)
    ddpg: DDPG = Field(default_factory=DDPG)
    td3: TD3 = Field(default_factory=TD3)
    intrinsic: Intrinsic = Field(default_factory=Intrinsic)
    meta: Meta = Field(default_factory=Meta)
    wandb: Wandb = Field(default_factory=Wandb)

    @property
    def off_policy(self) -> bool:
        return self.algo in ("ddpg", "td3")

    @property
    def learns_by_meta_gradient(self) -> bool:
        intrinsic = self.intrinsic
        return intrinsic.kind == "lirpg" and not (intrinsic.load_from and intrinsic.frozen)

    @property
    def on_policy(self) -> OnPolicy:
        """The section of A2C or PPO, whichever is in use."""
        return self.a2c if self.algo == "a2c" else self.ppo

    @model_validator(mode="after")
    def _batches_are_possible(self) -> Self:
        envs = self.env.num_envs
        if self.off_policy:
            if self.ddpg.buffer_size < (least := envs * self.ddpg.n_step):
                raise ValueError(
                    f"ddpg.buffer_size must be at least env.num_envs × ddpg.n_step = {least}"
                )
            return self
        rows = envs * self.on_policy.rollout_steps
        if self.algo == "ppo" and self.ppo.minibatch_size > rows:
            raise ValueError(
                f"ppo.minibatch_size is {self.ppo.minibatch_size}, but a rollout has only {rows} "
                "steps (ppo.rollout_steps × env.num_envs). Lower the first or raise the others"
            )
        if self.on_policy.normalize_advantage and (
            rows == 1 or (self.algo == "ppo" and self.ppo.minibatch_size == 1)
        ):
            raise ValueError(
                f"{self.algo}.normalize_advantage needs a minibatch of at least 2 rows. "
                "Use a larger one, or turn it off"
            )
        return self

    @model_validator(mode="after")
    def _reward_is_possible(self) -> Self:
        kind, intrinsic = self.intrinsic.kind, self.intrinsic
        if intrinsic.extrinsic_weight == 0 and (kind == "none" or intrinsic.weight == 0):
            raise ValueError(
                "intrinsic.extrinsic_weight is 0 and no intrinsic reward has any weight, "
                "so there is nothing to learn from. Set intrinsic.extrinsic_weight=1"
            )
        if (kind == "custom") != (intrinsic.source is not None) and not intrinsic.load_from:
            raise ValueError(
                "intrinsic.kind=custom and intrinsic.source=module:Class go together. Set both"
            )
        if intrinsic.network and kind not in ("lirpg", "redistribute", "none"):
            raise ValueError(
                f"intrinsic.kind={kind} has no use for intrinsic.network. "
                "Remove it, or set intrinsic.kind to lirpg or redistribute"
            )
        if intrinsic.load_from and intrinsic.weight == 0:
            raise ValueError(
                "intrinsic.weight is 0, so the reward of intrinsic.load_from would go unused. "
                "Set intrinsic.weight=1"
            )
        if self.meta.redistribute and self.off_policy and self.learns_by_meta_gradient:
            raise ValueError(
                "meta.redistribute is for A2C and PPO, since a replay would keep old estimates "
                f"of the reward. Set meta.redistribute=false for algo={self.algo}"
            )
        return self

    @model_validator(mode="after")
    def _unroll_is_possible(self) -> Self:
        if self.algo != "ppo" or not self.learns_by_meta_gradient:
            return self
        minibatches = self.env.num_envs * self.ppo.rollout_steps // self.ppo.minibatch_size
        if self.meta.unroll > minibatches * self.ppo.epochs:
            raise ValueError(
                f"meta.unroll is {self.meta.unroll}, but PPO takes only "
                f"{minibatches * self.ppo.epochs} steps on a rollout. Lower it"
            )
        if self.meta.outer_data == "held_out" and self.meta.unroll >= minibatches:
            raise ValueError(
                f"meta.outer_data=held_out needs more than meta.unroll = {self.meta.unroll} "
                f"minibatches in a rollout, and there are {minibatches}. Lower ppo.minibatch_size"
            )
        return self
