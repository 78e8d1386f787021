"""What `Agent.predict` does without noise, as one module that holds nothing but tensors."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from lirpg.agent.agent import Agent
from lirpg.envs.normalizers import CLIP
from lirpg.envs.tensor_spaces import Actions, Constants, Features, leaves, part_at
from lirpg.networks.actor_critic import ActorCritic
from lirpg.networks.memory import Remembered
from lirpg.networks.stochastic import SquashedActor
from lirpg.networks.views import View


class _Normalize(Constants):
    def forward(self, obs: Tensor) -> Tensor:
        return ((obs - self.mean) * self.scale).clamp(-CLIP, CLIP)


class Policy(nn.Module):
    """A batch of the environment's observations, as tensors, to a batch of its actions.

    A recurrent policy also takes its memory, and gives the next one after the actions.
    """

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        spaces, networks = agent._spaces, agent.networks
        parts, view = leaves(spaces.policy_space), View(spaces.obs, "policy")
        self.keys, self.shape = list(parts), tuple(map(int, view.space.shape or ()))
        self.features = nn.ModuleList(map(Features, parts.values()))
        self.normalize: nn.Module = nn.Identity()
        if numbers := agent._state.learner.normalizer.numbers:
            mean, scale = (view(torch.from_numpy(x))[0].numpy() for x in numbers)
            self.normalize = _Normalize(mean=mean, scale=scale)
        self.network = copy.deepcopy(networks["agent" if "agent" in networks else "actor"])
        reader: Any = self.network.policy if agent.config.network.memory else self.network
        reader.view = View(view.space, "policy")
        if "agent" in networks:
            del self.network.critic
        self.actions = Actions(spaces)
        self.cpu().eval().requires_grad_(False)

    def forward(self, obs: Any, state: Tensor | None = None) -> Any:
        parts = zip(self.keys, self.features, strict=True)
        rows = [features(part_at(obs, keys)) for keys, features in parts]
        seen = self.normalize(torch.cat(rows, 1).unflatten(1, self.shape))
        if state is None:
            return self.actions(self._choose(seen))
        policy, state = self.network(Remembered(seen, state), value=False, remember=True)
        return self.actions(policy.sample(torch.zeros(()))), state

    def _choose(self, seen: Tensor) -> Tensor:
        if isinstance(self.network, ActorCritic):
            return self.network(seen, value=False)[0].sample(torch.zeros(()))
        if isinstance(self.network, SquashedActor):
            return self.network(seen)[0]
        return self.network(seen).clamp(-1, 1)
