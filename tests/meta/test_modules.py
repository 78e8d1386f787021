"""Ordinary torch modules, in `lirpg.meta` and in a run."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import lirpg
from lirpg import meta
from lirpg.checks.check import check
from lirpg.training import validate
from tests.tools import DDPG, LIRPG, tiny, trained


class OneName(nn.Module):
    def __init__(self, *spaces):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 1))

    def forward(self, obs):
        return self.net(obs)

    def doubled(self, obs):
        return 2 * self.net(obs)


class TwoNames(OneName):
    def __init__(self, *spaces):
        super().__init__()
        self.layer = self.net[0]


class Tied(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
        self[2].weight = self[0].weight


@pytest.mark.parametrize("kind", [TwoNames, Tied])
def test_a_shared_part_steps_as_it_does_in_torch(kind):
    net, x, sgd = kind(), torch.randn(8, 3), meta.SGD(0.1)
    twin, own, state = copy.deepcopy(net), list(net.parameters()), sgd.init(net)
    meta.commit(net, sgd.step(meta.call(net, state.params, x).square().mean(), state))
    twin(x).square().mean().backward()
    torch.optim.SGD(twin.parameters(), 0.1).step()
    assert all(a is b for a, b in zip(own, net.parameters(), strict=True))
    torch.testing.assert_close(own, list(twin.parameters()))


def test_ddpg_learns_the_same_with_a_layer_under_two_names():
    one, two = (trained(tiny(DDPG, {"network.policy": k}), 20)[0] for k in (OneName, TwoNames))
    assert torch.equal(one.learner.actor.state.params, two.learner.actor.state.params)


def test_a_method_can_be_called():
    net, x = OneName(), torch.randn(2, 3)
    params = torch.tensor([1.0, 0, 0, 5])
    torch.testing.assert_close(meta.call(net.doubled, params, x), 2 * x[:, :1] + 10)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_weights_of_any_mix_of_types_learn(dtype):
    torch.manual_seed(0)
    net, x, adam = nn.Linear(3, 1).to(dtype), torch.randn(8, 3).to(dtype), meta.Adam(0.01)
    if dtype is torch.float32:
        net.temperature = nn.Parameter(torch.tensor(1.0, dtype=torch.float64))
    state, before = adam.init(net), net(x).square().mean()
    for _ in range(200):
        loss = meta.call(net, state.params, x).square().mean()
        state = meta.commit(net, adam.step(loss, state))
    assert net(x).square().mean() < 0.01 * before


def test_check_gradients_takes_a_bare_parameter():
    used, idle = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(()))
    assert lirpg.check_gradients(used, used.sum).ok
    assert lirpg.check_gradients({"w": used, "b": idle}, used.sum).problems == {"b": "no gradient"}
    assert lirpg.check_gradients([used, idle], used.sum).problems == {"1": "no gradient"}


class Attention(nn.Module):
    def __init__(self, *spaces):
        super().__init__()
        self.block = nn.TransformerEncoderLayer(2, 1, 4, batch_first=True, norm_first=True)
        self.out = nn.Linear(4, 2)

    def forward(self, obs):
        return self.out(self.block(obs.view(-1, 2, 2)).flatten(1))


class Recurrent(nn.Module):
    def __init__(self, *spaces):
        super().__init__()
        self.lstm, self.norm = nn.LSTM(2, 2, batch_first=True), nn.BatchNorm1d(2)

    def forward(self, obs):
        return self.norm(self.lstm(obs.view(-1, 2, 2))[0][:, -1])


class Doors(gym.Env):
    """The observation says which doors are open."""

    observation_space, action_space = gym.spaces.MultiBinary(3), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return np.int8([0, 1, 1]), {}

    def step(self, action):
        return np.int8([0, 1, 1]), float(action == 2), True, False, {}


class Masked(nn.Linear):
    def __init__(self, *spaces):
        super().__init__(3, 3)

    def forward(self, obs):
        return super().forward(obs).masked_fill(obs == 0, -torch.inf)


@pytest.mark.parametrize(
    "settings",
    [
        {"network.policy": Attention},
        {"network.policy": Recurrent},
        {"network.policy": Masked, "env.id": Doors, "ppo.entropy_coef": 0.1},
    ],
)
def test_a_policy_trains_with_the_right_meta_gradient(settings):
    report = check(tiny(LIRPG, settings))
    assert report.ok, str(report)
    assert trained(tiny(LIRPG, settings), 2)[0].learner.actor.state.params.isfinite().all()


@pytest.mark.parametrize("norm", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_a_spectral_norm_is_refused(norm):
    with pytest.raises(lirpg.UsageError, match=r"spectral_norm.*matrix_norm"):
        validate(tiny({"network.policy": lambda *_: norm(nn.Linear(4, 2))}))
