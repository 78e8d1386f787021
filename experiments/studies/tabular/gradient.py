"""The mean meta-gradient of A2C with LIRPG, beside the exact one of a small tabular problem.

python experiments/studies/tabular/gradient.py

An episode has two steps. The first action chooses, with noise, which of two states comes next.
The exact side is dynamic programming: it takes the expected inner step and the true return J
after it, and differentiates that. The other side is the trainer's own code, on sampled episodes.
"""

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor, nn

import lirpg
from lirpg.checks.finite_differences import float64
from lirpg.engine.building import build
from lirpg.engine.iteration import learn
from lirpg.envs.rollout import Rollout
from lirpg.envs.spaces import Spaces
from lirpg.members import Members

PAYS = np.array([[0.2, -0.2], [1.0, -1.0], [-1.5, 0.5]])  # [state, action]
TO_FIRST = np.array([0.9, 0.2])  # the chance of state 1, rather than 2, after each first action
LOGITS = np.array([[0.3, -0.3], [-0.2, 0.2], [0.4, 0.0]])
LR = 0.5


class Policy(nn.Module):
    def __init__(self, observation_space: Box, action_space: Discrete) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.tensor(LOGITS))

    def forward(self, obs: Tensor) -> Tensor:
        return obs @ self.table


class Reward(Policy):
    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        return (obs @ self.table).gather(1, action[:, None])


def value(logits: Tensor, reward: Tensor) -> Tensor:
    """The expected sum of `reward` over an episode, divided by its two steps."""
    policy, chance = logits.softmax(-1), torch.tensor(TO_FIRST)
    each = (policy * reward).sum(-1)
    return (each[0] + policy[0] @ (chance * each[1] + (1 - chance) * each[2])) / 2


def exact() -> Tensor:
    """∇η J(θ′)."""
    theta, eta = (torch.tensor(LOGITS, requires_grad=True) for _ in range(2))
    (ascent,) = torch.autograd.grad(value(theta, eta), theta, create_graph=True)
    updated = theta + LR * ascent
    return torch.autograd.grad(value(updated, torch.tensor(PAYS)), eta)[0].flatten()


def episodes(logits: np.ndarray, count: int, rng: np.random.Generator) -> Rollout:
    def choose(states: np.ndarray) -> np.ndarray:
        return (logits[states] + rng.gumbel(size=(count, 2))).argmax(-1)

    first = choose(np.zeros(count, int))
    second = np.where(rng.random(count) < TO_FIRST[first], 1, 2)
    states, actions = np.stack([0 * second, second]), np.stack([first, choose(second)])
    obs, ends = np.eye(3)[states], states > 0
    arrays = obs, actions, obs[[1, 1]], PAYS[states, actions], ends | True, ends, ends
    return Rollout(*(array[None] for array in arrays), np.ones(1))


def compare(outer_data: str, batches: int, count: int = 1000) -> tuple[float, float]:
    """The cosine of the mean estimate with the truth, and the ratio of their norms."""
    inner = {"optimizer": "sgd", "lr": LR, "max_grad_norm": None, "entropy_coef": 0}
    settings = {
        "algo": "a2c",
        "gamma": 1,
        "a2c": inner | {"rollout_steps": 2},
        "env": {"num_envs": count, "normalize_obs": False},
        "network": {"policy": Policy, "hidden": []},
        "intrinsic": {"kind": "lirpg", "network": Reward, "weight": 1, "extrinsic_weight": 0},
        # η never steps, so its pending gradient is the sum of the estimates.
        "meta": {"outer_data": outer_data, "reward_every": 10**9},
    }
    rng, spaces = np.random.default_rng(0), Spaces(Box(0, 1, (3,)), Discrete(2), rescale=False)
    with float64():
        state = build(Members([lirpg.load_config(None, settings)]), spaces, [{}])
        actor, start = state.learner.actor, state.learner.actor.state
        for _ in range(batches):
            actor.state, state.meta.stored = start, ()
            for _ in range(state.meta.span):
                logits = actor.synced(0).policy.own.table.detach().numpy()
                learn(state, episodes(logits, count, rng))
        estimate, truth = -state.meta.eta.pending[0, : PAYS.size] / batches, exact()
    cosine = torch.cosine_similarity(estimate, truth, dim=0)
    return float(cosine), float(estimate.norm() / truth.norm())


if __name__ == "__main__":
    torch.set_num_threads(1)
    for count, batches in ((1000, 200), (10, 2000)):
        for outer_data in ("same", "held_out"):
            cosine, ratio = compare(outer_data, batches, count)
            print(f"{count} episodes a batch, {outer_data}: cosine {cosine:.4f}, norm {ratio:.3f}")
