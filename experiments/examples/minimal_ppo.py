"""PPO with LIRPG on CartPole: a whole program, on plain modules and `lirpg.meta`.

python experiments/examples/minimal_ppo.py [STEPS] [SEED]
"""

import sys
from statistics import fmean

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from lirpg import meta

ENVS, ROLLOUT, EPOCHS, MINIBATCH = 16, 32, 2, 256
GAMMA, LAMBDA, CLIP = 0.98, 0.95, 0.2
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


def gae(reward: Tensor, value: Tensor, next_value: Tensor, done: Tensor) -> Tensor:
    """Advantages [T, N]. Nothing is detached, so they are differentiable in `reward`."""
    errors, decays = reward + GAMMA * next_value - value, GAMMA * LAMBDA * ~done
    following, result = torch.zeros(ENVS), []
    for error, decay in zip(errors.flip(0), decays.flip(0), strict=True):
        following = error + decay * following
        result.append(following)
    return torch.stack(result[::-1])


def clipped_loss(log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor) -> Tensor:
    ratio = (log_prob - old_log_prob).exp()
    return -torch.min(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()


def normalized(x: Tensor) -> Tensor:
    return (x - x.mean()) / (x.std() + 1e-8)


def main(steps: int = 100_000, seed: int = 0) -> float:
    """Train, and return the mean of the last 20 episodes' returns."""
    torch.manual_seed(seed)
    same_step = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    envs = gym.make_vec("CartPole-v1", ENVS, vectorization_mode="sync", vector_kwargs=same_step)
    agent, reward_net, extrinsic_critic = Agent(), mlp(2), mlp(1)  # the last two are η
    eta = [*reward_net.parameters(), *extrinsic_critic.parameters()]
    inner, outer = meta.Adam(lr=2e-3, max_grad_norm=0.5), torch.optim.Adam(eta, lr=2e-3)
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

        # These stay fixed for the rollout's epochs.
        with torch.no_grad():
            old_policy, v_mix = agent(obs)
            old_log_prob, next_v_mix = old_policy.log_prob(action), agent(next_obs)[1] * ~terminated
            v_ex, next_v_ex = extrinsic_critic(torch.stack([obs, next_obs]))[..., 0]
            a_ex = gae(r_ex, v_ex, next_v_ex * ~terminated, done)

        shuffled = torch.cat([torch.randperm(ROLLOUT * ENVS) for _ in range(EPOCHS)])
        for indices in shuffled.split(MINIBATCH):
            at = indices // ENVS, indices % ENVS

            # η has moved, and an advantage sums later rewards, so score the whole rollout again.
            r_in = reward_net(obs).tanh().gather(-1, action[..., None])[..., 0]
            r_mix = EXTRINSIC_WEIGHT * r_ex + INTRINSIC_WEIGHT * r_in
            a_mix = gae(r_mix, v_mix, next_v_mix, done)[at]

            # Inner step: θ′ = θ − α ∇θ L_mix. The advantage keeps its graph, so θ′ depends on η.
            policy, value = meta.call(agent, state.params, obs[at])
            loss = clipped_loss(policy.log_prob(action[at]), old_log_prob[at], normalized(a_mix))
            updated = inner.step(loss + 0.25 * (a_mix + v_mix[at] - value).square().mean(), state)

            # Outer step: how well θ′ does on the extrinsic reward, judged by its own critic.
            log_prob = meta.call(agent, updated.params, obs[at])[0].log_prob(action[at])
            outer_loss = meta.ratio_loss(log_prob, old_log_prob[at], normalized(a_ex[at]), CLIP)
            error = (a_ex + v_ex)[at] - extrinsic_critic(obs[at])[..., 0]
            outer.zero_grad()
            (outer_loss + 0.25 * error.square().mean()).backward(inputs=eta)
            outer.step()

            # θ′ is the real step.
            state = meta.commit(agent, updated)

    return fmean(scores[-20:])


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"return {main(*map(int, sys.argv[1:])):.0f} over the last 20 episodes")
