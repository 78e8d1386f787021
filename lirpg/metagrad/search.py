"""Estimators that need no gradient: one run trains several agents, and compares their returns."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from lirpg import seeding
from lirpg.envs.accounts import Episodes
from lirpg.errors import UsageError
from lirpg.learners.base import Learner
from lirpg.meta.functional import trainable
from lirpg.metagrad.base import MetaLearner
from lirpg.metagrad.settings import from_free, to_free
from lirpg.rewards.evidence import nonzero
from lirpg.rewards.mixture import Mixture

_NETWORK_UNIT = 0.05  # the change in each of a network's parameters that counts as 1 in `eta`


class Search(MetaLearner):
    """A subclass writes `select`. The agents start alike, and draw the same random numbers.

    Agent 0 is the run's own: its episodes are logged, and it is the one that `lirpg.load` gives.
    `STATE` names the attributes that a checkpoint must hold.
    """

    population: ClassVar[int] = 8  # unless meta.population is set
    fewest: ClassVar[int] = 1

    def __init__(self, learner: Learner, reward: Mixture) -> None:
        super().__init__(learner, reward)
        self.rng = seeding.generator(self.config.seed, "outer")
        self.sigma, self.generation = self.config.meta.sigma, 0
        self._began, self._differed = 0, False  # whether any two scores have
        self._tally = np.zeros((2, self.members.count, self.config.copies))  # returns, episodes
        self._knee = nonzero(0.1 * abs(reward.start[0, reward.places]), 1.0)

    def begin(self) -> None:
        """Before the first step. Every agent but the first gets an η near the config's."""
        noise = self.rng.standard_normal(self.eta.shape)
        noise[0] = 0
        self.eta = self.eta + self.sigma * noise

    def select(self, scores: np.ndarray) -> None:
        """At the end of each generation, given each agent's mean return in it."""
        raise NotImplementedError(f"{type(self).__name__} must define select(scores)")

    def inherit(self, parents: Any) -> None:
        """Agent i takes the networks, optimiser, normaliser and η of agent `parents[i]`."""
        if np.shape(parents) not in ((), (count := self.members.count,)):
            raise UsageError(f"inherit takes one parent, or one for each of the {count} agents.")
        parents = np.broadcast_to(parents, self.members.count).copy()
        self.learner.inherit(parents)
        self.eta = self.eta[parents]

    def _networks(self, member: int) -> list[nn.Parameter]:
        own = self.reward.weighted[member]
        return [*trainable(own.gates).values(), *trainable(own.terms).values()]

    @property
    def eta(self) -> np.ndarray:
        """[agents, D], in units in which a change of 1 is about as large for each number.

        First come the learned weights, on a scale that is logarithmic, and linear near 0. Then come
        the free numbers of `meta.learn`, and last the parameters of any reward networks.
        """
        coef, agents = getattr(self.learner, "coef", None), range(self.members.count)
        columns = [np.arcsinh(self.reward.learned_values / self._knee)]
        for name in self.config.meta.learn:
            columns.append(to_free(name, getattr(coef, name)[:, None].double()).cpu().numpy())
        for alike in zip(*map(self._networks, agents), strict=True):
            columns.append(
                torch.stack(alike).detach().cpu().reshape(len(alike), -1).double().numpy()
                / _NETWORK_UNIT
            )
        copy = np.concatenate(columns, 1)
        copy.flags.writeable = False  # since a change in place would be lost
        return copy

    @eta.setter
    def eta(self, values: Any) -> None:
        """A weight stays within its bounds."""
        values, names = np.broadcast_to(values, self.eta.shape), self.config.meta.learn
        if self.config.meta.frozen:
            return
        weights, settings, rest = np.split(values, np.cumsum([len(self._knee), len(names)]), 1)
        self.reward.set_weights(self._knee * np.sinh(weights))
        for name, free in zip(names, settings.T, strict=True):
            self._set(name, from_free(name, torch.tensor(free)))
        for member, row in enumerate(self.members.tensor(_NETWORK_UNIT * rest)):
            own = self._networks(member)
            for weight, piece in zip(own, row.split([p.numel() for p in own]), strict=False):
                weight.detach().copy_(piece.view_as(weight))

    def _set(self, name: str, values: Any) -> None:
        learner: Any = self.learner
        learner.coef = learner.coef._replace(**{name: self.members.tensor(values)})

    def start(self, member: int) -> None:
        if self.members.count >= self.fewest:  # a check has only one agent
            self.begin()
            super().start(member)

    def across(self, episodes: Episodes) -> None:
        """Short episodes end first, so a score waits for every copy, and weighs them all alike.

        An episode counts if it began after the last selection, and outlasted the first rollout,
        which is played before the agent has learned anything from its new η.
        """
        (returns, counts), stride = self._tally, self.config.copies * self.members.team
        since = (episodes.step - self._began) // stride
        counted = (since >= episodes.length) & (since > self.learner.rollout_steps)
        places = episodes.member[counted], episodes.copy[counted]
        np.add.at(returns, places, episodes.total[counted])
        np.add.at(counts, places, 1)
        each = (self.members.steps - self._began) // self.members.count
        if each >= self.config.meta.interval and counts.all():
            self._began, self._tally = self.members.steps, np.zeros_like(self._tally)
            self.generation += 1
            scores = (returns / counts).mean(1)
            self._differed |= bool(np.ptp(scores))
            self.select(scores)

    def settings(self, member: int) -> dict[str, float]:
        learner: Any = self.learner
        return {name: float(getattr(learner.coef, name)[member]) for name in self.config.meta.learn}

    def metrics(self, member: int) -> dict[str, float]:
        return super().metrics(member) | {"meta/generation": self.generation}

    def unmoved(self, member: int) -> str | None:
        if self._differed:
            return None
        if self.generation:
            return (
                "in every generation, all the agents had the same score, so there was nothing to "
                "select by. Train for longer, or start from a reward that earns the objective"
            )
        return (
            "no generation ended, so nothing was selected. One takes meta.interval steps of each "
            "agent, and a whole episode of every copy: train for longer, or use fewer agents"
        )

    def state_dict(self, member: int) -> dict[str, Any]:
        """What the agents share is saved with the first."""
        shared = (*self.STATE, "rng", "generation", "_began", "_differed", "_tally")
        saved = {name: getattr(self, name) for name in shared if member == 0}
        return saved | {"settings": self.settings(member)}

    def load_state_dict(self, member: int, saved: dict[str, Any]) -> None:
        learner: Any = self.learner
        vars(self).update({name: value for name, value in saved.items() if name != "settings"})
        for name, value in saved["settings"].items():
            values = getattr(learner.coef, name).tolist()
            values[member] = value
            self._set(name, values)
