"""Where gymnasium, Stable-Baselines3 and rsl_rl put last observations, time limits and `info`.

The last two are known by their methods, so that neither library has to be imported.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from torch import Tensor

from lirpg.envs.simulators.base import Simulator, where
from lirpg.errors import UsageError

Stepped = tuple[Tensor, Tensor, Tensor, Tensor, Tensor, dict[str, Tensor]]


def kind_of(env: Any, name: str) -> type[Simulator]:
    if isinstance(env, VectorEnv):
        return Gymnasium
    if hasattr(env, "step_wait"):
        return StableBaselines
    if hasattr(env, "get_observations") and hasattr(env, "num_actions"):
        return RslRl
    managed = hasattr(getattr(env, "unwrapped", env), "reward_manager")
    fix = "Wrap it in RslRlVecEnvWrapper" if managed else "For one environment, use env.factory"
    raise UsageError(
        "env.vector_factory must return a gymnasium VectorEnv, or a VecEnv of Stable-Baselines3 "
        f"or of rsl_rl, but {name} returned a {type(env).__name__}. {fix}."
    )


class Gymnasium(Simulator):
    library = "gymnasium"

    def __init__(self, env: Any, name: str) -> None:
        super().__init__(env, name)
        try:
            self.observation_space = env.single_observation_space
            self.action_space = env.single_action_space
            self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        except (AttributeError, ValueError) as error:
            raise UsageError(f"{name} is not a whole VectorEnv: {error}.") from error
        # These two reset the copies that they are told to, which saves the step. Others, and
        # wrappers with statistics, would reset them all.
        if self.mode is AutoresetMode.NEXT_STEP and isinstance(env, SyncVectorEnv | AsyncVectorEnv):
            self.mode = AutoresetMode.DISABLED
        self.skips = self.mode is AutoresetMode.NEXT_STEP

    def _reset(self, seed: int) -> Any:
        return self.call(self.env, "reset", seed=seed, results=2)[0]

    def _step(self, action: Any) -> Stepped:
        seen, reward, ends, stops, info = self.call(self.env, "step", action, results=5)
        obs = next_obs = self.encode(seen)
        reward, terminated = self.columns.each(reward, "the reward"), self.flags(ends, "terminated")
        over, numbers = terminated | self.flags(stops, "truncated"), self.read(info)
        last = info.get("final_obs", info.get("final_observation"))
        if last is not None:  # which ManiSkill gives without always declaring its mode
            self.mode, self.skips = AutoresetMode.SAME_STEP, False
        if self.mode is AutoresetMode.NEXT_STEP:
            self.resetting = over
        elif self.mode is AutoresetMode.SAME_STEP:
            if isinstance(last, list) or getattr(last, "dtype", None) == np.dtype(object):
                last = [last[index] for index in over.nonzero().flatten().tolist()]
            next_obs, numbers = (
                self.ending(obs, over, last),
                self._before_reset(numbers, over, info),
            )
        elif over.any():
            options = {"reset_mask": over.cpu().numpy().copy()}
            first = self.call(self.env, "reset", options=options, results=2)[0]
            obs = where(over, self.encode(first), obs)
        return obs, next_obs, reward, terminated, over, numbers

    def _before_reset(
        self, numbers: dict[str, Tensor], over: Tensor, info: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        """Where a copy was reset, `info` is the reset's. In ManiSkill it is so for all copies."""
        if "final_info" not in info:
            return numbers
        last = self.read(info["final_info"])
        if "final_observation" in info:
            return last
        zero = torch.zeros_like(over, dtype=torch.float64)
        return {k: last.get(k, zero).where(over, numbers.get(k, zero)) for k in numbers | last}


