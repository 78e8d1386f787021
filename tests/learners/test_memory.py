"""Recurrent A2C and PPO."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import lirpg
from lirpg.checks.check import check
from lirpg.cli import main
from lirpg.envs import simulators
from lirpg.networks.cells import GRU, LSTM
from tests.tools import DDPG, LIRPG, assert_same_run, only, tiny, trained, weights

KINDS = ["gru", "lstm"]
SHORT = {"env.kwargs": {"max_episode_steps": 5}, "network.memory_size": 3}
WALK = {"env.vector_factory": "tests.envs.batched:make", "env.num_envs": 3}
SOURCES = {
    "gymnasium": {},
    "task": {"env.id": "lirpg/Pendulum-v1"},
    "simulator": WALK | {"env.kwargs": {"kind": "rsl_rl"}, "network.policy_keys": ["place"]},
    "images": {"env.id": "tests.pinned.cases:Pixels-v0", "env.kwargs": {}},
}


def config(kind, *layers, **keys):
    return tiny(SHORT, {"network.memory": kind}, *layers, **keys)


class Cue(gym.Env):
    """It shows a bit, then nothing for two steps, and then pays for that bit."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.bit = 0, int(self.np_random.integers(2))
        return np.float32([2 * self.bit - 1, 0]), {}

    def step(self, action):
        self.t += 1
        over = self.t == 3
        return np.float32([0, self.t == 2]), float(over and action == self.bit), over, False, {}


@pytest.mark.parametrize(("ours", "stock"), [(GRU, nn.GRU), (LSTM, nn.LSTM)])
def test_a_cell_is_torchs_and_forgets_at_an_episodes_start(ours, stock):
    torch.manual_seed(0)
    cell, theirs, x = ours(4, 3), stock(3, 4), torch.randn(7, 2, 3)
    order = torch.arange(4 * cell.gates).view(-1, 4)[[0, 1, 3, 2] if ours is LSTM else ...].ravel()
    with torch.no_grad():
        theirs.weight_ih_l0.copy_(cell.input.weight[order])
        theirs.weight_hh_l0.copy_(cell.state.weight[order])
        theirs.bias_ih_l0.copy_(cell.input.bias[order])
        theirs.bias_hh_l0.zero_()[4:8] = ours is LSTM
    first = torch.arange(7)[:, None].expand(7, 2) == 4
    expected = torch.cat([theirs(x[:4])[0], theirs(x[4:])[0]])
    torch.testing.assert_close(cell(x, torch.zeros(2, cell.size), first)[0], expected)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("kind", KINDS)
def test_training_sees_the_policy_that_acted(kind, source, monkeypatch):
    """With no noise, each action is the likeliest one of the memory that acting had."""
    monkeypatch.setattr("lirpg.learners.on_policy.OnPolicy.noise", lambda *x: np.zeros(x[-1]))
    with simulators.shared():
        state, rollout = trained(config(kind, SOURCES[source], {"ppo.lr": 0.05}), 3)
    learner, samples = state.learner, only(state.learner.samples(rollout, state.reward(rollout)))
    assert rollout.done[0, :-1].any() or source == "images"
    for rows in torch.tensor(learner.minibatches()[0]):
        batch = samples(rows)
        with torch.no_grad():
            policy, value = learner.actor.synced(0)(batch.obs)
        torch.testing.assert_close(
            policy.sample(torch.zeros(())).view_as(batch.action), batch.action
        )
        torch.testing.assert_close((policy.log_prob(batch.action), value), batch[2:4])


def test_a_time_limit_bootstraps_from_the_memory_of_its_episode():
    state, rollout = trained(config("lstm", SOURCES["task"], {"ppo.gae_lambda": 0}), 0)
    samples, agent = only(state.learner.samples(rollout, torch.zeros(1, 8, 2))), state.learner.actor
    obs = np.concatenate([rollout.obs[0, :5, 0], rollout.next_obs[0, 4:5, 0]])
    features, critic = torch.tensor(state.learner.normalizer(obs)), agent.synced(0).critic
    outputs, _ = critic.cell(features[:, None], torch.zeros(1, 6))
    values = critic.head(torch.cat([features, outputs[:, 0]], 1)).flatten()
    torch.testing.assert_close(samples.advantage[:10:2], 0.99 * values[1:] - values[:-1])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("gru", {}),
        ("lstm", LIRPG),
        ("gru", LIRPG | {"algo": "a2c", "meta.unroll": 2, "meta.outer_data": "held_out"}),
        ("lstm", LIRPG | {"meta.outer_data": "held_out", "meta.reward_every": 2}),
        ("gru", LIRPG | SOURCES["images"] | {"meta.learn": "gamma"}),
    ],
)
def test_the_check_passes(kind, settings):
    report = check(config(kind, settings))
    assert report.ok and ("finite differences" in str(report)) == bool(settings), str(report)
    assert not [name for name in report.flow.problems if "cell" in name]


