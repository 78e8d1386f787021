"""One small task, alone and behind each interface of a batched simulator."""

from functools import partial

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from rsl_rl.env import VecEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize
from tensordict import TensorDict

MADE = []  # every simulator that `make` has returned
LIMIT = 6


class Walk(gym.Env):
    """Episodes depend only on the copy, their number and the actions. They end in both ways."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(
        {"place": spaces.Box(-np.inf, np.inf, (2,)), "secret": spaces.Box(-np.inf, np.inf, (1,))}
    )

    def __init__(self, index=0, edge=1.0, limits=None):
        self.index, self.edge, self.episode, self.t = index, edge, 0, 0
        self.limit = limits[index] if limits else LIMIT

    def obs(self):
        return {"place": np.float32([self.x, self.t]), "secret": np.float32([self.episode % 5])}

    def reset(self, *, seed=None, options=None):
        self.episode = 0 if seed is not None else self.episode + 1
        self.x, self.t = np.sin(3 * self.index + 7 * self.episode) / 2, 0
        return self.obs(), {"cost": 99.0}  # which no term may read

    def step(self, action):
        push = float(np.clip(action[0], -1, 1))
        self.x, self.t = self.x + push / 2, self.t + 1
        fell, late = bool(abs(self.x) > self.edge), self.t == self.limit
        info = {"cost": push**2, "deep": {"pair": np.array([0.0, self.x])}, "age": float(self.t)}
        info |= {"is_success": np.bool_(True)} if self.x > 0.6 else {}
        info |= {"bonus": 2.0} if fell or late else {}
        return self.obs(), float(np.float32(1 + self.x)), fell, late, info


def _tensors(value):
    if isinstance(value, dict):
        return {key: _tensors(part) for key, part in value.items()}
    return torch.as_tensor(value.astype(bool) if value.dtype == object else value)


class OnTensors(VectorEnv):
    """It gives the last observations as a whole batch, and reuses its buffers."""

    def __init__(self, builders, mode, maniskill=False):
        self.inner = SyncVectorEnv(builders, copy=False, autoreset_mode=AutoresetMode.DISABLED)
        if mode is AutoresetMode.NEXT_STEP:
            self.inner = SyncVectorEnv(builders, copy=False)
        self.num_envs, self.mode, self.maniskill = len(builders), mode, maniskill
        self.metadata = {} if maniskill else {"autoreset_mode": mode}
        self.single_observation_space = self.inner.single_observation_space
        self.single_action_space = self.inner.single_action_space

    def reset(self, *, seed=None, options=None):
        return tuple(map(_tensors, self.inner.reset(seed=seed, options=options)))

    def step(self, actions):
        obs, reward, fell, late, info = map(_tensors, self.inner.step(actions.numpy()))
        if self.mode is AutoresetMode.SAME_STEP and (over := fell | late).any():
            last, fell, late = {k: x.clone() for k, x in obs.items()}, fell.clone(), late.clone()
            obs, _ = self.reset(options={"reset_mask": over.numpy()})
            if self.maniskill:
                return obs, reward, fell, late, {"final_observation": last, "final_info": info}
            now = info | {"cost": info["cost"].masked_fill(over, 99)}
            info = now | {"final_obs": last, "final_info": info}
        return obs, reward, fell, late, info


class Legged(VecEnv):
    """All that rsl_rl asks for, and so no `reset`."""

    num_actions, max_episode_length, device, cfg = 1, LIMIT, "cpu", None

    def __init__(self, builders, final):
        self.inner = OnTensors(builders, AutoresetMode.SAME_STEP, maniskill=True)
        self.num_envs, self.final, self.obs = len(builders), final, self.inner.reset(seed=0)[0]
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long)

    def get_observations(self):
        return TensorDict(self.obs, [self.num_envs])

    def step(self, actions):
        self.obs, reward, fell, late, info = self.inner.step(actions)
        self.episode_length_buf = (self.episode_length_buf + 1) * ~(fell | late)
        extras = info.get("final_info", info) | {"time_outs": late & ~fell}
        if self.final and "final_observation" in info:
            extras["final_obs"] = TensorDict(info["final_observation"], [self.num_envs])
        return self.get_observations(), reward, (fell | late).long(), extras


KINDS = {
    **{f"sync {m.value}": partial(SyncVectorEnv, autoreset_mode=m) for m in AutoresetMode},
    **{f"torch {m.value}": partial(OnTensors, mode=m) for m in AutoresetMode},
    "async": AsyncVectorEnv,
    "wrapped": lambda builders: VectorWrapper(SyncVectorEnv(builders)),
    "maniskill": partial(OnTensors, mode=AutoresetMode.SAME_STEP, maniskill=True),
    "sb3": DummyVecEnv,
    "rsl_rl": partial(Legged, final=True),
    "rsl_rl without final_obs": partial(Legged, final=False),
}


def make(num_envs, kind="sb3", **kwargs):
    MADE.append(KINDS[kind]([partial(Walk, index, **kwargs) for index in range(num_envs)]))
    return MADE[-1]


class Grouped(Legged):
    def get_observations(self):
        groups = {"actor": self.obs["place"], "critic": torch.cat(list(self.obs.values()), 1)}
        return TensorDict(groups, [self.num_envs])


def grouped(num_envs):
    return Grouped([partial(Walk, index) for index in range(num_envs)], final=False)


def cartpoles(num_envs):
    return gym.make_vec("CartPole-v1", num_envs, "vector_entry_point")


def one(num_envs):
    return Walk()


def two(num_envs):
    return make(2)


def normalized(num_envs):
    return VecMonitor(VecNormalize(make(num_envs)))


def spoiled(num_envs, fault):
    env = make(num_envs, "torch SameStep")
    step = env.step

    def faulty(actions):
        obs, reward, fell, late, info = step(actions)
        if fault == "obs":
            obs = obs | {"place": obs["place"].T}
        info = {} if fault == "mode" else info
        return obs, reward[:1] if fault == "reward" else reward, fell, late, info

    env.step, env.metadata = faulty, {}
    return env
