"""A2C with LIRPG on CartPole: a whole program, on plain modules and `lirpg.meta`.

python experiments/examples/minimal_a2c.py [STEPS] [SEED]
"""

import sys
from statistics import fmean

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from lirpg import meta

ENVS, ROLLOUT, GAMMA = 16, 8, 0.98
EXTRINSIC_WEIGHT, INTRINSIC_WEIGHT = 1.0, 0.01


def mlp(outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    )


class Agent(nn.Module):
    """θ: the policy, and the critic of the mixed reward."""

    def __init__(self) -> None:
        super().__init__()
        self.policy, self.critic = mlp(2), mlp(1)

    def forward(self, obs: Tensor) -> tuple[Categorical, Tensor]:
        return Categorical(logits=self.policy(obs)), self.critic(obs).squeeze(-1)


def returns(reward: Tensor, next_value: Tensor, terminated: Tensor, done: Tensor) -> Tensor:
    """n-step returns [T, N]. Nothing is detached, so they are differentiable in `reward`."""
    following, result = next_value[-1], []
    for t in reversed(range(len(reward))):
        following = torch.where(done[t], next_value[t] * ~terminated[t], following)
        following = reward[t] + GAMMA * following
        result.append(following)
    return torch.stack(result[::-1])


def main(steps: int = 150_000, seed: int = 0) -> tuple[float, float]:
    """The mean of the last 20 episodes' returns, and how far the reward's weights moved."""
    torch.manual_seed(seed)
    same_step = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    envs = gym.make_vec("CartPole-v1", ENVS, vectorization_mode="sync", vector_kwargs=same_step)
    agent, reward_net, extrinsic_critic = Agent(), mlp(2), mlp(1)  # the last two are η
    eta = [*reward_net.parameters(), *extrinsic_critic.parameters()]
    first = nn.utils.parameters_to_vector(reward_net.parameters()).detach()
    inner, outer = meta.Adam(lr=2e-3, max_grad_norm=0.5), torch.optim.Adam(eta, lr=1e-3)
    state = inner.init(agent)

    now, _ = envs.reset(seed=seed * ENVS)
    running, scores = np.zeros(ENVS), [0.0]
    for _ in range(steps // (ENVS * ROLLOUT)):
        # Act. The buffer holds data, and no graph.
        rows = []
        for _ in range(ROLLOUT):
            with torch.no_grad():
                chosen = agent(torch.as_tensor(now))[0].sample().numpy()
            after, paid, ended, timed_out, info = envs.step(chosen)
            last, running = after.copy(), running + paid
            for i in np.flatnonzero(ended | timed_out):
                last[i] = info["final_obs"][i]
                scores.append(running[i])
                running[i] = 0
            rows.append((now, chosen, last, 0.1 * paid.astype("f"), ended, ended | timed_out))
            now = after
        columns = (torch.as_tensor(np.stack(column)) for column in zip(*rows, strict=True))
        obs, action, next_obs, r_ex, terminated, done = columns
        with torch.no_grad():
            next_mixed, next_extrinsic = agent(next_obs)[1], extrinsic_critic(next_obs)[..., 0]

        # Inner step: θ′ = θ − α ∇θ L_mix. The advantage keeps its graph, so θ′ depends on η.
        r_in = reward_net(obs).tanh().gather(-1, action[..., None])[..., 0]
        r_mix = EXTRINSIC_WEIGHT * r_ex + INTRINSIC_WEIGHT * r_in
        mixed = returns(r_mix, next_mixed, terminated, done)
        policy, value = meta.call(agent, state.params, obs)
        log_prob = policy.log_prob(action)
        policy_loss = -(log_prob * (mixed - value.detach())).mean()
        updated = inner.step(policy_loss + 0.25 * (mixed - value).square().mean(), state)

        # Outer step: how well θ′ does on the extrinsic reward, judged by its own critic.
        error = returns(r_ex, next_extrinsic, terminated, done) - extrinsic_critic(obs)[..., 0]
        new_log_prob = meta.call(agent, updated.params, obs)[0].log_prob(action)
        outer_loss = meta.ratio_loss(new_log_prob, log_prob, error.detach())
        outer.zero_grad()
        (outer_loss + 0.25 * error.square().mean()).backward(inputs=eta)
        outer.step()

        # θ′ is the real step.
        state = meta.commit(agent, updated)

    moved = nn.utils.parameters_to_vector(reward_net.parameters()).detach() - first
    return fmean(scores[-20:]), float(moved.norm())


if __name__ == "__main__":
    torch.set_num_threads(1)
    score, moved = main(*map(int, sys.argv[1:]))
    print(
        f"return {score:.0f} over the last 20 episodes; the reward's weights moved by {moved:.2f}"
    )
