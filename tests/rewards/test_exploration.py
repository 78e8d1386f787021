import copy
from contextlib import closing

import numpy as np
import pytest
import torch

import lirpg
from lirpg.checks.check import check
from lirpg.config import group_name, read_yaml
from lirpg.engine.building import open_envs
from lirpg.rewards.re3 import RE3
from lirpg.runs.folder import RunFolder
from lirpg.training.preparing import state_for
from tests.pinned.cases import HERE
from tests.tools import DDPG, LIRPG, assert_same_run, tiny, trained

SHORT = {"env.kwargs": {"max_episode_steps": 11}, "env.normalize_obs": False}
GRID = {"env.id": "MiniGrid-MultiRoom-N2-S4-v0"}


def only(kind):
    return {"intrinsic.kind": kind, "intrinsic.weight": 1, "intrinsic.extrinsic_weight": 0}


def intrinsic(state):
    return state.reward.components["intrinsic"]


def scored(config, count):
    """Each rollout, with the reward that the learner is given for it."""
    state = state_for(config)
    with closing(open_envs(state)) as collector:
        state.start(0)
        for _ in range(count):
            rollout = collector.collect(state.learner, state.learner.rollout_steps).rollout
            rollout = state.reward.observe(rollout)
            yield intrinsic(state).term, rollout.of(0), state.reward(rollout)[0].numpy()
            state.reward.advance(rollout)


@torch.no_grad()
def encode(network, obs):
    return network(torch.tensor(obs, dtype=torch.float32)[None])[0].double().numpy()


def test_re3_equals_a_plain_search_of_the_latest_states(monkeypatch):
    monkeypatch.setattr(RE3, "KEPT", 40)
    monkeypatch.setattr(RE3, "CHUNK", 5)
    codes, distances = [], []
    for term, rollout, reward in scored(tiny(only("re3")), 5):
        new = [encode(term.encoder, obs) for obs in rollout.next_obs.reshape(16, -1)]
        codes = (codes + new)[-40:]
        own = [sorted(np.linalg.norm(x - y) for y in codes if y is not x)[2] for x in new]
        distances += own
        np.testing.assert_allclose(reward.ravel(), np.log(1 + own / np.std(distances)), rtol=1e-3)


def test_e3b_equals_a_plain_loop_that_solves_with_each_episodes_states():
    episodes, bonuses, ends = [[], []], [], 0
    for term, rollout, reward in scored(tiny(SHORT, only("e3b")), 4):
        for t, env in np.ndindex(reward.shape):
            episodes[env].append(encode(term.encoder, rollout.obs[t, env]))
            covariance = 0.1 * np.eye(64) + sum(np.outer(x, x) for x in episodes[env])
            new = encode(term.encoder, rollout.next_obs[t, env])
            bonuses.append(new @ np.linalg.solve(covariance, new))
            if rollout.done[t, env]:
                episodes[env], ends = [], ends + 1
        np.testing.assert_allclose(reward.ravel(), bonuses[-16:] / np.std(bonuses), rtol=2e-3)
    assert ends >= 4


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_e3b_learns_to_tell_the_action_between_two_states(env):
    keys = {"env.id": env, "intrinsic.lr": 0.01, "network.hidden": [32]}
    state, rollout = trained(tiny(only("e3b"), keys), 0, 16)
    term, steps = intrinsic(state).term, intrinsic(state).present(rollout.of(0))[0]
    rows = [column.flatten(0, 1) for column in steps[:3]]
    before = term._loss(*rows)
    for _ in range(150):
        intrinsic(state).observe(rollout.of(0))
    assert term._loss(*rows) < before / 4


def test_e3b_forgets_an_episode_that_is_cut():
    state, _ = trained(tiny(only("e3b")), 1)
    state.meta.cut(0, [1])
    for kept, dropped in (intrinsic(state).memory, intrinsic(state).term.followed):
        assert torch.equal(dropped, 10 * torch.eye(64)) and not torch.equal(kept, dropped)


