from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import distributions

from lirpg.engine.iteration import learn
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
    state, rollout = trained(tiny(LIRPG, settings), 0)
    own, data = (
        state.learner.samples(rollout, torch.tensor(rollout.reward)),
        state.meta.data(rollout),
    )
    for returns in (own.value + own.advantage, data.judged + data.samples.advantage):
        np.testing.assert_allclose(returns[0, :6], expected * 2, rtol=1e-6)


def test_a_rollout_one_longer_than_its_minibatch_trains():
    settings = {"env.num_envs": 1, "ppo.rollout_steps": 65, "ppo.minibatch_size": 64}
    learner = trained(tiny(LIRPG, settings), 2)[0].learner
    assert learner.actor.state.moments[0] == 4
    assert learner.actor.state.params.isfinite().all()


class Watched(torch.nn.Linear):
    seen: ClassVar[list] = []

    def __init__(self, observation_space, action_space):
        super().__init__(4, 2)

    def forward(self, obs):
        self.seen.append(obs.detach().clone())
        return super().forward(obs)


@pytest.mark.parametrize("reward", [{}, LIRPG])
def test_an_update_sees_each_observation_as_the_policy_did_when_it_acted(reward):
    state, rollout = trained(tiny(reward, {"algo": "a2c", "network.policy": Watched}), 1)
    acted, Watched.seen[:] = torch.cat(Watched.seen[-8:]), []
    learn(state, rollout)
    whole = [obs for obs in Watched.seen if len(obs) == 16]
    assert whole and all(torch.equal(obs, acted) for obs in whole)
    assert not np.allclose(state.learner.normalizer(rollout.obs).reshape(16, 4), acted, atol=1e-3)


def test_a_linear_rate_decays_with_the_steps():
    state, _ = trained(tiny({"ppo.lr_schedule": "linear", "ppo.lr": 0.01}), 4)
    assert state.learner.lr.item() == pytest.approx(0.01 * (1 - 64 / 160))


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
    state, rollout = trained(tiny({"env.id": "Pendulum-v1"}, settings), 0)
    actions = state.learner.explore(rollout.obs[:, 3, :1].repeat(20_000, 1))
    assert actions.std() == pytest.approx(std, rel=0.02)


def test_discrete_actions_are_drawn_with_their_probabilities():
    state, rollout = trained(tiny(), 0)
    actor, obs = state.learner.actor, rollout.obs[:, 3, :1]
    actor.state = actor.state._replace(params=actor.state.params * 100)
    with torch.no_grad():
        policy, _ = actor.synced(0)(torch.tensor(obs[0]))
    share = state.learner.explore(obs.repeat(20_000, 1)).mean()
    assert abs(share - 0.5) > 0.05
    assert share == pytest.approx(policy.logits.softmax(-1)[0, 1].item(), abs=0.015)
