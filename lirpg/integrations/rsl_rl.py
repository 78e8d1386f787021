"""Learned weights in the PPO of rsl_rl, which Isaac Lab and mjlab train with."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lirpg.envs.reward_manager import RewardManager
from lirpg.errors import UsageError, require
from lirpg.integrations.settings import with_defaults
from lirpg.integrations.weights import RewardWeights

require("rsl_rl.algorithms", "rsl-rl", "lirpg.integrations.rsl_rl")

from rsl_rl import algorithms  # noqa: E402

_SAVED = "lirpg_weights"
_LOGGED = "/weight", "/mean"  # the runner prints all that it logs, and a robot has twenty terms


def _managed(terms: Any, manager: RewardManager) -> Any:
    """`terms`, starting from the manager's weights. With none, all of the manager's."""
    if terms is None and not manager.weights:
        raise UsageError(
            "the environment has no reward manager, so the algorithm's config must name the terms "
            'in its extras, as in "terms": {"speed": {}}.'
        )
    if not isinstance(terms, Mapping):
        return manager.terms() if terms is None else terms
    found = {name: with_defaults(term) for name, term in terms.items()}
    for name, term in found.items():
        if isinstance(term, dict) and (key := term.get("key") or name) in manager.weights:
            manager.refuse_if_off(key)
            term.setdefault("weight", manager.weights[key])
    return found


class PPO(algorithms.PPO):
    """Trains on the weighted sum of `terms`, from a reward manager or from `extras`.

    The four arguments that rsl_rl's own class lacks are `RewardWeights`'s.
    """

    def __init__(
        self,
        *args: Any,
        terms: Mapping[str, Any] | None = None,
        objective: str | None = None,
        rare: Iterable[str] = (),
        meta: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._terms, self._objective = terms, objective
        self._build = partial(
            RewardWeights, gamma=self.gamma, gae_lambda=self.lam, rare=rare, meta=meta
        )

    @staticmethod
    def construct_algorithm(obs: Any, env: Any, cfg: dict[str, Any], device: str) -> "PPO":
        algorithm: PPO = algorithms.PPO.construct_algorithm(obs, env, cfg, device)
        algorithm._attach(env)
        return algorithm

    def _attach(self, env: Any) -> None:
        self._env, self._manager = env, (manager := RewardManager(env))
        manager.refuse_if_off(self._objective)
        # A manager's term is the objective as it is paid, so that less of a cost is better.
        key = None if self._objective in manager.weights else self._objective
        self.reward = self._build(_managed(self._terms, manager), key, num_envs=env.num_envs)
        self._ages: Any = 0  # of the episodes, as we last saw them

    @property
    def weights(self) -> dict[str, float]:
        return dict(self.reward.weights)

    def train_mode(self) -> None:
        """`learn` calls this after it has given the episodes random ages, if it does."""
        super().train_mode()
        self.reward.skip(self._ages_now() != self._ages)

    def _ages_now(self) -> Tensor:
        """The runner needs them only to make them random, so an environment may have none."""
        return torch.as_tensor(getattr(self._env, "episode_length_buf", 0)).clone()

    def process_env_step(
        self, obs: Any, rewards: Tensor, dones: Tensor, extras: dict[str, Any]
    ) -> None:
        manager, ended = self._manager, dones.bool()
        late = extras["time_outs"].to(ended) if "time_outs" in extras else torch.zeros_like(ended)
        if self._objective and self._objective in manager.weights:
            rewards = manager.paid()[self._objective].to(rewards.device)
        summed = self.reward.step(
            rewards, ended & ~late, ended & late, {**extras, **manager.values()}
        )
        if self.storage.step == 0:  # the runner's logger reads `extras` next
            section = "episode" if "episode" in extras else "log"
            logged = {k: v for k, v in self.reward.metrics().items() if k.endswith(_LOGGED)}
            extras[section] = {**extras.get(section, {}), **logged}
        super().process_env_step(obs, summed, dones, extras)

    def _log_prob(self, obs: Any, actions: Tensor, *memory: Tensor) -> Tensor:
        """Of the uncompiled actor, since a compiled one has no second derivative."""
        actor = self.get_policy()
        if not memory:
            actor(obs, stochastic_output=True)
            return actor.get_output_log_prob(actions)
        # Each row is a sequence of one step, from the memory that it had.
        states = tuple(state.transpose(0, 1).contiguous() for state in memory)
        masks = torch.ones(1, len(actions), dtype=torch.bool, device=actions.device)
        with torch.backends.cudnn.flags(enabled=False):  # it has no second derivative either
            actor(obs[None], masks, states if states[1:] else states[0], stochastic_output=True)
        return actor.get_output_log_prob(actions)

    def update(self) -> dict[str, float]:
        storage, actor, reward = self.storage, self.get_policy(), self.reward
        memory = [state.transpose(1, 2) for state in storage.saved_hidden_state_a or ()]
        inputs, training = (storage.observations, storage.actions, *memory), actor.training
        actor.eval()  # so that no batch norm counts these rows
        reward.update(
            self._log_prob, actor.parameters(), inputs, storage.advantages, storage.values
        )
        actor.train(training)
        if self.is_multi_gpu:  # one policy needs one reward, so all take the first rank's
            shared = torch.tensor(list(self.weights.values()), dtype=torch.float64).to(self.device)
            torch.distributed.broadcast(shared, src=0)
            reward.weights = dict(zip(reward.weights, shared.tolist(), strict=True))
        self._ages = self._ages_now()
        return super().update()

    def save(self) -> dict[str, Any]:
        return super().save() | {_SAVED: self.reward.state_dict()}

    def load(self, loaded_dict: dict[str, Any], load_cfg: dict | None, strict: bool) -> bool:
        """The weights go with the critic, which has learned their reward."""
        if _SAVED in loaded_dict and (load_cfg is None or load_cfg.get("critic")):
            self.reward.load_state_dict(loaded_dict[_SAVED])
            self._ages = 0
        return super().load(loaded_dict, load_cfg, strict)