@pytest.mark.parametrize(("algo", "source"), [("ppo", "task"), ("a2c", "gymnasium")])
def test_it_resumes_exactly_and_trains_together_as_alone(algo, source, tmp_path, capsys):
    def run(name, **keys):
        more = {"algo": algo, f"{algo}.rollout_steps": 4} | (
            LIRPG | {"meta.unroll": 2} if algo == "a2c" else {}
        )
        return config("lstm", SOURCES[source], more, run_dir=tmp_path / name, **keys)

    whole, half = lirpg.train(run("a")), lirpg.train(run("b", total_steps=80))
    assert_same_run(whole.path, lirpg.resume(half.path, total_steps=160).path)
    together = lirpg.train_together([run("c", seed=1), run("d")])[1]
    assert "slower" not in capsys.readouterr().err
    torch.testing.assert_close(weights(together), weights(whole), rtol=1e-3, atol=1e-5)


@pytest.fixture(scope="module", params=KINDS)
def cued(request, tmp_path_factory):
    settings = {"env.id": Cue, "env.kwargs": {}, "env.num_envs": 8, "network.memory_size": 8}
    settings |= {"ppo.minibatch_size": 32, "ppo.lr": 0.02, "total_steps": 2560, "log_every": 2560}
    return lirpg.train(config(request.param, settings, run_dir=tmp_path_factory.mktemp("cue")))


def test_it_learns_what_needs_memory(cued):
    assert cued.summary["final_return"] > 0.85
    assert [score for score, _ in lirpg.load(cued.path).evaluate(10)] == [1] * 10


def test_predict_carries_a_state_as_stable_baselines_expects(cued):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    agent, obs = lirpg.load(cued.path), np.float32([[1, 0], [-1, 0]])
    assert evaluate_policy(agent, make_vec_env(Cue, 3), 30) == (1, 0)
    _, state = agent.predict(obs)
    _, later = agent.predict(obs, state, [True, False])
    assert (later[0] == state[0]).all() and (later[1] != state[1]).any()
    with pytest.raises(lirpg.UsageError, match="state must be None or an array of shape"):
        agent.predict(obs[0], state)


@pytest.mark.parametrize("suffix", ["pt2", "onnx"])
def test_an_export_remembers_as_the_agent_does(cued, suffix, tmp_path, capsys):
    file = tmp_path / f"policy.{suffix}"
    assert main(["export", str(cued.path), f"--out={file}"]) == 0
    assert "next_state: float32 [batch, " in capsys.readouterr().out
    if suffix == "onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(file)

    def exported(obs, state):
        if suffix == "onnx":
            return session.run(["action", "next_state"], {"obs": obs, "state": state})
        return [
            x.numpy() for x in torch.export.load(file).module()(*map(torch.tensor, (obs, state)))
        ]

    agent, theirs = lirpg.load(cued.path), None
    ours = 0 * agent.predict(np.zeros((2, 2)))[1]
    for obs in np.float32([[[1, 0], [-1, 0]], [[0, 0]] * 2, [[0, 1]] * 2]):
        (action, ours), (_, theirs) = exported(obs, ours), agent.predict(obs, theirs)
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert action.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (DDPG, "not for algo=ddpg"),
        ({"lifetime.episodes": 5, "env.num_envs": 1}, "not for lifetimes"),
        ({"network.policy": "torch.nn:Linear"}, "networks of its own"),
        ({"network.memory_steps": 3}, "divide both"),
        ({"ppo.rollout_steps": 9}, "divide both"),
    ],
)
def test_what_cannot_remember_is_refused(settings, reason):
    with pytest.raises(lirpg.UsageError, match=reason):
        config("gru", settings)


class TwoLives(gym.Env):
    """Each life lasts three steps, and nothing in an observation says which one this is."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-9, 9, (1,))

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.ones(1, np.float32), {"lives": 2}

    def step(self, action):
        self.t += 1
        return np.ones(1, np.float32), 0.0, self.t == 6, False, {"lives": 2 - self.t // 3}


@pytest.mark.parametrize("by_lives", [True, False])
def test_a_played_memory_empties_at_a_lost_life_if_it_did_in_training(by_lives, tmp_path):
    env = {"env.id": TwoLives, "env.kwargs": {}, "env.terminal_on_life_loss": by_lives}
    run = lirpg.train(config("gru", env, {"env.normalize_obs": False}, run_dir=tmp_path))
    actions = np.ravel(lirpg.load(run.path).play().action)
    assert np.array_equal(actions[:3], actions[3:]) == by_lives
