"""Learned weights in the PPO and A2C of Stable-Baselines3."""

import copy
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from torch import Tensor

from lirpg.errors import UsageError, notify, require
from lirpg.integrations.weights import RewardWeights

require("stable_baselines3", "sb3", "lirpg.integrations.sb3")

from stable_baselines3 import A2C, PPO  # noqa: E402
from stable_baselines3.common.callbacks import BaseCallback  # noqa: E402

_SAVED = "lirpg_weights"  # an attribute of the model, so that `save` and `load` carry it
_WIDTH = 36  # of a name in the terminal


class _Live:
    """Is pickled as the plain state of `reward`, so a saved model opens without lirpg."""

    def __init__(self, reward: RewardWeights) -> None:
        self.reward = reward

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.reward.state_dict(),)


class LearnWeights(BaseCallback):
    """The model trains on the weighted sum of `terms`. The arguments are `RewardWeights`'s."""

    model: PPO | A2C

    def __init__(
        self,
        terms: Mapping[str, Any],
        objective: str | None = None,
        *,
        rare: Iterable[str] = (),
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._build = partial(RewardWeights, terms, objective, rare=rare, meta=meta)
        self.reward = self._build(num_envs=1)  # so that bad terms are refused at once
        self._left_at: Any = None  # the observation after the last whole rollout
        # The terminal's table cuts long names short, and refuses two that then look the same.
        names = [f"terms/{name}/weight" for name in self.weights]
        self._shown = set({name[:_WIDTH]: name for name in names}.values())

    @property
    def weights(self) -> dict[str, float]:
        return dict(self.reward.weights)

    def _on_training_start(self) -> None:
        model = self.model
        if not isinstance(model, PPO | A2C):
            raise UsageError(f"LearnWeights works with PPO and A2C, not {type(model).__name__}.")
        if self._left_at is not model._last_obs:
            self.reward = self._build(
                num_envs=model.n_envs, gamma=model.gamma, gae_lambda=model.gae_lambda
            )
            if saved := getattr(model, _SAVED, None):
                self.reward.load_state_dict(copy.deepcopy(saved))
            setattr(model, _SAVED, _Live(self.reward))
            self.reward.skip(np.logical_not(np.asarray(model._last_episode_starts)))
        if normalizer := model.get_vec_normalize_env():
            self._moments, self._returns = normalizer.ret_rms.copy(), normalizer.returns.copy()

    def _on_step(self) -> bool:
        rewards, dones, infos = (self.locals[name] for name in ("rewards", "dones", "infos"))
        normalizer, self._left_at = self.model.get_vec_normalize_env(), None
        paid = normalizer.get_original_reward() if normalizer else rewards
        timed_out = np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)
        summed = self.reward.step(paid, dones & ~timed_out, dones & timed_out, infos)
        summed = summed.astype(np.promote_types(paid.dtype, np.float32))
        if normalizer:
            summed = self._normalized(normalizer, summed, dones)
        # The model goes on with this very array, and adds its bootstrap at a time limit to it.
        if rewards.dtype.kind == "f":
            rewards[:] = summed
        else:  # SubprocVecEnv leaves whole numbers whole, and only this changes a type in place
            rewards.__setstate__(summed.__reduce__()[2])
        return True

    def _normalized(self, normalizer: Any, summed: np.ndarray, dones: np.ndarray) -> np.ndarray:
        """VecNormalize has just counted the environment's reward. Put the sum in its place."""
        if normalizer.training:
            self._returns = self._returns * normalizer.gamma + summed
            self._moments.update(self._returns)
        self._returns[dones] = 0
        normalizer.ret_rms, normalizer.returns = self._moments.copy(), self._returns.copy()
        return normalizer.normalize_reward(summed)

    def _log_prob(self, actions: Tensor, *parts: Tensor) -> Tensor:
        model, stored = self.model, self.model.rollout_buffer.observations
        actions, seen = actions.to(model.device).float(), [x.to(model.device) for x in parts]
        obs = dict(zip(stored, seen, strict=True)) if isinstance(stored, dict) else seen[0]
        if isinstance(model.action_space, Discrete):
            actions = actions.long().flatten()
        return model.policy.get_distribution(obs).log_prob(actions)

    def _on_rollout_end(self) -> None:
        model, buffer = self.model, self.model.rollout_buffer
        obs = buffer.observations
        inputs = buffer.actions, *(obs.values() if isinstance(obs, dict) else [obs])
        parameters = model.policy.parameters()
        self.reward.update(self._log_prob, parameters, inputs, buffer.advantages, buffer.values)
        self._left_at = model._last_obs
        for name, value in self.reward.metrics().items():
            self.logger.record(name, value, None if name in self._shown else ("stdout", "log"))

    def _on_training_end(self) -> None:
        if self.reward.waiting:
            notify(
                "there was no evidence that the objective depends on any term, so the weights are "
                "as they started. It takes some dozens of episodes that differ in their score"
            )
