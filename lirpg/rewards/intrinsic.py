"""A run's intrinsic reward: its source, and how transitions are presented to that source."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.config import Config
from lirpg.config.loading import validate
from lirpg.envs.normalizers import Normalizer
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.errors import UsageError
from lirpg.networks.custom import construct, shaped
from lirpg.networks.layers import to_float
from lirpg.rewards.bonuses import RND, Constant, Count
from lirpg.rewards.learned import Eta, Learned
from lirpg.rewards.redistribute import Redistribute
from lirpg.rewards.source import RewardSource, Steps, load_weights, memory, recall

_SOURCES: dict[str, Any] = {
    "lirpg": Learned,
    "constant": Constant,
    "count": Count,
    "rnd": RND,
    "redistribute": Redistribute,
}


def tensor(array: np.ndarray, device: str) -> Tensor:
    """Floats take torch's default type, which is how `lirpg check` runs in float64."""
    if array.dtype.kind == "f":
        wide = torch.get_default_dtype() is torch.float64
        array = array.astype(np.float64 if wide else np.float32, copy=False)
    return torch.from_numpy(array) if device == "cpu" else torch.from_numpy(array).to(device)


class Intrinsic:
    """`saved` is another run's `export()`. That reward keeps its own normaliser, unchanged."""

    def __init__(
        self, config: Config, spaces: Spaces, normalizer: Normalizer, saved: dict[str, Any] | None
    ) -> None:
        self.device, self.spaces = config.device, spaces
        self.frozen = saved is not None and config.intrinsic.frozen
        self.normalizer, self.own_spaces, self.design = normalizer, spaces, config
        if saved is not None:
            self.normalizer = Normalizer(spaces.obs.shape, enabled=False)
            self.own_spaces = Spaces.from_state_dict(saved["spaces"])
            self.design = _design(validate(saved["config"]), config, self.own_spaces, spaces)
        with seeding.torch_stream(config.seed, "reward"):
            self.source = _source(self.design, self.own_spaces).to(config.device).eval()
            if isinstance(self.source, Redistribute):
                self.source.normalize = self.normalizer
            self.eta: Eta | None = None
            if saved is not None:
                self.load_snapshot(saved)
            if config.learns_by_meta_gradient:
                assert isinstance(self.source, Learned)
                self.eta = Eta(self.source, config)

    def inputs(self, obs: np.ndarray, action: np.ndarray) -> tuple[Tensor, Tensor]:
        """A flat batch, as the source takes it."""
        return self.observations(obs), self.actions(action)

    def actions(self, action: np.ndarray) -> Tensor:
        if self.spaces.continuous and self.own_spaces.rescale != self.spaces.rescale:
            action = self.own_spaces.encode_actions(self.spaces.decode_actions(action), len(action))
        return tensor(action, self.device)

    def observations(self, obs: np.ndarray) -> Tensor:
        return tensor(obs if self.source.raw_observations else self.normalizer(obs), self.device)

    def _flat(self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> list[Tensor]:
        shape = (-1, *self.spaces.obs.shape)
        action = action.reshape(-1, *(self.spaces.action.shape or ()))
        seen, taken = self.inputs(obs.reshape(shape), action)
        return [to_float(seen), taken, to_float(self.observations(next_obs.reshape(shape)))]

    @torch.no_grad()
    def __call__(self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> Tensor:
        """r_in, with the leading dimensions of its arguments."""
        if self.eta:
            self.eta.synced()
        inputs = self._flat(obs, action, next_obs)
        reward = shaped(self.source(*inputs), (len(inputs[0]),), "intrinsic.source")
        leading = obs.shape[: obs.ndim - len(self.spaces.obs.shape)]
        return reward.to(inputs[0]).reshape(leading)

    def observe(self, rollout: Rollout) -> None:
        if self.frozen or type(self.source).observe is RewardSource.observe:
            return
        flat = self._flat(rollout.obs, rollout.action, rollout.next_obs)
        if isinstance(self.source, Redistribute):
            flat[0] = to_float(tensor(rollout.obs, self.device)).flatten(0, 1)
        # Copies, because a source may keep or change what it is given.
        parts = [part.unflatten(0, rollout.paid.shape).clone() for part in flat]
        parts += [tensor(x.copy(), self.device) for x in (rollout.paid, rollout.pays, rollout.done)]
        self.source.observe(Steps._make((*parts, rollout.scale)))

    def cut(self, envs: list[int]) -> None:
        if isinstance(self.source, Redistribute):
            self.source.cut(envs)

    def snapshot(self) -> dict[str, Any]:
        """All that scoring needs, given a source of the same design."""
        if self.eta:
            self.eta.synced()
        return {"weights": self.source.state_dict(), "normalizer": self.normalizer.state_dict()}

    def load_snapshot(self, saved: dict[str, Any]) -> None:
        load_weights(self.source, saved["weights"])
        self.normalizer.load_state_dict(saved["normalizer"])

    def export(self) -> dict[str, Any]:
        """All that another run needs to build this reward."""
        design = self.design.model_dump(exclude={"run_dir"})
        return {"config": design, "spaces": self.own_spaces.state_dict(), **self.snapshot()}

    def state_dict(self) -> dict[str, Any]:
        return {**self.export(), "memory": memory(self.source)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.load_snapshot(saved)
        recall(self.source, saved["memory"])
        if isinstance(self.source, Redistribute) and "keeps_raw" not in saved["memory"]:
            self.source.obs = self.normalizer.inverse(self.source.obs)


def _source(config: Config, spaces: Spaces) -> RewardSource:
    if own := config.intrinsic.source:
        return construct(own, "intrinsic.source", spaces.obs, spaces.action, RewardSource)
    return _SOURCES[config.intrinsic.kind](spaces.obs, spaces.action, config)


def _design(origin: Config, config: Config, theirs: Spaces, ours: Spaces) -> Config:
    """The config that shapes a saved reward's network, once it is known to suit this run."""
    run = config.intrinsic.load_from
    for name in ("observation_space", "action_space"):
        if getattr(theirs, name) != getattr(ours, name):
            raise UsageError(
                f"intrinsic.load_from: the reward of {run} was learned on the {name} "
                f"{getattr(theirs, name)}, and {config.env.id} has {getattr(ours, name)}. "
                f"Use an environment with the spaces of {origin.env.id}."
            )
    if (kind := origin.intrinsic.kind) != config.intrinsic.kind:
        raise UsageError(
            f"the reward of {run} is of kind {kind}. "
            f"Set intrinsic.kind={kind} in the same place as intrinsic.load_from."
        )
    origin.env.num_envs, origin.intrinsic.lr = config.env.num_envs, config.intrinsic.lr
    return origin
