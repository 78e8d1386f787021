"""Copies of a `Task`, for which the policy and the environment are one compiled step."""

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import OrderEnforcing, TimeLimit
from torch import Tensor

from lirpg.compilation import Example, Scan
from lirpg.config import Config
from lirpg.envs.factory import make
from lirpg.envs.guards import closed_after
from lirpg.envs.source import Actor, Envs, Taken
from lirpg.envs.spaces import Spaces
from lirpg.members import Members
from lirpg.rows import row, with_row
from lirpg.tasks.base import Family, Task, flattened
from lirpg.tasks.env import TaskEnv

Carry = tuple[Tensor, Tensor]  # the states, and each episode's age


def tensor_task(config: Config, spaces: Spaces) -> tuple[Task, int] | None:
    """The task and its time limit, if nothing stands between it and the learner."""
    settings, actions = config.env, spaces.action_space
    # A factory may give each copy a task of its own, and only lives draw theirs in another way.
    own = settings.factory and not config.lifetime.episodes
    wrapped = own or settings.wrappers or settings.terminal_on_life_loss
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
    return env.task, min(limits, default=env.task.max_steps if settings.factory else 2**62)


class OnTensors(Envs):
    pure = True

    def __init__(
        self,
        members: Members,
        spaces: Spaces,
        readers: Mapping[str, str],
        actor: Actor,
        task: tuple[Task, int],
    ) -> None:
        super().__init__(members, spaces, readers)
        (self.task, self.limit), self.streams = task, members.streams("env")
        # A member's own task may hold constants that it drew as it was made.
        tasks = [self.task] if members.count == 1 else members.built(self._own_task)
        steps = (partial(self._task_step, *own) for own in zip(tasks, actor.choosers, strict=True))
        self.scan = Scan(members, [update_wrapper(step, self._task_step) for step in steps])
        self.names: list[str] = []  # of `info`, once a step has been taken or traced
        first = self._uniform(members.streams("env", 0))[..., : self.task.reset_noise]
        states = torch.stack([own.reset(noise) for own, noise in zip(tasks, first, strict=True)])
        self.carry: Carry = states, torch.zeros_like(states[..., 0]).long()

    def _own_task(self, _: int, config: Config) -> Task:
        found = tensor_task(config, self.spaces)
        assert found
        return found[0]

    def _uniform(self, streams: list[np.random.Generator], *shape: int) -> Tensor:
        """One more number than a step needs, since a compiled function takes no empty tensor."""
        size = *shape, self.count, self.task.reset_noise + self.task.step_noise + 1
        return self.members.tensor([rng.random(size, np.float32) for rng in streams])

    def start(self, member: int) -> None:
        """Its first states were drawn with it, since tracing a step needs them."""

    @torch.no_grad()
    def _task_step(
        self, task: Task, choose: Callable[..., Any], acting: Any, carry: Any, noise: Any
    ) -> Any:
        (state, age, memory), (chance, uniform) = carry, noise
        for_reset, for_step, _ = uniform.split([task.reset_noise, task.step_noise, 1], -1)
        obs = self._observe(task, state)
        action, memory = choose(acting, obs, chance, memory)
        after, reward, terminated, info = task.step(state, self._decoded(action), for_step)
        truncated = age + 1 >= self.limit
        over = terminated | truncated
        fresh = (
            task.restart(after, for_reset) if isinstance(task, Family) else task.reset(for_reset)
        )
        memory = None if memory is None else memory * ~over[:, None]
        carry = torch.where(over[:, None], fresh, after), (age + 1) * ~over, memory
        info = flattened(info, reward.ndim)
        self.names = list(info)
        # In one tensor, since each result of a compiled function has a cost of its own.
        numbers = [x.to(obs) for x in (reward, terminated, truncated, *info.values())]
        return carry, (obs, action, self._observe(task, after), torch.stack(numbers))

    def _observe(self, task: Task, state: Tensor) -> Tensor:
        return task.observe(state).to(state).reshape(len(state), *self.spaces.obs.shape)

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

    def _noise(self, actor: Actor, steps: int) -> tuple[Tensor, Tensor]:
        """For the actions, and for the task."""
        chance = self.members.tensor(actor.action_noise((steps, self.count)))
        return chance, self._uniform(self.streams, steps)

    def _arguments(self, actor: Actor) -> tuple[Any, Any]:
        return actor.acting_state(), (*self.carry, actor.memory and actor.memory.acting)

    def examples(self, actor: Actor) -> list[Example]:
        """Noise for no steps has the right shape, and leaves the streams as they are."""
        noise = (x.new_zeros(len(x), 1, *x.shape[2:]) for x in self._noise(actor, 0))
        return [(self.scan, (*self._arguments(actor), tuple(noise)))]

    def take(self, actor: Actor, steps: int) -> Taken:
        carry, results = self.scan(*self._arguments(actor), self._noise(actor, steps))
        self.carry = carry[:2]
        if actor.memory:
            actor.memory.acting = carry[2]
        obs, action, next_obs, numbers = (x.cpu().numpy() for x in results)
        reward, terminated, truncated, *values = np.ascontiguousarray(numbers.transpose(2, 0, 1, 3))
        info, over = dict(zip(self.names, values, strict=True)), terminated + truncated > 0
        self.seen = [set(self.names)] * self.members.count
        if key := self.config.env.reward_from:
            reward = self._column(info, key, "env.reward_from", reward)
        ends = terminated > 0, over, over
        return self._checked(Taken(obs, action, next_obs, reward, *ends, info, None))

    def snapshot(self, member: int) -> Any:
        return row((self.carry, self.streams), member)

    def restore(self, member: int, saved: Any) -> list[int]:
        self.carry, self.streams = with_row((self.carry, self.streams), member, saved)
        return []
