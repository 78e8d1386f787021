"""The copies of a batched simulator. Their steps stay on its device until a rollout is whole."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lirpg import seeding
from lirpg.envs.info import SUCCESS_KEYS
from lirpg.envs.simulators import simulator
from lirpg.envs.simulators.base import Steps, stacked
from lirpg.envs.source import Actor, Envs, Taken
from lirpg.envs.spaces import Spaces
from lirpg.errors import RunError, notify
from lirpg.members import Members
from lirpg.trees import mapped

_MOST_AHEAD = 256  # steps that one copy may be ahead of another, or one rollout if that is more


class Simulated(Envs):
    """For one member, since a process has one simulator."""

    def __init__(self, members: Members, spaces: Spaces, readers: Mapping[str, str]) -> None:
        super().__init__(members, spaces, readers)
        self.simulator = simulator(self.config)
        self.simulator.configure(self.config, readers)
        self.simulator.training = True
        self.ahead: Steps | None = None  # steps that were taken, and are in no rollout yet
        self.steps, self._told = 0, False

    def start(self, member: int) -> None:
        self.simulator.reset(seeding.integer(self.config.seed, "env", self.steps))
        unused, self.simulator.unused = self.simulator.unused, []
        self.ahead = stacked(unused) if unused else None

    def _policy(self, actor: Actor) -> Callable[[Tensor], Any]:
        state, device = mapped(itemgetter(0), actor.acting_state()), self.config.device
        memory, made = actor.memory, self.simulator

        def choose(obs: Tensor) -> Any:
            if memory:
                memory.acting = memory.acting * ~made.fresh.to(device)[:, None]
            if not (actor.choosers and made.takes_tensors):
                return actor.explore(obs.cpu().numpy()[None])[0]
            seen = obs.to(device, obs.dtype if self.spaces.bytes else torch.get_default_dtype())
            noise = self.members.tensor(actor.action_noise((len(obs),))[0])
            action, after = actor.choosers[0](state, seen, noise, memory and memory.acting[0])
            if memory:
                memory.acting = after[None]
            return action

        return choose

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

    def take(self, actor: Actor, steps: int) -> Taken:
        taken = mapped(lambda x: x.cpu().numpy()[None], self._take(self._policy(actor), steps))
        obs, action, next_obs, reward, terminated, over, _, info = taken
        stale = self.ahead is not None and len(self.ahead.real) > max(steps, _MOST_AHEAD)
        done, seen = over.copy(), self.simulator.columns.seen
        done[:, -1] |= stale
        info = {key: values.astype(np.float32) for key, values in info.items()}
        info = {key: np.zeros(over.shape, np.float32) for key in SUCCESS_KEYS if key in seen} | info
        self.steps, self.seen = self.steps + over.size, [set(seen)]
        if stale:
            self._catch_up()
        ends = terminated, over, done
        return self._checked(Taken(obs, action, next_obs, reward, *ends, info, None, stale))

    def _catch_up(self) -> None:
        """Steps that an old policy chose would otherwise pile up without end."""
        if not self._told:
            notify(
                f"some copies of {self.simulator.name} have spent far more steps on resets than "
                "others, so all start new episodes. AutoresetMode.SAME_STEP has no need of this"
            )
        self._told = True
        self.start(0)

    def snapshot(self, member: int) -> Any:
        """No simulator can be saved, so this is only what seeds the next."""
        return self.steps

    def restore(self, member: int, saved: Any) -> list[int]:
        self.steps = saved
        self.start(member)
        notify(
            "a batched simulator cannot be saved, so every copy starts a new episode, and any "
            "curriculum starts again. All that was learned is kept"
        )
        return list(range(self.count))

    def close(self) -> None:
        """The simulator itself stays open, for evaluation."""
        self.simulator.training = False
