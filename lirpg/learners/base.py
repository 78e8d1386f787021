"""What a trainer and a saved agent ask of any learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.compilation import Program
from lirpg.config import Config
from lirpg.envs.normalizers import Normalizer
from lirpg.envs.rollout import Rollout, tensor
from lirpg.envs.spaces import Spaces
from lirpg.meta.model import Model

Metrics = dict[str, Tensor]
Reward = Callable[[Rollout], Tensor]  # to [T, N]


def average(metrics: list[Metrics]) -> Metrics:
    """The mean of each metric, over the steps that have it."""
    if metrics and all(step is metrics[0] for step in metrics):
        return metrics[0]
    names = dict.fromkeys(name for step in metrics for name in step)
    return {n: torch.stack([step[n] for step in metrics if n in step]).mean() for n in names}


class Learner(ABC):
    """It holds the state and draws the batches. The maths is in `rule`, as pure functions."""

    # Where consecutive steps get their data: "minibatches" of one rollout, new "rollouts", or
    # a "replay".
    sampling: ClassVar[str]
    update_every = 1  # new transitions that earn a gradient step, at the least
    rollout_steps: int
    rule: Any

    def __init__(self, config: Config, spaces: Spaces) -> None:
        self.config, self.settings, self.spaces, self.steps = config, config.learner, spaces, 0
        normalize = config.env.normalize_obs
        if normalize == "auto":
            normalize = spaces.has_scale and not spaces.bytes and not config.off_policy
        self.normalizer = Normalizer(spaces.obs.shape, normalize and not spaces.bytes)
        self.action_rng = seeding.generator(config.seed, "actions")
        self.batch_rng = seeding.generator(config.seed, "batches")
        self.models: dict[str, Model] = {}

    def tensor(self, array: Any) -> Tensor:
        return tensor(array, self.config.device)

    def _ask(self, policy: Program[..., Any], params: Tensor, *arrays: np.ndarray) -> np.ndarray:
        action = policy.on_arrays(params, *arrays)
        if action is None:
            return policy(params, *map(self.tensor, arrays))[0].cpu().numpy()
        return action

    @property
    def lr_factor(self) -> float:
        return self.settings.lr_factor(self.steps / self.config.total_steps)

    @abstractmethod
    def act(self, obs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Actions for a batch of encoded observations, with no noise if there is no `rng`."""

    def explore(self, obs: np.ndarray) -> np.ndarray:
        """Actions to train on."""
        return self.act(obs, self.action_rng)

    @abstractmethod
    def learn(self, rollout: Rollout, reward: Reward) -> Metrics:
        """Take the steps that a new rollout earns."""

    def advance(self, rollout: Rollout) -> None:
        """After learning, which must see each observation just as the policy did when it acted."""
        self.normalizer.update(rollout.obs)
        self.steps += rollout.reward.size

    def hurry(self) -> None:  # noqa: B027 (most learners have no wait to skip)
        """Make the next rollout earn a step."""

    def cut(self, envs: list[int]) -> None:  # noqa: B027
        """These environments have dropped their episodes without finishing them."""

    def state_dict(self) -> dict[str, Any]:
        """All but the models."""
        return {
            "steps": self.steps,
            "normalizer": self.normalizer.state_dict(),
            "streams": [self.action_rng, self.batch_rng],
        }

    def start_from(self, saved: dict[str, Any]) -> None:
        """Take another run's networks and normaliser, and none of its progress."""
        self.normalizer.load_state_dict(saved["normalizer"])
        for name, model in self.models.items():
            model.load_weights(saved["models"][name]["weights"])

    def load_statistics(self, saved: dict[str, Any]) -> None:
        """Enough, with the models, to act."""
        self.steps = saved["steps"]
        self.normalizer.load_state_dict(saved["normalizer"])

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.load_statistics(saved)
        self.action_rng, self.batch_rng = saved["streams"]