def test_rnd_scores_whitened_states_with_a_predictor_that_has_not_fitted_them():
    seen, errors, predictor = np.zeros((0, 4), np.float32), [], None
    for term, rollout, reward in scored(tiny(only("rnd"), {"ppo.rollout_steps": 32}), 3):
        if predictor is None:
            predictor = copy.deepcopy(intrinsic(state_for(tiny(only("rnd")))).term.predictor)
            optimizer = torch.optim.Adam(predictor.parameters(), 1e-3)
        seen = np.concatenate([seen, rollout.next_obs.reshape(64, 4)])
        white = torch.tensor((seen[-64:] - seen.mean(0)) / seen.std(0)).clamp(-5, 5)
        error = (predictor(white) - term.target(white)).square().mean(-1)
        errors += error.tolist()
        np.testing.assert_allclose(reward.ravel(), errors[-64:] / np.std(errors), rtol=1e-3)
        optimizer.zero_grad()
        error.mean().backward()
        optimizer.step()


def test_a_users_file_with_the_keys_of_an_old_run_is_not_taken_for_one():
    old = read_yaml(HERE / "format_1" / "ppo-rnd" / "config.yaml")["intrinsic"]
    assert lirpg.load_config(None, {"intrinsic": old}).intrinsic.whiten


def test_a_stored_rnd_keeps_its_form_and_its_group_and_lends_that_form():
    folder = HERE / "format_1" / "ppo-rnd"
    stored = RunFolder(folder).read_config()
    assert not stored.intrinsic.whiten and tiny(only("rnd")).intrinsic.whiten
    assert group_name(stored.model_dump()) == "Pendulum-v1-ppo-rnd-dbf69903"  # as released
    borrower = tiny(DDPG, {"algo": "ppo", "intrinsic.kind": "rnd", "intrinsic.load_from": folder})
    obs, action = np.float32([[1, 0, 2]]), np.float32([[0]])
    expected = lirpg.load(folder).intrinsic_reward(obs[0], action[0], obs[0])
    assert intrinsic(state_for(borrower))(obs, action, obs).item() == pytest.approx(expected)


TERMS = {f"terms.{kind}.kind": kind for kind in ("re3", "e3b", "rnd")} | {"terms.e3b.learn": True}
CASES = {
    "ppo-e3b": GRID | {"intrinsic.kind": "e3b"},
    "a2c-all": LIRPG | TERMS | {"algo": "a2c", "meta.unroll": 2},
    "ddpg-re3": DDPG | {"intrinsic.kind": "re3"},
    "td3-rnd": DDPG | {"algo": "td3", "intrinsic.kind": "rnd"},
}


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_a_bonus_resumes_exactly_and_scores_in_a_saved_agent(settings, tmp_path):
    whole = lirpg.train(tiny(settings, run_dir=tmp_path / "whole"))
    half = lirpg.train(tiny(settings, run_dir=tmp_path / "half", total_steps=80))
    assert_same_run(whole.path, lirpg.resume(half.path, total_steps=160).path)
    agent = lirpg.load(whole.path)
    spaces = agent.observation_space, agent.action_space, agent.observation_space
    assert 0 < abs(agent.intrinsic_reward(*(space.sample() for space in spaces))) < np.inf


def test_the_bonuses_pass_the_check():
    report = check(tiny(DDPG, TERMS, {"algo": "ppo", "ppo.rollout_steps": 32}))
    assert report.ok and "terms.e3b.encoder" in str(report), str(report)


LIVES = {"lifetime.episodes": 2, "env.num_envs": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (DDPG | {"intrinsic.kind": "e3b"}, "intrinsic.kind=e3b .* Use algo=ppo"),
        (DDPG | {"algo": "sac", "terms.new.kind": "e3b"}, "terms.new.kind=e3b"),
        (LIVES | {"intrinsic.kind": "re3"}, "between lives"),
        (LIVES | {"terms.new.kind": "e3b"}, "between lives"),
        (LIVES | {"intrinsic.kind": "rnd", "intrinsic.whiten": False}, "whiten does not apply"),
        ({"terms.new.kind": "re3", "terms.new.lr": 0.1}, "no use for lr"),
    ],
)
def test_a_bonus_says_where_it_does_not_work(settings, message):
    with pytest.raises(lirpg.UsageError, match=message):
        tiny(settings)
