"""Rollouts of a `Task`, in which the policy and the environment are one compiled step."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import OrderEnforcing, TimeLimit
from torch import Tensor

from lirpg import seeding
from lirpg.compilation import Example, Scan
from lirpg.config import Config
from lirpg.envs.collector import BatchCollector, Collected
from lirpg.envs.factory import make
from lirpg.envs.guards import closed_after
from lirpg.envs.info import refuse_non_finite
from lirpg.envs.rollout import tensor
from lirpg.envs.spaces import Spaces
from lirpg.networks.layers import width
from lirpg.tasks.base import Family, Task, flattened
from lirpg.tasks.env import TaskEnv

Carry = tuple[Tensor, Tensor]  # the states, and each episode's age


class Actor(Protocol):
    """A learner whose acting is a pure function."""

    def acting_state(self) -> Any: ...

    def action_noise(self, shape: tuple[int, ...]) -> np.ndarray: ...

    def sample_action(self, state: Any, obs: Tensor, noise: Tensor) -> Tensor: ...


def tensor_task(config: Config, spaces: Spaces) -> tuple[Task, int] | None:
    """The task and its time limit, if nothing stands between it and the learner."""
    settings, actions = config.env, spaces.action_space
    wrapped = settings.factory or settings.wrappers or settings.terminal_on_life_loss
    plain = isinstance(actions, Box) or (isinstance(actions, Discrete) and actions.start == 0)
    if wrapped or settings.subprocess or spaces.bytes or not plain:
        return None
    limits: list[int] = []
    with closed_after(make(settings.model_copy(update={"reward_from": None})), settings.id) as env:
        while isinstance(env, TimeLimit | OrderEnforcing):  # all that `gym.make` itself adds
            limits += [env._max_episode_steps] if isinstance(env, TimeLimit) else []
            env = env.env
    if not (isinstance(env, TaskEnv) and isinstance(spaces.observation_space, Box)):
        return None
    return env.task, min(limits, default=2**62)


class TensorCollector(BatchCollector):
    pure = True

    def __init__(
        self,
        config: Config,
        spaces: Spaces,
        readers: Mapping[str, str],
        actor: Actor,
        task: Task,
        limit: int,
    ) -> None:
        super().__init__(config, spaces, readers)
        self.actor, self.task, self.limit = actor, task, limit
        self.rng = seeding.generator(config.seed, "env")
        self.scan = Scan(self._task_step)
        self.start()

    def _uniform(self, rng: np.random.Generator, *shape: int) -> Tensor:
        """One more number than a step needs, since a compiled function takes no empty tensor."""
        size = self.config.env.num_envs, self.task.reset_noise + self.task.step_noise + 1
        return tensor(rng.random((*shape, *size), np.float32), self.config.device)

    def start(self) -> None:
        noise = self._uniform(seeding.generator(self.config.seed, "env", 0))
        self.carry = self.task.reset(noise[:, : self.task.reset_noise]), noise[:, 0].long() * 0

    @torch.no_grad()
    def _task_step(self, acting: Any, carry: Carry, noise: tuple[Tensor, Tensor]) -> Any:
        task, (state, age), (chance, uniform) = self.task, carry, noise
        for_reset, for_step, _ = uniform.split([task.reset_noise, task.step_noise, 1], -1)
        obs = self._observe(state)
        action = self.actor.sample_action(acting, obs, chance)
        after, reward, terminated, info = task.step(state, self._decoded(action), for_step)
        truncated = age + 1 >= self.limit
        over = terminated | truncated
        fresh = (
            task.restart(after, for_reset) if isinstance(task, Family) else task.reset(for_reset)
        )
        carry = torch.where(over[:, None], fresh, after), (age + 1) * ~over
        info = flattened(info, reward.ndim)
        self.keys = list(info)
        # In one tensor, since each result of a compiled function has a cost of its own.
        numbers = [x.to(obs) for x in (reward, terminated, truncated, *info.values())]
        return carry, (obs, action, self._observe(after), torch.stack(numbers))

    def _observe(self, state: Tensor) -> Tensor:
        return self.task.observe(state).to(state).reshape(len(state), *self.spaces.obs.shape)

    def _decoded(self, action: Tensor) -> Tensor:
        """As `Spaces.decode_actions`, which is affine inside the bounds."""
        space: Any = self.spaces.action_space
        if not self.spaces.continuous:
            return action
        scaled = (self.spaces.bounded & self.spaces.rescale).reshape(space.shape)
        low, high = np.where(scaled, space.low, -1), np.where(scaled, space.high, 1)
        numbers = (high + low) / 2, (high - low) / 2, space.low, space.high
        centre, half, least, most = (action.new_tensor(x.tolist()) for x in numbers)
        return (centre + half * action.view(-1, *space.shape)).clamp(least, most)

    def examples(self) -> list[Example]:
        """It also learns which keys the task's `info` has."""
        shape = 1, self.config.env.num_envs, width(self.spaces.action)
        noise = (
            tensor(np.zeros(shape), self.config.device),
            self._uniform(np.random.default_rng(0), 1),
        )
        arguments = self.actor.acting_state(), self.carry, noise
        self.scan.eagerly(*arguments)
        return [(self.scan, arguments)]

    def collect(self, act: Callable[[np.ndarray], np.ndarray], steps: int) -> Collected:
        """`act` is not called, since the actor's own function is inside the step."""
        env = self.config.env
        chance = tensor(self.actor.action_noise((steps, env.num_envs)), self.config.device)
        noise = chance, self._uniform(self.rng, steps)
        if not hasattr(self, "keys"):
            self.examples()
        self.carry, results = self.scan(self.actor.acting_state(), self.carry, noise)
        obs, action, next_obs, numbers = (x.cpu().numpy() for x in results)
        reward, terminated, truncated, *values = np.ascontiguousarray(numbers.swapaxes(0, 1))
        info, over = dict(zip(self.keys, values, strict=True)), terminated + truncated > 0
        if key := env.reward_from:
            reward = refuse_non_finite(info.get(key, 0 * reward), key, "env.reward_from")
        return self._from_arrays(
            (obs, action, next_obs), reward, terminated > 0, over, over, info, info
        )

    def _environments(self) -> Any:
        return self.carry, self.rng, self.successes

    def _restore(self, saved: Any) -> list[int]:
        (state, age), self.rng, *successes = saved
        self.successes = sum(successes, 0 * self.successes)
        self.carry = state.to(self.config.device, copy=True), age.to(self.config.device, copy=True)
        return []
