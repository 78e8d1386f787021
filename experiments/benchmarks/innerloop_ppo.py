"""PPO with LIRPG as one would first write it, on `higher.innerloop_ctx`: a peer for the benchmark.

It has the sizes of `paper/mujoco`. Unlike ours, `higher`'s Adam differentiates its second moment.
"""

from collections.abc import Iterator

import gymnasium as gym
import higher
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal

ROLLOUT, MINIBATCH, EPOCHS, GAMMA, LAMBDA, CLIP = 2048, 64, 10, 0.99, 0.95, 0.2


def mlp(inputs: int, outputs: int) -> nn.Module:
    hidden = nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()
    return nn.Sequential(*hidden, nn.Linear(64, outputs))


class Agent(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mean, self.critic = mlp(inputs, outputs), mlp(inputs, 1)
        self.log_std = nn.Parameter(torch.zeros(outputs))

    def forward(self, obs: Tensor) -> tuple[Normal, Tensor]:
        return Normal(self.mean(obs), self.log_std.exp()), self.critic(obs).squeeze(-1)


def surrogate(policy: Normal, action: Tensor, old: Tensor, advantage: Tensor) -> Tensor:
    ratio = (policy.log_prob(action).sum(-1) - old).exp()
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    return -torch.min(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()


def clipped(grads: list[Tensor]) -> list[Tensor]:
    norm = torch.cat([grad.flatten() for grad in grads]).norm()
    return [grad * (0.5 / norm.clamp(min=0.5)) for grad in grads]


def train(name: str) -> Iterator[int]:
    """Yields the step count after each rollout's updates."""
    env: gym.Env = gym.wrappers.ClipAction(gym.make(name))
    env = gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(env))
    (inputs,), (outputs,) = env.observation_space.shape or (), env.action_space.shape or ()
    agent, reward, judge = Agent(inputs, outputs), mlp(inputs + outputs, 1), mlp(inputs, 1)
    eta = [*reward.parameters(), *judge.parameters()]
    inner = torch.optim.Adam(agent.parameters(), 3e-4, eps=1e-5)
    outer = torch.optim.Adam(eta, 1e-4, eps=1e-5)
    seen, steps = env.reset(seed=0)[0], 0
    while True:
        stored = []
        with torch.no_grad():
            for _ in range(ROLLOUT):
                state = torch.as_tensor(seen, dtype=torch.float32)
                chosen = torch.normal(agent.mean(state), agent.log_std.exp())
                seen, earned, ended, stopped, _ = env.step(chosen.numpy())
                stored.append((state, chosen, earned, not (ended or stopped)))
                if ended or stopped:
                    seen, _ = env.reset()
            states, actions, *rest = zip(*stored, strict=True)
            obs = torch.stack([*states, torch.as_tensor(seen, dtype=torch.float32)])
            action, (paid, alive) = torch.stack(actions), torch.tensor(np.float32(rest))
            old = agent(obs[:-1])[0].log_prob(action).sum(-1)
            value, extrinsic_value = agent(obs)[1], judge(obs).squeeze(-1)
            discounts = torch.eye(ROLLOUT)  # advantages = discounts @ temporal differences
            for t in reversed(range(ROLLOUT - 1)):
                discounts[t] += GAMMA * LAMBDA * alive[t] * discounts[t + 1]
            change = GAMMA * alive * value[1:] - value[:-1]
            paid += GAMMA * alive * extrinsic_value[1:] - extrinsic_value[:-1]
            extrinsic, pairs = discounts @ paid, torch.cat([obs[:-1], action], -1)
        for _ in range(EPOCHS):
            for rows in torch.randperm(ROLLOUT).split(MINIBATCH):
                mixed = discounts[rows] @ (reward(pairs).squeeze(-1).tanh() + change)
                with higher.innerloop_ctx(agent, inner) as (patched, optimizer):
                    policy, estimate = patched(obs[rows])
                    loss = surrogate(policy, action[rows], old[rows], mixed)
                    loss = loss + 0.25 * (estimate - value[rows] - mixed).square().mean()
                    optimizer.step(loss, grad_callback=clipped)
                    policy, _ = patched(obs[rows])
                    loss = surrogate(policy, action[rows], old[rows], extrinsic[rows])
                    error = judge(obs[rows]).squeeze(-1) - extrinsic_value[rows] - extrinsic[rows]
                    outer.zero_grad()
                    (loss + 0.25 * error.square().mean()).backward(inputs=eta)
                    nn.utils.clip_grad_norm_(eta, 0.5)
                    outer.step()
                    pieces = zip(agent.parameters(), patched.parameters(), strict=True)
                    for i, (weight, updated) in enumerate(pieces):
                        weight.data = updated.detach()
                        inner.state[weight] = {
                            key: x.detach() if isinstance(x, Tensor) else x
                            for key, x in optimizer.state[0][i].items()
                        }
        steps += ROLLOUT
        yield steps