class StableBaselines(Simulator):
    library = "Stable-Baselines3"

    def __init__(self, env: Any, name: str) -> None:
        super().__init__(env, name)
        if hasattr(env, "get_original_reward"):  # which any wrapper around it passes on
            raise UsageError(
                f"{name} has a VecNormalize, which would change the scores and be missing from the "
                "saved agent. Leave it out: a run has normalisers of its own."
            )
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def _reset(self, seed: int) -> Any:
        with suppress(NotImplementedError, AttributeError):  # an adapter may have no way to
            self.env.seed(seed)
        return self.call(self.env, "reset")

    def _step(self, action: Any) -> Stepped:
        seen, reward, dones, infos = self.call(self.env, "step", action, results=4)
        obs, over = self.encode(seen), self.flags(dones, "dones")
        ended = {index: infos[index] for index in over.nonzero().flatten().tolist()}
        last = [info.get("terminal_observation") for info in ended.values()]
        next_obs = self.ending(obs, over, None if any(one is None for one in last) else last)
        terminated = over.clone()
        terminated[[i for i, info in ended.items() if info.get("TimeLimit.truncated")]] = False
        numbers = self.columns.of_list(infos) | (self.read({}) if self.manager.weights else {})
        return obs, next_obs, self.columns.each(reward, "the reward"), terminated, over, numbers


class RslRl(Simulator):
    """It declares no spaces, and need not have a `reset`."""

    library, rescales = "rsl_rl", False

    def __init__(self, env: Any, name: str) -> None:
        super().__init__(env, name)
        self.device, self.takes_tensors = torch.device(getattr(env, "device", "cpu")), True
        self.first = self.call(env, "get_observations")
        self.observation_space = self._space(self.first)
        bound = getattr(env, "clip_actions", None) or np.inf
        self.action_space = Box(-bound, bound, (int(env.num_actions),))
        # Without it, mjlab shows the last observations, and waits to be told to reset.
        self.resets_itself = getattr(getattr(env, "cfg", None), "auto_reset", True)

    def _space(self, obs: Any) -> Space:
        if isinstance(obs, Mapping):
            return Dict({key: self._space(part) for key, part in obs.items()})
        if not (isinstance(obs, Tensor) and obs.shape[:1] == (self.count,)):
            found = tuple(obs.shape) if isinstance(obs, Tensor) else f"a {type(obs).__name__}"
            raise UsageError(
                f"get_observations() of {self.name} must return a TensorDict with {self.count} "
                f"rows in each group, as rsl_rl does from version 3, and gave {found}."
            )
        shape = tuple(obs.shape[1:])
        return (
            Box(0, 255, shape, np.uint8)
            if obs.dtype is torch.uint8
            else Box(-np.inf, np.inf, shape)
        )

    def groups(self, role: str) -> list[str]:
        """By the names that mjlab and Isaac Lab give them, so that no policy sees a critic's."""
        space = self.observation_space
        names = ("actor", "policy") if role == "policy" else ("critic",)
        return [name for name in names if isinstance(space, Dict) and name in space.spaces][:1]

    def reset(self, seed: int) -> None:
        super().reset(seed)
        if (ages := getattr(self.env, "episode_length_buf", None)) is not None:
            self.fresh = ~self.flags(ages, "episode_length_buf")

    def _reset(self, seed: int) -> Any:
        first, self.first = self.first, None
        if callable(getattr(self.env, "seed", None)):
            self.call(self.env, "seed", seed)
        if not hasattr(self.env, "reset"):
            return first
        result = self.call(self.env, "reset")
        obs = result[0] if isinstance(result, tuple) else result
        return self.call(self.env, "get_observations") if obs is None else obs

    def _step(self, action: Any) -> Stepped:
        seen, reward, dones, extras = self.call(self.env, "step", action, results=4)
        obs, reward = self.encode(seen), self.columns.each(reward, "the reward")
        over, numbers = self.flags(dones, "dones"), self.read(extras)
        late = self.flags(extras["time_outs"], "time_outs") if "time_outs" in extras else None
        next_obs = self.ending(obs, over, extras.get("final_obs")) if self.resets_itself else obs
        if not self.resets_itself and over.any():
            ids = over.nonzero().flatten()
            first = self.call(self.env.unwrapped, "reset", env_ids=ids, results=2)[0]
            obs = where(over, self.encode(first), obs)
        return obs, next_obs, reward, over if late is None else over & ~late, over, numbers
