"""Rollouts of a batched simulator. They stay on its device until they are whole."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.compilation.trees import mapped
from lirpg.config import Config
from lirpg.envs.collector import BatchCollector, Collected
from lirpg.envs.info import SUCCESS_KEYS
from lirpg.envs.rollout import tensor
from lirpg.envs.simulators import simulator
from lirpg.envs.simulators.base import Steps, stacked
from lirpg.envs.spaces import Spaces
from lirpg.envs.tensor_collector import Actor
from lirpg.errors import RunError, notify

_MOST_AHEAD = 256  # steps that one copy may be ahead of another, or one rollout if that is more


class SimulatorCollector(BatchCollector):
    def __init__(
        self, config: Config, spaces: Spaces, readers: Mapping[str, str], actor: Actor | None
    ) -> None:
        super().__init__(config, spaces, readers)
        self.simulator, self.actor = simulator(config), actor
        self.simulator.configure(config, readers)
        self.simulator.training = True
        self.ahead: Steps | None = None  # steps that were taken, and are in no rollout yet
        self.everyone, self._told = list(range(config.env.num_envs)), False

    def start(self) -> None:
        self._start(0)

    def _start(self, steps: int) -> None:
        self.simulator.reset(seeding.integer(self.config.seed, "env", steps))
        unused, self.simulator.unused = self.simulator.unused, []
        self.ahead, self.successes = stacked(unused) if unused else None, 0 * self.successes

    def _policy(self, act: Callable[[np.ndarray], np.ndarray]) -> Callable[[Tensor], Any]:
        actor, device = self.actor, self.config.device
        if not (actor and self.simulator.takes_tensors):
            return lambda obs: act(obs.cpu().numpy())
        state = actor.acting_state()

        def on_device(obs: Tensor) -> Tensor:
            seen = obs.to(device, obs.dtype if self.spaces.bytes else torch.get_default_dtype())
            return actor.sample_action(state, seen, tensor(actor.action_noise((len(obs),)), device))

        return on_device

    def _take(self, policy: Callable[[Tensor], Any], steps: int) -> Steps:
        """The next `steps` real steps of each copy.

        A copy that spends a step on its reset falls behind. The others cannot wait for it, so
        their further steps begin the next rollout.
        """
        made, taken = self.simulator, list[Steps]()
        if self.ahead is None and not made.skips:
            return stacked([made.step(policy(made.obs)) for _ in range(steps)])
        parts = [self.ahead] if self.ahead else []
        have = sum((part.real.sum(0) for part in parts), torch.zeros_like(made.fresh).long())
        while have.min() < steps:
            taken.append(made.step(policy(made.obs)))
            have += taken[-1].real
        whole = stacked(parts + ([stacked(taken)] if taken else []), torch.cat)
        if (~whole.real & (whole.over | (whole.reward != 0))).any():
            raise RunError(
                f"{made.name} paid a reward or ended an episode in the step after an end, so that "
                "step is not its reset. Set its metadata['autoreset_mode'] to the mode that it has."
            )
        rows = (~whole.real).byte().argsort(dim=0, stable=True)[: int(have.max())]
        copies = torch.arange(made.count, device=made.device)
        self.ahead = mapped(lambda x: x[rows[steps:], copies], whole) if len(rows) > steps else None
        return mapped(lambda x: x[rows[:steps], copies], whole)

    def collect(self, act: Callable[[np.ndarray], np.ndarray], steps: int) -> Collected:
        taken = mapped(lambda x: x.cpu().numpy(), self._take(self._policy(act), steps))
        obs, action, next_obs, reward, terminated, over, _, info = taken
        stale = self.ahead is not None and len(self.ahead.real) > max(steps, _MOST_AHEAD)
        done = over.copy()
        done[-1] |= stale
        info = {key: values.astype(np.float32) for key, values in info.items()}
        ends, seen = (terminated, over, done), self.simulator.columns.seen
        info = {key: np.zeros(over.shape, np.float32) for key in SUCCESS_KEYS if key in seen} | info
        collected = self._from_arrays((obs, action, next_obs), reward, *ends, info, seen)
        if stale:
            self._catch_up()
        return collected

    def _catch_up(self) -> None:
        """Steps that an old policy chose would otherwise pile up without end."""
        if not self._told:
            notify(
                f"some copies of {self.simulator.name} have spent far more steps on resets than "
                "others, so all start new episodes. AutoresetMode.SAME_STEP has no need of this"
            )
        self._told = True
        self.accounts.cut(self.everyone)
        self._start(self.accounts.steps)

    def _environments(self) -> Any:
        """No simulator can be saved, so this is only what seeds the next."""
        return self.accounts.steps

    def _restore(self, saved: Any) -> list[int]:
        self._start(saved)
        notify(
            "a batched simulator cannot be saved, so every copy starts a new episode, and any "
            "curriculum starts again. All that was learned is kept"
        )
        return self.everyone

    def close(self) -> None:
        """The simulator itself stays open, for evaluation."""
        self.simulator.training = False
