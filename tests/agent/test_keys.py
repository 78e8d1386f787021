"""`network.policy_keys` and `network.critic_keys`."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector.utils import batch_space

import lirpg
from lirpg.agent.export import export
from lirpg.errors import UsageError
from tests.tools import LIRPG, tiny
from tests.toys import AnySpaces

SPACE = Dict(
    a=Box(0, 9, (2,)), b=Box(-5, 1, (3,)), c=Box(0, 255, (5, 5, 1), np.uint8), d=Discrete(2)
)
COLUMNS = {"a": range(2), "b": range(2, 5), "c": range(5, 30), "d": range(30, 32)}
KEYS = {"network.policy_keys": ["c", "a"], "network.critic_keys": ["b", "c", "d"]}
OWN = {"env.factory": "tests.agent.test_keys:make", "total_steps": 48, "env.normalize_obs": True}
OWN |= {"sac.hidden": [8], "sac.batch_size": 8, "sac.warmup_steps": 20}


def make():
    return AnySpaces(SPACE, Box(-1, 1, (1,)))


def read_by(function):
    """The keys whose columns change the output."""
    obs = torch.rand(16, 32, generator=torch.Generator().manual_seed(0), requires_grad=True)
    (slopes,) = torch.autograd.grad(function(obs).sum(), obs)
    return {key for key, columns in COLUMNS.items() if slopes[:, columns].any()}


@pytest.mark.parametrize("algo", ["ppo", "td3", "sac"])
def test_each_network_reads_its_own_keys(algo, tmp_path):
    lirpg.train(tiny(OWN, KEYS, LIRPG, algo=algo, run_dir=tmp_path))
    agent = lirpg.load(tmp_path)
    nets = agent.networks
    judges = {name: model.networks[0] for name, model in agent._state.models.items()}
    if algo == "ppo":
        assert read_by(lambda obs: nets["agent"](obs)[0].mean) == {"a", "c"}
        critics = lambda obs: nets["agent"](obs)[1], lambda obs: judges["eta"].module((), obs).value
    else:
        assert read_by(lambda obs: nets["actor"](obs)[0]) == {"a", "c"}
        both = nets["critic"], judges["extrinsic_critic"].module
        critics = [lambda obs, q=q: q(obs, torch.zeros(16, 1)) for q in both]
    assert [read_by(critic) for critic in critics] == 2 * [{"b", "c", "d"}]

    (space := batch_space(SPACE, 6)).seed(0)
    whole = space.sample()
    action = agent.predict(own := {k: whole[k] for k in "ac"}, deterministic=True)[0]
    trained = agent._spaces.decode_actions(
        agent._state.learner.act(agent._spaces.encode(whole, 6), None)
    )
    np.testing.assert_array_equal(action, trained)
    np.testing.assert_array_equal(action, agent.predict(whole, deterministic=True)[0])
    if algo == "ppo":
        export(agent, tmp_path / "policy.pt2")
        policy = torch.export.load(tmp_path / "policy.pt2").module()
        np.testing.assert_allclose(policy({k: torch.tensor(own[k]) for k in own}), action, 0, 1e-6)
        assert lirpg.resume(tmp_path, total_steps=64).summary["steps"] == 64


def test_a_policy_in_rsl_rl_reads_only_its_own_group(tmp_path):
    own = {"env.vector_factory": "tests.envs.batched:grouped", "total_steps": 16}
    lirpg.train(tiny(own, run_dir=tmp_path))
    agent = lirpg.load(tmp_path)
    assert agent.predict({"actor": np.zeros(2)})[0].shape == (1,)
    assert agent.networks["agent"].critic.view.space.shape == (3,)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (OWN | {"network.critic_keys": "e"}, "has no e. Its keys are: a, b, c, d"),
        ({"network.policy_keys": "a"}, "needs Dict observations, and these are a Box"),
    ],
)
def test_keys_that_are_not_there_are_refused(given, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        lirpg.train(tiny(given, run_dir=tmp_path))
