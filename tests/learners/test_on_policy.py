from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import distributions

from lirpg.networks.distributions import Categorical, Gaussian
from tests.tools import LIRPG, tiny, trained


class TenAtTheEnd(torch.nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(()))

    def forward(self, obs):
        return 10.0 * (obs[:, 0] == 3) + 0.25 * obs[:, 0] * (obs[:, 0] < 3)


@pytest.mark.parametrize(
    ("truncate", "bootstrap", "expected"),
    [(True, True, [3, 4, 6]), (False, True, [1.75, 1.5, 1]), (True, False, [1.75, 1.5, 1])],
)
def test_a_time_limit_is_not_a_death_for_either_critic(truncate, bootstrap, expected):
    env = {"id": "tests.toys:Counter-v0", "kwargs": {"truncate": truncate}, "num_envs": 1}
    env |= {"normalize_obs": False, "normalize_reward": False, "bootstrap_time_limit": bootstrap}
    settings = {f"env.{key}": value for key, value in env.items()}
    settings |= {"gamma": 0.5, "ppo.gae_lambda": 1, "network.critic": TenAtTheEnd}
    learner, rollout = trained(tiny(LIRPG, settings), 0)
    own = learner.samples(rollout, torch.tensor(rollout.reward))
    for seen in (own, learner.prepare(rollout).extrinsic):
        np.testing.assert_allclose((seen.value + seen.advantage)[:6], expected * 2, rtol=1e-6)


def test_a_rollout_one_longer_than_its_minibatch_trains():
    settings = {"env.num_envs": 1, "ppo.rollout_steps": 65, "ppo.minibatch_size": 64}
    learner, _ = trained(tiny(LIRPG, settings), 2)
    assert learner.agent.state.moments[0] == 4
    assert learner.agent.state.params.isfinite().all()


class Watched(torch.nn.Linear):
    seen: ClassVar[list] = []

    def __init__(self, observation_space, action_space):
        super().__init__(4, 2)

    def forward(self, obs):
        self.seen.append(obs.detach().clone())
        return super().forward(obs)


@pytest.mark.parametrize("reward", [{}, LIRPG])
def test_an_update_sees_each_observation_as_the_policy_did_when_it_acted(reward):
    learner, rollout = trained(tiny(reward, {"algo": "a2c", "network.policy": Watched}), 1)
    acted, Watched.seen[:] = torch.cat(Watched.seen[-8:]), []
    learner.learn(rollout)
    assert Watched.seen and all(torch.equal(obs[:16], acted) for obs in Watched.seen)
    assert not np.allclose(learner.normalizer(rollout.obs).reshape(16, 4), acted, atol=1e-3)


def test_a_linear_rate_decays_with_the_steps():
    learner, _ = trained(tiny({"ppo.lr_schedule": "linear", "ppo.lr": 0.01}), 4)
    assert learner.lr == pytest.approx(0.01 * (1 - 64 / 160))


def test_the_distributions_agree_with_torch():
    torch.manual_seed(0)
    mean, log_std, action = torch.randn(5, 3), torch.randn(3), torch.randn(5, 3)
    ours, stock = Gaussian(mean, log_std), distributions.Normal(mean, log_std.exp())
    torch.testing.assert_close(ours.log_prob(action), stock.log_prob(action).sum(-1))
    torch.testing.assert_close(ours.entropy(), stock.entropy().sum(-1).mean())
    logits, action = torch.randn(4, 5), torch.tensor([[0, 2], [1, 1], [1, 0], [0, 0]])
    ours = Categorical(logits, [2, 3])
    first, second = (distributions.Categorical(logits=x) for x in logits.split([2, 3], -1))
    expected = first.log_prob(action[:, 0]) + second.log_prob(action[:, 1])
    torch.testing.assert_close(ours.log_prob(action), expected)
    torch.testing.assert_close(ours.entropy(), (first.entropy() + second.entropy()).mean())


@pytest.mark.parametrize(("settings", "std"), [({}, 1.0), ({"network.initial_std": 0.3}, 0.3)])
def test_a_new_policy_explores_with_the_initial_std(settings, std):
    learner, rollout = trained(tiny({"env.id": "Pendulum-v1"}, settings), 0)
    actions = learner.explore(rollout.obs[3, :1].repeat(20_000, 0))
    assert actions.std() == pytest.approx(std, rel=0.02)


def test_discrete_actions_are_drawn_with_their_probabilities():
    learner, rollout = trained(tiny(), 0)
    learner.agent.state = learner.agent.state._replace(params=learner.agent.state.params * 100)
    obs = rollout.obs[3, :1]
    with torch.no_grad():
        policy, _ = learner.agent(learner.agent.state.params, torch.tensor(obs))
    share = learner.explore(obs.repeat(20_000, 0)).mean()
    assert abs(share - 0.5) > 0.05
    assert share == pytest.approx(policy.logits.softmax(-1)[0, 1].item(), abs=0.015)
