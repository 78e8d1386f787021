"""E3B (Henaff et al., 2022): a bonus for a state unlike those of the episode so far."""

from typing import Any

import torch
from torch import Tensor, nn

from lirpg.networks.distributions import Categorical
from lirpg.networks.layers import Trunk, choices, mlp, width
from lirpg.rewards.moments import Moments
from lirpg.rewards.term import BuiltIn, Context, Steps


class E3B(BuiltIn):
    """r = φ(s′)ᵀ C⁻¹ φ(s′) / σ, where C = λ I + Σ φ(s) φ(s)ᵀ over the episode's earlier states.

    φ learns to predict the action between two states, so it keeps what the agent can change.
    σ is the deviation of the bonuses so far. The memory is C⁻¹.
    """

    BATCH, FEATURES, RIDGE = 256, 64, 0.1

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        trunk, self.choices = Trunk(context.observation_space), choices(context.action_space)
        self.encoder = nn.Sequential(trunk, trunk.head(self.FEATURES, context.network, gain=1.0))
        sizes = [2 * self.FEATURES, 256, width(context.action_space)]
        self.inverse_dynamics = mlp(sizes, "relu", 1.0)
        self.optimizer = torch.optim.Adam(self.parameters(), context.settings.lr or 1e-3)
        self.bonuses = Moments()
        # `observe` is given no memory, and needs one to measure σ.
        self.followed = self.initial_memory().repeat(context.envs, 1, 1)

    def initial_memory(self) -> Tensor:
        return torch.eye(self.FEATURES) / self.RIDGE

    @torch.no_grad()
    def _bonus(self, steps: Steps, inverse: Tensor) -> tuple[Tensor, Tensor]:
        before, after = (
            self.encoder(obs.flatten(0, 1)).view(*steps.reward.shape, -1, 1)
            for obs in (steps.obs, steps.next_obs)
        )
        fresh, inverse, values = self.initial_memory().to(before), inverse.to(before), []
        for old, new, done in zip(before, after, steps.done, strict=True):
            u = inverse @ old
            inverse = inverse - u * u.mT / (1 + old.mT @ u)  # Sherman and Morrison's formula
            values.append((new.mT @ inverse @ new).flatten())
            inverse = torch.where(done[:, None, None], fresh, inverse)
        return torch.stack(values).clamp(min=0), inverse

    def _loss(self, obs: Tensor, action: Tensor, next_obs: Tensor) -> Tensor:
        guess = self.inverse_dynamics(torch.cat([self.encoder(obs), self.encoder(next_obs)], -1))
        if self.choices:
            return -Categorical(guess, self.choices).log_prob(action).mean()
        return (guess - action.reshape(guess.shape)).square().mean()

    def observe(self, steps: Steps) -> None:
        rows = [column.flatten(0, 1) for column in (steps.obs, steps.action, steps.next_obs)]
        batches = max(1, steps.reward.numel() // self.BATCH)
        for first in range(batches):
            self.optimizer.zero_grad()
            self._loss(*(column[first::batches] for column in rows)).backward()
            self.optimizer.step()
        bonus, self.followed = self._bonus(steps, self.followed)
        self.bonuses.update(bonus.flatten())

    def forward(self, steps: Steps, *memory: Any) -> Any:
        """With no memory given, each column of `steps` is scored as the start of an episode."""
        bonus, after = self._bonus(steps, memory[0] if memory else self.initial_memory())
        value = bonus / torch.where(self.bonuses.var > 0, self.bonuses.std, 1)
        return (value, after) if memory else value

    def cut(self, envs: list[int]) -> None:
        self.followed[envs] = self.initial_memory().to(self.followed)

    def get_state(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "followed": self.followed}

    def set_state(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        self.followed = state["followed"].clone()
