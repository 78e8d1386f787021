"""What A2C and PPO work out once for each rollout: log-probabilities, values and advantages."""

from typing import NamedTuple

import torch
from torch import Tensor

from lirpg.learners.policy_gradient import Batch
from lirpg.meta.model import Model
from lirpg.returns import gae


class View(NamedTuple):
    """A rollout as one critic sees it."""

    params: Tensor
    obs: Tensor  # the T·N rows, and then the next observation of each row in `stops`
    reward: Tensor  # [T, N]
    discount: Tensor  # [T, N]: γ, or 0 at a termination
    decay: Tensor  # [T, N]: γλ, or 0 where an episode or the rollout ends

    def advantage(self, values: Tensor, stops: Tensor) -> Tensor:
        """V(s′) is the next row's V(s), except in `stops`: at a time limit or the rollout's end."""
        reward, rows = self.reward, self.reward.numel()
        following = values[:rows].roll(-reward.shape[1]).index_copy(0, stops, values[rows:])
        value, following = values[:rows].view_as(reward), following.view_as(reward)
        return gae(reward, value, following, self.discount, self.decay).flatten()


class Estimator:
    def __init__(self, agent: Model, eta: Model | None) -> None:
        self.agent, self.eta = agent, eta

    @torch.no_grad()
    def advantages(
        self, mixed: View, extrinsic: View | None, action: Tensor, stops: Tensor
    ) -> tuple[Batch, Tensor | None]:
        """The rows to train on, and V_ex on them."""
        rows = len(action)
        policy, values = self.agent(mixed.params, mixed.obs)
        log_prob = policy._make((policy[0][:rows], policy[1])).log_prob(action)
        advantage = mixed.advantage(values, stops)
        data = Batch(mixed.obs[:rows], action, log_prob, values[:rows], advantage, None)
        if not (self.eta and extrinsic):
            return data, None
        _, values = self.eta(extrinsic.params, extrinsic.obs)
        return data._replace(extrinsic_advantage=extrinsic.advantage(values, stops)), values[:rows]
