"""A learned reward, for other libraries to train on."""

import copy
import math
import os
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from lirpg.agent.agent import load
from lirpg.config.rewards import EXTRINSIC
from lirpg.envs.gathering import Wanted, gather
from lirpg.envs.info import Awaited, Seen, number
from lirpg.envs.layers import layers
from lirpg.envs.rollout import Rollout
from lirpg.errors import UsageError


class RewardWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Pays `weight · r_in + extrinsic_weight · r`, with the frozen r_in of the run folder `run`.

    `info["intrinsic_reward"]` and `info["extrinsic_reward"]` hold the two parts, unweighted. For
    a run with `terms`, r_in is the weighted sum of all but the environment's reward. A reward's
    memory lasts until `reset(options={"new_task": True})`.
    """

    def __init__(
        self,
        env: gym.Env,
        run: str | os.PathLike[str],
        weight: float = 1.0,
        extrinsic_weight: float = 0.0,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, run=os.fspath(run), weight=weight, extrinsic_weight=extrinsic_weight
        )
        gym.Wrapper.__init__(self, env)
        self._agent, self._weights = load(run), (weight, extrinsic_weight)
        self._reward = self._agent._state.reward
        self._parts = [p for name, p in self._reward.components.items() if name != EXTRINSIC]
        if self._agent.config.terms:
            # In the environment's units, and in the proportions that the run's learner saw.
            (weights,), (factors,) = self._reward.weights, self._reward.factors
            self._sizes = list(zip(weights[1:], factors[1:] / factors[0], strict=True))
        else:
            self._sizes = [(1.0, self._agent._intrinsic().scale)]
        for name in ("observation_space", "action_space"):
            if (theirs := getattr(self._agent, name)) != getattr(env, name):
                raise UsageError(
                    f"the reward of {run} was learned on the {name} {theirs}, and this environment "
                    f"has {getattr(env, name)}. Wrap one like {self._agent.config.env.id}."
                )
        config, readers = self._agent.config, self._reward.readers
        gather(layers(env), Wanted.of(config, readers))
        this = config.env.model_copy(
            update={"id": f"this {type(env.unwrapped).__name__}", "num_envs": 1}
        )
        self._seen, self._awaited = Seen(readers), Awaited(this, readers, math.inf)
        self._steady = self._agent._collected["steady"]
        self._steps = self._episodes = 0
        self._forget()

    def _forget(self) -> None:
        for part in self._reward.components.values():
            part.memory = part.fresh_memory(1)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**kwargs)
        if (kwargs.get("options") or {}).get("new_task"):
            self._forget()
        self._seen.note(info)
        self._obs = copy.deepcopy(obs)
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, extrinsic, terminated, truncated, info = self.env.step(action)
        seen = self._agent._transition(self._obs, action, obs)[0]
        flags = np.array([True, terminated, terminated or truncated], bool)[:, None, None]
        read = {k: np.full((1, 1), number(info, k, by)) for k, by in self._reward.readers.items()}
        if self._awaited.missing:
            self._await(info, terminated or truncated)
        paid = np.full((1, 1), extrinsic, float)
        step = Rollout(seen[0][None], seen[1][None], seen[2][None], paid, *flags)
        intrinsic = self._score(step._replace(info=read))
        self._obs = copy.deepcopy(obs)
        reward = self._weights[0] * intrinsic + self._weights[1] * float(extrinsic)
        parts = {"intrinsic_reward": intrinsic, "extrinsic_reward": extrinsic}
        info = {**info, **parts} if isinstance(info, Mapping) else parts
        return obs, reward, terminated, truncated, info

    def _await(self, info: Any, over: bool) -> None:
        self._seen.note(info)
        self._steps, self._episodes = self._steps + 1, self._episodes + bool(over)
        # An episode may never end, so a thousand steps count as one.
        episodes = self._episodes + self._steps // 1000
        self._awaited.check(self._seen, self._steps, episodes, due=self._steady)

    @torch.no_grad()
    def _score(self, step: Rollout) -> float:
        memories = ((part.name, part.memory) for part in self._parts if part.memory is not None)
        remembered = {f"memory/{name}": memory.numpy()[None] for name, memory in memories}
        step, total = step._replace(info={**step.info, **remembered}), 0.0
        for part, (weight, factor) in zip(self._parts, self._sizes, strict=True):
            value, part.memory = part.score(step)
            if part.gate:
                weight += part.unit * float(part.gate(part.normalized(step.obs)))
            total += float(value * (weight * factor))
        return total
