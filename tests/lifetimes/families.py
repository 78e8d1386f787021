"""Small families, as a user would write them, and a tiny run over lifetimes."""

import random
from typing import ClassVar

import gymnasium as gym
import numpy as np
import torch

import lirpg
from lirpg.engine.building import open_envs
from lirpg.engine.iteration import iteration
from lirpg.training.preparing import state_for

HERE = "tests.lifetimes.families"
TINY = {
    "total_steps": 600,
    "compile": False,
    "log_every": 200,
    "env.kwargs": {"map": ["S.", ".."], "max_steps": 3},
    "lifetime.episodes": 4,
    "lifetime.parallel": 6,
    "lifetime.width": 6,
    "a2c.rollout_steps": 2,
    "a2c.lr": 1.0,
    "a2c.lr_schedule": "constant",
    "meta.unroll": 2,
}
OWN = {"env.factory": f"{HERE}:Doors", "env.kwargs": {}}
MLP = {"lifetime.agent": "mlp", "network.hidden": [5], "a2c.value_coef": 0.5}
PPO = {"algo": "ppo", "ppo.rollout_steps": 4, "ppo.minibatch_size": 2, "ppo.epochs": 2}
PPO |= {"ppo.lr": 0.05, "ppo.lr_schedule": "constant"}
NETWORK = MLP | {"lifetime.agent": "network", "a2c.lr": 0.1}
OWN_NETWORKS = NETWORK | {"network.policy": f"{HERE}:Policy", "network.critic": f"{HERE}:Critic"}


def tiny(*layers, **keys):
    merged = dict(TINY)
    for layer in (*layers, keys):
        merged |= layer
    return lirpg.load_config("lifetime/rooms", merged)


def started(*layers):
    state = state_for(tiny(*layers))
    open_envs(state)
    state.start(0)
    return state


def outer_steps(state, count=1):
    for _ in range(count * state.meta.span):
        iteration(state)


def played(state, count):
    """The next rollouts. The agents learn from them, η stays, and no life is replaced."""
    span, state.meta.span = state.meta.span, np.inf
    for _ in range(count):
        iteration(state)
    state.meta.span = span
    return tuple(lived for lived, _ in state.meta.window[-count:])


class Policy(torch.nn.Linear):
    def __init__(self, observation_space, action_space):
        super().__init__(observation_space.shape[0], action_space.n)


class Critic(torch.nn.Sequential):
    def __init__(self, observation_space, action_space):
        first = torch.nn.Linear(observation_space.shape[0], 3)
        super().__init__(first, torch.nn.LayerNorm(3), torch.nn.Linear(3, 1))


class Bandit(lirpg.Family):
    """One of two arms pays 1."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    max_steps, reset_noise = 1, 1

    def new_task(self, noise):
        return (noise > 0.5).to(noise.dtype)

    def restart(self, state, noise):
        return state

    def step(self, state, action, noise):
        return state, (state[..., 0] == action).to(state.dtype), action >= 0, {}

    def observe(self, state):
        return torch.ones_like(state)


lirpg.tasks.register("LifeBandit-v0", Bandit)


class Doors(gym.Env):
    """Plain gymnasium: two steps, of which the second opens a door. One door pays for a life."""

    lives: ClassVar[list] = []  # the number of episodes that each has finished

    def __init__(self, continuous=False, unruly=False, global_rng=False):
        self.global_rng = global_rng
        self.observation_space, self.unruly = gym.spaces.Discrete(3), unruly
        self.action_space = gym.spaces.Discrete(2, start=1)
        if continuous:
            self.action_space = gym.spaces.Box(0, 3, ())
        self.door, self.count = 1, [0]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if options and options["new_task"]:
            draw = np.random.randint if self.global_rng else self.np_random.integers
            self.door, self.count = draw(1, 3), [0]
            self.lives.append(self.count)
        self.place = 0
        return 0, {}

    def step(self, action):
        assert self.place < 2 and np.asarray(action) in self.action_space
        self.place += 1
        self.count[0] += (ended := self.place == 2)
        reward = float(ended and round(float(action)) == self.door)
        reward += self.unruly * random.SystemRandom().random()
        return self.place, reward, ended, False, {"hint": 0.25 * self.place}


class Corridor(gym.Env):
    """Four cells in a row. Every action moves on, and pays 1."""

    observation_space, action_space = gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(4)

    def __init__(self, terminates):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.eye(4, dtype=np.float32)[0], {}

    def step(self, action):
        self.place += 1
        obs, over = np.eye(4, dtype=np.float32)[self.place], self.place == 3
        return obs, 1.0, over and self.terminates, over and not self.terminates, {}


class Running(lirpg.Term):
    """A learned multiple of the life's reward so far."""

    def __init__(self, *spaces):
        super().__init__(*spaces)
        self.gain = torch.nn.Parameter(torch.ones(()))

    def initial_memory(self):
        return torch.zeros(1)

    def forward(self, steps, memory):
        total = memory[:, 0] + steps.reward.cumsum(0)
        return self.gain * total, total[-1:].T


class Detached(Running):
    def forward(self, steps, memory):
        return self.gain.detach() * steps.reward, memory


class Hoarding(lirpg.Term):
    def forward(self, steps):
        return steps.reward

    def observe(self, steps):
        self.kept = steps.reward
