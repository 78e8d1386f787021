"""One new life under a run's reward: what it earned, where it went, and what it was offered."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lirpg.engine.iteration import TrainState
from lirpg.engine.new_lives import lived_out, new_lives
from lirpg.lifetimes.eta import LifeEta, Memories
from lirpg.rewards.term import Steps
from lirpg.tasks.grids import Grid
from lirpg.trees import joined, mapped

_CANDIDATES = 9


class Story(NamedTuple):
    """By episode. The maps are [episodes, height, width], and only a grid has them."""

    returns: np.ndarray
    lengths: np.ndarray
    rewards: np.ndarray  # the mean of what the agent was taught by
    grid: Grid | None = None
    visits: np.ndarray = np.zeros(0)
    offers: np.ndarray = np.zeros(0)  # the reward for entering a cell, as the episode began
    paying: np.ndarray = np.zeros(0)  # the environment's reward for it


def typical_life(run: TrainState) -> Story:
    """Of a few new lives, the one whose return is the median."""
    with new_lives(run, _CANDIDATES) as lives:
        envs, cohort, eta = lives.collector.envs, lives.meta.cohort, lives.meta.shared
        born = getattr(envs, "carry", None)
        rollouts = [mapped(lambda x: x[0], (*lived[:2], paid)) for lived, paid in lived_out(lives)]
    steps, left, reward = joined(rollouts)
    slot = int(np.argsort(cohort.returns.sum(1))[_CANDIDATES // 2])
    alive = left[:, slot] > 0
    steps, reward = mapped(lambda x: x[alive, slot, None], (steps, reward))
    lengths = np.diff(np.flatnonzero(steps.done[:, 0].numpy()), prepend=-1)
    rewards = np.array([float(part.mean()) for part in reward.split(lengths.tolist())])
    story = Story(cohort.returns[slot], lengths, rewards)
    if not (born and isinstance(grid := envs.task, Grid)):
        return story
    state, memories, maps = born[0][0, slot], eta.fresh(1)[0], []
    for first, last in zip(lengths.cumsum() - lengths, lengths.cumsum(), strict=True):
        episode = mapped(lambda x, rows=slice(first, last): x[rows], steps)  # type: ignore[misc]
        visits = grid.occupancy(episode.next_obs).sum((0, 1))
        maps.append([visits, *_offers(eta, grid, state, memories)])
        with torch.no_grad():
            _, memories = eta.reward(_own(eta), episode, memories)
        state = grid.restart(state, state[:0])
    visits, offers, paying = torch.stack([torch.stack(x) for x in maps], 1).unflatten(2, grid.shape)
    return Story(*story[:3], grid, visits.numpy(), offers.numpy(), paying.numpy())


def _own(eta: LifeEta) -> tuple[Tensor | None, Tensor]:
    return mapped(lambda x: x[0], eta.params)


@torch.no_grad()
def _offers(eta: LifeEta, grid: Grid, state: Tensor, memories: Memories) -> tuple[Tensor, Tensor]:
    """For each cell, the mean reward of the moves into it, and of the environment's."""
    states = grid.everywhere(state)
    action = torch.arange(4).repeat(len(states))
    states = states.repeat_interleave(4, 0)
    after, paid, ended, info = grid.step(states, action, states[:, :0])
    known = {key: info.get(key, 0 * paid).to(paid) for key in eta.mixture.readers}
    moves = Steps(grid.observe(states), action, grid.observe(after), paid, ended, ended, known)
    each = mapped(lambda x: x.expand(len(states), *x.shape[1:]), memories)
    reward, _ = eta.reward(_own(eta), mapped(lambda x: x[None], moves), each)
    entered = grid.occupancy(moves.next_obs) * (grid.cell(after) != grid.cell(states))[:, None]
    return reward[0] @ entered / entered.sum(0), paid @ entered / entered.sum(0)
