"""One step of any batched simulator, as tensors on its own device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from gymnasium import Space
from torch import Tensor

from lirpg.config import Config
from lirpg.envs.info import asked
from lirpg.envs.reward_manager import RewardManager
from lirpg.envs.simulators.columns import Columns, as_tensor
from lirpg.envs.spaces import Spaces
from lirpg.envs.tensor_spaces import Actions, Features, leaves, part_at
from lirpg.errors import RunError, describe


class Steps(NamedTuple):
    """Tensors [N, ...] of one step, or [T, N, ...] of several."""

    obs: Tensor  # encoded
    action: Tensor  # as the policy gave it
    next_obs: Tensor  # at an episode's end, its last observation
    reward: Tensor  # or what `env.reward_from` names
    terminated: Tensor
    over: Tensor  # by a termination or a time limit
    real: Tensor  # false where a copy spent the step on its reset
    info: dict[str, Tensor]


def stacked(steps: Sequence[Steps], join: Callable[..., Tensor] = torch.stack) -> Steps:
    """A key counts as 0 on the steps that lack it."""
    *columns, infos = zip(*steps, strict=True)
    info = {
        key: join([s.info[key] if key in s.info else torch.zeros_like(s.reward) for s in steps])
        for key in dict.fromkeys(key for each in infos for key in each)
    }
    return Steps._make((*map(join, columns), info))


def where(chosen: Tensor, these: Tensor, others: Tensor) -> Tensor:
    """For each copy."""
    return these.where(chosen.view(-1, *[1] * (these.ndim - 1)), others)


class Simulator(ABC):
    """A subclass knows one library's interface. `obs` is what the next action is chosen on."""

    skips = False  # whether a copy may spend a step on its reset
    rescales = True  # whether `env.rescale_actions` applies
    observation_space: Space
    action_space: Space
    obs: Tensor

    def __init__(self, env: Any, name: str) -> None:
        self.env, self.name, self.count = env, name, env.num_envs
        self.manager = RewardManager(env)
        self.training = False  # while a collector's episodes are under way
        self.device, self.takes_tensors = torch.device("cpu"), False
        self.unused: list[Steps] = []  # trial steps that no reset can take back

    def configure(self, config: Config, readers: Mapping[str, str] | None = None) -> None:
        """`readers` has the `info` keys that steps must hold, each with who asks for it."""
        self.config, self.readers = config, dict(readers or {})
        rescale = (config.env.rescale_actions and self.rescales) or config.off_policy
        spaces = self.observation_space, self.action_space
        keys = {role: own or self.groups(role) for role, own in config.network.reads.items()}
        self.spaces = Spaces(*spaces, rescale, config.network.channels, keys)
        self._parts = leaves(self.observation_space)
        self._use(self.device)

    def groups(self, role: str) -> list[str]:
        """The keys that the "policy" or the "critic" reads unless the config says. None is all."""
        return []

    def _use(self, device: torch.device) -> None:
        self.device, self._actions = device, Actions(self.spaces).to(device)
        self._features = [Features(part).to(device) for part in self._parts.values()]
        self.columns = Columns(asked(self.config.env, self.readers), self.name, self.count, device)

    def call(self, owner: Any, method: str, *args: Any, results: int = 0, **kwargs: Any) -> Any:
        try:
            result = getattr(owner, method)(*args, **kwargs)
        except (Exception, SystemExit) as error:
            raise RunError(f"{self.name} raised {describe(error)} in {method}().") from error
        if results and not (isinstance(result, tuple | list) and len(result) == results):
            raise RunError(
                f"{method}() of {self.name} must return {results} values, as {self.library} asks."
            )
        return result

    def _part(self, obs: Any, keys: tuple[Any, ...], rows: int) -> Tensor:
        shape, name = (rows, *(self._parts[keys].shape or ())), "".join(f"[{k!r}]" for k in keys)
        try:
            part = as_tensor(part_at(obs, keys))
            if [n for n in part.shape if n != 1] == [n for n in shape if n != 1]:
                return part.to(self.device).reshape(shape)
            problem = f"has the shape {tuple(part.shape)}"
        except (TypeError, ValueError, LookupError) as error:
            problem = f"cannot be read ({describe(error)})"
        raise RunError(f"the observation{name} of {self.name} {problem}, and must have {shape}.")

    def encode(self, obs: Any, rows: int | None = None) -> Tensor:
        """A new tensor, since a simulator reuses its buffers."""
        parts = [self._part(obs, keys, rows or self.count) for keys in self._parts]
        if self.spaces.bytes:
            return parts[0].to(torch.uint8, copy=True)
        flat = [features(part) for features, part in zip(self._features, parts, strict=True)]
        return torch.cat(flat, 1).unflatten(1, self.spaces.obs.shape)

    def ending(self, obs: Tensor, over: Tensor, last: Any) -> Tensor:
        """`obs`, with the `last` observations where an episode is over.

        Those are a batch, or a list of only them. If there are none, the one before stands in.
        """
        if not isinstance(last, list):
            return where(over, self.obs if last is None else self.encode(last), obs)
        return obs.index_put((over,), self.encode(_Batch(last), len(last))) if last else obs

    def reset(self, seed: int) -> None:
        """Afterwards, `fresh` says which copies are at the start of an episode."""
        obs = self._reset(seed % 2**30)  # each copy adds its number, and some take only a C int
        first = obs
        while isinstance(first, Mapping | tuple) and len(first):
            first = next(iter(first.values())) if isinstance(first, Mapping) else first[0]
        if isinstance(first, Tensor) and not self.takes_tensors:
            self.takes_tensors = True
            self._use(first.device)
        if obs is not None:
            self.obs, self.unused = self.encode(obs), []
            self.fresh = torch.ones(self.count, dtype=torch.bool, device=self.device)
            self.resetting = ~self.fresh  # the copies whose next step is only their reset

    def step(self, action: Any) -> Steps:
        dtype = torch.float32 if self.spaces.continuous else torch.int64
        action = as_tensor(action).to(self.device, dtype, copy=True)
        given, real = self._actions(action), ~self.resetting
        obs, next_obs, reward, terminated, over, info = self._step(
            given if self.takes_tensors else given.numpy()
        )
        if key := self.config.env.reward_from:
            # A term of a reward manager counts as it was paid, so that a cost stays a cost.
            named = info.get(key, torch.zeros_like(reward)) * (self.manager.weights.get(key) or 1)
            reward = named.where(real, reward)
        steps = Steps(self.obs, action, next_obs, reward, terminated, over, real, info)
        self.obs, self.fresh = obs, over | ~real
        return steps

    def read(self, info: Any) -> dict[str, Tensor]:
        """From a batch's `info`, beside which the terms of a reward manager count as keys."""
        if self.manager.weights and self.columns.asked and isinstance(info, Mapping):
            info = {**info, **self.manager.values()}
        return self.columns.of_batch(info)

    def flags(self, value: Any, what: str) -> Tensor:
        return self.columns.each(value, what, torch.bool)

    @property
    @abstractmethod
    def library(self) -> str: ...

    @abstractmethod
    def _reset(self, seed: int) -> Any:
        """The first observations, or None if it can only go on."""

    @abstractmethod
    def _step(self, action: Any) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, dict[str, Any]]:
        """The observation to go on from, and `next_obs`, `reward`, `terminated`, `over`, `info`."""


class _Batch:
    """Single observations, indexed as their batch would be."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items

    def __getitem__(self, key: Any) -> "_Batch":
        return _Batch([item[key] for item in self.items])

    def __array__(self, *_: Any, **__: Any) -> Any:
        return torch.stack([as_tensor(item) for item in self.items]).cpu().numpy()
