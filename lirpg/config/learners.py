"""The table of learners, and the config section of each. It does not import torch."""

from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import Field

from lirpg.config.fields import (
    Count,
    Fraction,
    NonNegative,
    Positive,
    Ratio,
    Real,
    Reference,
    Section,
    Sizes,
    Whole,
)


class Entry(NamedTuple):
    learner: str  # module:Class
    sections: tuple[str, ...]  # of the config; the first is its `LearnerSettings`


LEARNERS = {
    "a2c": Entry("lirpg.learners.a2c:A2C", ("a2c",)),
    "ppo": Entry("lirpg.learners.ppo:PPO", ("ppo",)),
    "ddpg": Entry("lirpg.learners.ddpg:DDPG", ("ddpg",)),
    "td3": Entry("lirpg.learners.ddpg:TD3", ("ddpg", "td3")),
    "sac": Entry("lirpg.learners.sac:SAC", ("sac",)),
}


class LearnerSettings(Section):
    """What the rest of the program may ask of a learner's section. `name` is that section's."""

    off_policy: ClassVar[bool]

    def updates(self, steps: int, envs: int) -> float:
        """The number of gradient steps in a run."""
        raise NotImplementedError

    def check(self, name: str, envs: int) -> None:
        """Raise ValueError if no batch can be made."""

    def check_unroll(self, envs: int, unroll: int, held_out: bool) -> None:
        """Raise ValueError if so many steps cannot be differentiated through."""

    def lr_factor(self, progress: float) -> float:
        return 1.0


Optimizer = Literal["sgd", "adam", "rmsprop"] | Reference


class OnPolicySettings(LearnerSettings):
    off_policy: ClassVar[bool] = False

    rollout_steps: Count
    optimizer: Optimizer
    lr: Positive
    lr_schedule: Literal["constant", "linear"] = "constant"
    gae_lambda: Fraction
    normalize_advantage: bool
    entropy_coef: NonNegative
    value_coef: NonNegative = 0.5
    max_grad_norm: Positive | None = 0.5
    policy_loss: Reference | None = None

    def batch_size(self, envs: int) -> int:
        return envs * self.rollout_steps

    def updates(self, steps: int, envs: int) -> float:
        return steps / self.batch_size(envs)

    def check(self, name: str, envs: int) -> None:
        if self.normalize_advantage and self.batch_size(envs) == 1:
            raise ValueError(
                f"{name}.normalize_advantage needs a minibatch of at least 2 rows. "
                "Use a larger one, or turn it off"
            )

    def lr_factor(self, progress: float) -> float:
        return max(0.0, 1 - progress) if self.lr_schedule == "linear" else 1.0


class A2CSettings(OnPolicySettings):
    rollout_steps: Count = 5
    optimizer: Optimizer = "rmsprop"
    lr: Positive = 7e-4
    gae_lambda: Fraction = 1.0
    normalize_advantage: bool = False
    entropy_coef: NonNegative = 0.01


class PPOSettings(OnPolicySettings):
    rollout_steps: Count = 2048
    optimizer: Optimizer = "adam"
    lr: Positive = 3e-4
    gae_lambda: Fraction = 0.95
    normalize_advantage: bool = True
    entropy_coef: NonNegative = 0.0
    epochs: Count = 10
    minibatch_size: Count = 64
    clip: Positive = 0.2
    clip_value: bool = True

    def batch_size(self, envs: int) -> int:
        return self.minibatch_size

    def updates(self, steps: int, envs: int) -> float:
        return self.epochs * super().updates(steps, envs)

    def check(self, name: str, envs: int) -> None:
        if self.minibatch_size > (rows := envs * self.rollout_steps):
            raise ValueError(
                f"ppo.minibatch_size is {self.minibatch_size}, but a rollout has only {rows} "
                "steps (ppo.rollout_steps × env.num_envs). Lower the first or raise the others"
            )
        super().check(name, envs)

    def check_unroll(self, envs: int, unroll: int, held_out: bool) -> None:
        minibatches = envs * self.rollout_steps // self.minibatch_size
        if unroll > minibatches * self.epochs:
            raise ValueError(
                f"meta.unroll is {unroll}, but PPO takes only "
                f"{minibatches * self.epochs} steps on a rollout. Lower it"
            )
        if held_out and unroll >= minibatches:
            raise ValueError(
                f"meta.outer_data=held_out needs more than meta.unroll = {unroll} "
                f"minibatches in a rollout, and there are {minibatches}. Lower ppo.minibatch_size"
            )


class OffPolicySettings(LearnerSettings):
    off_policy: ClassVar[bool] = True

    hidden: Sizes = Field(default=[400, 300], min_length=1)
    actor_lr: Positive = 1e-3
    critic_lr: Positive = 1e-3
    batch_size: Count = 64
    buffer_size: Count = 1_000_000
    warmup_steps: Whole = 1000
    tau: Annotated[Positive, Field(le=1)] = 0.005
    n_step: Count = 1
    update_every: Ratio = 1

    def updates(self, steps: int, envs: int) -> float:
        return (steps - self.warmup_steps) / self.update_every

    def check(self, name: str, envs: int) -> None:
        if self.buffer_size < (least := envs * self.n_step):
            raise ValueError(
                f"{name}.buffer_size must be at least env.num_envs × {name}.n_step = {least}"
            )


class DDPGSettings(OffPolicySettings):
    loss: Literal["squared", "huber"] = "squared"
    noise: Literal["gaussian", "ou"] = "gaussian"
    noise_scale: NonNegative = 0.1
    ou_theta: Fraction = 0.15
    action_bounds: Literal["tanh", "invert"] = "tanh"


class TD3Settings(Section):
    """What `algo=td3` adds to the `ddpg` section."""

    twin_critics: bool = True
    policy_delay: Count = 2
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5


class SACSettings(OffPolicySettings):
    hidden: Sizes = Field(default=[256, 256], min_length=1)
    actor_lr: Positive = 3e-4
    critic_lr: Positive = 3e-4
    batch_size: Count = 256
    initial_temperature: Positive = 1.0
    target_entropy: Real | None = None  # minus the number of action dimensions
