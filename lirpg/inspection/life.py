"""One new life under a run's reward: what it earned, where it went, and what it was offered."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lirpg.compilation.trees import mapped
from lirpg.lifetimes.eta import Memories
from lirpg.lifetimes.method import joined
from lirpg.lifetimes.trainer import LifetimeTrainer
from lirpg.rewards.term import Steps
from lirpg.tasks.grids import Grid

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


def typical_life(trainer: LifetimeTrainer) -> Story:
    """Of a few new lives, the one whose return is the median."""
    with trainer.new_lives(_CANDIDATES) as cohort:
        born = cohort.lives
        (steps, left), reward = joined(list(trainer.lived_out(cohort)))
    slot = int(np.argsort(cohort.returns.sum(1))[_CANDIDATES // 2])
    alive = left[:, slot] > 0
    steps, reward = mapped(lambda x: x[alive, slot, None], (steps, reward))
    lengths = np.diff(np.flatnonzero(steps.done[:, 0].numpy()), prepend=-1)
    rewards = np.array([float(part.mean()) for part in reward.split(lengths.tolist())])
    story = Story(cohort.returns[slot], lengths, rewards)
    grid = trainer.tensor_world and trainer.tensor_world.task
    if not isinstance(grid, Grid):
        return story
    state, memories, maps = born.world[slot], trainer.shared.fresh(1)[0], []
    for first, last in zip(lengths.cumsum() - lengths, lengths.cumsum(), strict=True):
        episode = mapped(lambda x, rows=slice(first, last): x[rows], steps)  # type: ignore[misc]
        visits = grid.occupancy(episode.next_obs).sum((0, 1))
        maps.append([visits, *_offers(trainer, grid, state, memories)])
        with torch.no_grad():
            _, memories = trainer.shared.reward(trainer.shared.params, episode, memories)
        state = grid.restart(state, state[:0])
    visits, offers, paying = torch.stack([torch.stack(x) for x in maps], 1).unflatten(2, grid.shape)
    return Story(*story[:3], grid, visits.numpy(), offers.numpy(), paying.numpy())


@torch.no_grad()
def _offers(
    trainer: LifetimeTrainer, grid: Grid, state: Tensor, memories: Memories
) -> tuple[Tensor, Tensor]:
    """For each cell, the mean reward of the moves into it, and of the environment's."""
    states = grid.everywhere(state)
    action = torch.arange(4).repeat(len(states))
    states = states.repeat_interleave(4, 0)
    after, paid, ended, info = grid.step(states, action, states[:, :0])
    known = {key: info.get(key, 0 * paid).to(paid) for key in trainer.info_keys}
    moves = Steps(grid.observe(states), action, grid.observe(after), paid, ended, ended, known)
    each = mapped(lambda x: x.expand(len(states), *x.shape[1:]), memories)
    reward, _ = trainer.shared.reward(trainer.shared.params, mapped(lambda x: x[None], moves), each)
    entered = grid.occupancy(moves.next_obs) * (grid.cell(after) != grid.cell(states))[:, None]
    return reward[0] @ entered / entered.sum(0), paid @ entered / entered.sum(0)
