"""A learned reward, for other libraries to train on."""

import copy
import os
from typing import Any

import gymnasium as gym

from lirpg.agent.agent import load
from lirpg.errors import UsageError


class RewardWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Pays `weight · r_in + extrinsic_weight · r`, with the frozen r_in of the run folder `run`.

    `info["intrinsic_reward"]` and `info["extrinsic_reward"]` hold the two parts, unweighted.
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
        self._agent._intrinsic()
        for name in ("observation_space", "action_space"):
            if (theirs := getattr(self._agent, name)) != getattr(env, name):
                raise UsageError(
                    f"the reward of {run} was learned on the {name} {theirs}, and this environment "
                    f"has {getattr(env, name)}. Wrap one like {self._agent.config.env.id}."
                )

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**kwargs)
        self._obs = copy.deepcopy(obs)
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, extrinsic, terminated, truncated, info = self.env.step(action)
        intrinsic = float(self._agent.intrinsic_reward(self._obs, action, obs))
        self._obs = copy.deepcopy(obs)
        reward = self._weights[0] * intrinsic + self._weights[1] * float(extrinsic)
        info = info | {"intrinsic_reward": intrinsic, "extrinsic_reward": extrinsic}
        return obs, reward, terminated, truncated, info
