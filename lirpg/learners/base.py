"""What the training loop, a saved agent and the gradient check ask of any learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.compilation import Program
from lirpg.config import Config, schema
from lirpg.envs.normalizers import Normalizer
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.meta.model import Model
from lirpg.rewards.intrinsic import Intrinsic, tensor

Metrics = dict[str, Tensor]
Example = tuple[Program[..., Any], tuple[Any, ...]]
# η ↦ (L_ex, ∇η L_ex), with everything else fixed.
MetaObjective = Callable[[Tensor], tuple[Tensor, Tensor]]


def average(metrics: list[Metrics]) -> Metrics:
    """The mean of each metric, over the steps that have it."""
    if len(metrics) == 1:
        return metrics[0]
    names = dict.fromkeys(name for step in metrics for name in step)
    return {n: torch.stack([step[n] for step in metrics if n in step]).mean() for n in names}


class Learner(ABC):
    rollout_steps: int

    def __init__(self, config: Config, spaces: Spaces, saved_reward: dict[str, Any] | None) -> None:
        self.config, self.spaces, self.steps = config, spaces, 0
        normalize = config.env.normalize_obs
        if normalize == "auto":
            normalize = spaces.has_scale and not spaces.bytes and not config.off_policy
        self.normalizer = Normalizer(spaces.obs.shape, normalize and not spaces.bytes)
        self.action_rng = seeding.generator(config.seed, "actions")
        self.batch_rng = seeding.generator(config.seed, "batches")
        self.outer_rng = seeding.generator(config.seed, "outer")
        self.models: dict[str, Model] = {}
        self.intrinsic: Intrinsic | None = None
        if config.intrinsic.kind != "none":
            self.intrinsic = Intrinsic(config, spaces, self.normalizer, saved_reward)
        self.eta = self.intrinsic.eta if self.intrinsic else None
        if self.eta:
            self.models["eta"] = self.eta
        self.decomposition: Intrinsic | None = None
        if self.eta and config.meta.redistribute:
            own = config.model_copy(update={"intrinsic": schema.Intrinsic(kind="redistribute")})
            self.decomposition = Intrinsic(own, spaces, self.normalizer, None)

    def tensor(self, array: Any) -> Tensor:
        return tensor(np.asarray(array), self.config.device)

    def _ask(self, policy: Program[..., Any], params: Tensor, *arrays: np.ndarray) -> np.ndarray:
        action = policy.on_arrays(params, *arrays)
        if action is None:
            return policy(params, *map(self.tensor, arrays))[0].cpu().numpy()
        return action

    @abstractmethod
    def act(self, obs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Actions for a batch of encoded observations, with no noise if there is no `rng`."""

    def explore(self, obs: np.ndarray) -> np.ndarray:
        """Actions to train on."""
        return self.act(obs, self.action_rng)

    def learn(self, rollout: Rollout) -> Metrics:
        if self.intrinsic:
            self.intrinsic.observe(rollout)
        if self.decomposition:
            self.decomposition.observe(rollout)
        metrics = self._update(rollout)
        # Last, so that the update saw each observation just as the policy had when it acted.
        self.normalizer.update(rollout.obs)
        self.steps += rollout.paid.size
        return metrics

    @abstractmethod
    def _update(self, rollout: Rollout) -> Metrics: ...

    def examples(self, rollout: Rollout) -> list[Example]:
        """Each program that training calls, with arguments like its own. Changes nothing."""
        examples = self._own_examples(rollout)
        if self.eta:
            state, lr = self.eta.state, self.tensor(self.config.meta.lr)
            examples.append((self.eta.step, (state.params.sin(), state, lr)))
        return examples

    @abstractmethod
    def _own_examples(self, rollout: Rollout) -> list[Example]: ...

    @abstractmethod
    def meta_objective(self, rollout: Rollout) -> MetaObjective:
        """One meta-step on `rollout`, by the code that training runs. Changes nothing."""

    def cut(self, envs: list[int]) -> None:
        """These environments have dropped their episodes without finishing them."""
        if self.intrinsic:
            self.intrinsic.cut(envs)
        if self.decomposition:
            self.decomposition.cut(envs)

    def state_dict(self) -> dict[str, Any]:
        extra = {"decomposition": self.decomposition.state_dict()} if self.decomposition else {}
        return extra | {
            "steps": self.steps,
            "models": {name: model.state_dict() for name, model in self.models.items()},
            "normalizer": self.normalizer.state_dict(),
            "intrinsic": self.intrinsic.state_dict() if self.intrinsic else None,
            "streams": [self.action_rng, self.batch_rng, self.outer_rng],
        }

    def load_weights(self, saved: dict[str, Any]) -> None:
        """Enough of a `state_dict` to act and to score."""
        self.steps = saved["steps"]
        self.normalizer.load_state_dict(saved["normalizer"])
        if self.intrinsic:
            self.intrinsic.load_state_dict(saved["intrinsic"])
        for name, model in self.models.items():
            model.load_state_dict(saved["models"][name])

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.load_weights(saved)
        if self.decomposition:
            self.decomposition.load_state_dict(saved["decomposition"])
        self.action_rng, self.batch_rng, self.outer_rng = saved["streams"]
