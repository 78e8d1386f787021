"""The estimators beside `unroll`: implicit, ES, PBT and a user's own."""

import re
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import lirpg
from lirpg.checks.check import check
from lirpg.checks.finite_differences import float64
from lirpg.engine.iteration import learn
from lirpg.envs.rollout import Rollout
from lirpg.metagrad import es, pbt
from lirpg.runs import checkpoint
from lirpg.training.preparing import state_for
from tests.tools import DDPG, LIRPG, SELDOM, assert_same_run, metrics, tiny, weights

# A bandit whose learner has an entropy bonus. Its optimum is π = softmax(η / c).
BONUS, POLICY, PAYS = 0.5, np.array([0.5, 0.3, 0.2]), np.array([0.0, 1.0, -2.0])
ETA = BONUS * np.log(POLICY)
TRUTH = POLICY * (PAYS - POLICY @ PAYS) / BONUS  # ∇η of the optimum's mean pay
ADVICE = {"env.id": "lirpg/AdvisedCartPole-v0", "env.kwargs": {"max_episode_steps": 11}}
ADVICE |= {"terms.good.learn": True, "terms.bad.learn": True}
QUICK = {"meta.interval": 16, "meta.population": 3, "total_steps": 480}
EXAMPLE = "experiments.examples.own_estimator:CrossEntropy"


class Bandit(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        info = {f"arm{arm}": float(action == arm) for arm in range(3)}
        return np.ones(1, np.float32), PAYS[action], True, False, info


class Logits(nn.Module):
    def __init__(self, *_):
        super().__init__()
        self.table = nn.Parameter(torch.tensor(ETA / BONUS))

    def forward(self, obs):
        return obs * self.table


class Table(nn.Module):
    def __init__(self, *_):
        super().__init__()
        self.table = nn.Parameter(torch.tensor(ETA))

    def forward(self, obs, action):
        return self.table[action]


def estimate(**meta):
    """On one batch, in which each arm is pulled as often as the optimum would pull it."""
    a2c = {"optimizer": "sgd", "lr": 1.5, "max_grad_norm": None, "rollout_steps": 1}
    settings = {
        "algo": "a2c",
        "a2c": a2c | {"entropy_coef": BONUS, "value_coef": 0},
        "env": {"id": Bandit, "num_envs": 10, "normalize_obs": False, "normalize_reward": False},
        "network.policy": Logits,
        "intrinsic": {"kind": "lirpg", "network": Table, "weight": 1, "extrinsic_weight": 0},
        "meta": meta | {"reward_every": 2},  # so that η waits, with its gradient pending
    }
    action = np.repeat(range(3), (10 * POLICY).round().astype(int)).reshape(1, 1, 10)
    obs, ends = np.ones((1, 1, 10, 1)), np.ones((1, 1, 10), bool)
    with float64():
        state = state_for(lirpg.load_config(None, settings))
        learn(state, Rollout(obs, action, obs, PAYS[action], ends, ends, ends, np.ones(1)))
    return -state.meta.eta.pending[0, :3].numpy()


def test_the_implicit_gradient_is_that_of_the_optimum_and_one_step_is_not():
    np.testing.assert_allclose(estimate(estimator="implicit", neumann_terms=150), TRUTH, 1e-8)
    np.testing.assert_allclose(estimate(estimator="implicit", neumann_terms=1), estimate(), 1e-12)
    assert np.linalg.norm(estimate() - TRUTH) > 0.5 * np.linalg.norm(TRUTH)


def test_the_mean_of_the_es_estimate_converges_to_the_same_gradient():
    def error(pairs):
        drawn = np.random.default_rng(0).standard_normal((pairs, 3))
        noise = np.concatenate([np.zeros((1, 3)), drawn, -drawn])
        scores = torch.tensor((ETA + 0.01 * noise) / BONUS).softmax(1).numpy() @ PAYS
        return np.linalg.norm(es.gradient(noise, scores, 0.01) - TRUTH) / np.linalg.norm(TRUTH)

    assert error(1_000_000) < 0.005 < error(100)


@pytest.mark.parametrize(
    "settings",
    [ADVICE, LIRPG | {"meta.reward_every": 2}, LIRPG | {"algo": "a2c"}, LIRPG | DDPG],
    ids=["weights", "split", "a2c", "ddpg"],
)
def test_implicit_passes_the_check_and_changes_only_the_meta_gradient(settings, tmp_path):
    def first_log(estimator):
        keys = {"meta.estimator": estimator, "meta.frozen": True, "total_steps": 48}
        return metrics(lirpg.train(tiny(settings, keys, run_dir=tmp_path / estimator)).path)[0]

    assert check(tiny(settings, SELDOM, {"meta.estimator": "implicit"})).ok
    one, many = first_log("unroll"), first_log("implicit")
    assert one["meta/loss"] == pytest.approx(many["meta/loss"], rel=1e-4)
    assert one["meta/grad_norm"] != pytest.approx(many["meta/grad_norm"], rel=1e-2)


@pytest.mark.parametrize(
    ("reward", "estimator"), [("weights", EXAMPLE), ("network", "es"), ("network", "pbt")]
)
def test_a_search_finds_the_reward_that_teaches_the_best_arm(estimator, reward, tmp_path):
    terms = {f"terms.arm{i}": {"weight": 1 + (i == 2), "learn": True} for i in range(3)}
    network = {"intrinsic": {"kind": "lirpg", "network": Table, "weight": 4}}
    settings = {"algo": "a2c", "a2c.optimizer": "sgd", "a2c.lr": 1, "a2c.entropy_coef": 0.3}
    settings |= {"env.id": Bandit, "env.num_envs": 4, "meta.estimator": estimator}
    settings |= {"meta.interval": 64, "meta.population": 5, "total_steps": 8000, "log_every": 4000}
    settings |= terms if reward == "weights" else network | {"meta.sigma": 6}
    settings |= {"intrinsic.extrinsic_weight": 0, "env.normalize_obs": False}

    def score(frozen):
        keys = (
            {"meta.frozen": True, "meta.estimator": "unroll", "total_steps": 1600} if frozen else {}
        )
        config = tiny(settings, keys, run_dir=tmp_path / str(frozen))
        return lirpg.train(config).summary["final_return"]

    assert score(frozen=True) < 0.2 and score(frozen=False) > 0.6


@pytest.mark.parametrize(
    "settings",
    [
        ADVICE | {"meta.estimator": "es", "meta.learn": ["gamma", "entropy_coef"], "algo": "a2c"},
        LIRPG | {"meta.estimator": "pbt", "network.memory": "gru", "network.memory_size": 4},
        LIRPG | DDPG | {"meta.estimator": "pbt"},
        ADVICE | {"meta.estimator": EXAMPLE, "terms.left.learn": "state"},
    ],
    ids=["es", "pbt", "ddpg", "example"],
)
def test_a_search_counts_every_agents_steps_and_resumes_exactly(settings, tmp_path):
    whole = lirpg.train(tiny(QUICK, settings, run_dir=tmp_path / "a"))
    half = lirpg.train(tiny(QUICK, settings, run_dir=tmp_path / "b", total_steps=240))
    assert_same_run(whole.path, lirpg.resume(half.path, total_steps=480).path)
    saved = checkpoint.read(whole.path / "checkpoint.pt")
    taken = [own["collector"]["accounts"]["steps"] for own in (saved, *saved["others"])]
    assert taken == [160] * 3 and whole.summary["steps"] == 480
    assert metrics(whole.path)[-1]["meta/generation"] >= 2
    last = int((whole.path / "episodes.csv").read_text().splitlines()[-1].split(",")[0])
    assert 240 < last <= 480
    assert len(lirpg.load(whole.path).evaluate(1)) == 1


@pytest.mark.parametrize("estimator", ["es", "pbt"])
def test_a_score_is_of_what_the_new_eta_has_taught(estimator, tmp_path):
    """One rollout fills the interval, and the agents play that before they have learned."""
    settings = {f"terms.arm{i}": {"weight": 1 + (i == 2), "learn": True} for i in range(3)}
    settings |= {"algo": "a2c", "a2c.optimizer": "sgd", "a2c.lr": 1, "a2c.entropy_coef": 0.3}
    settings |= {"env.id": Bandit, "env.num_envs": 4, "a2c.rollout_steps": 16, "meta.interval": 64}
    settings |= {"meta.estimator": estimator, "meta.population": 5, "intrinsic.extrinsic_weight": 0}
    run = lirpg.train(tiny(settings, total_steps=12_800, log_every=12_800, run_dir=tmp_path))
    assert metrics(run.path)[-1]["meta/generation"] == 20
    assert max(run.summary["weights"], key=run.summary["weights"].get) == "arm1"


@pytest.mark.parametrize("estimator", ["es", "pbt", EXAMPLE])
def test_the_check_says_that_a_search_has_no_gradient(estimator):
    report = check(tiny(ADVICE, {"meta.estimator": estimator}))
    assert report.ok and "no gradient that can be checked" in str(report)


class Fixed(lirpg.Term):
    def forward(self, steps):
        return steps.obs[..., 0]


def test_a_search_with_nothing_to_learn_gives_every_step_to_one_agent(tmp_path):
    settings = {"terms.own": {"kind": "custom", "source": Fixed}, "meta.estimator": "pbt"}
    run = lirpg.train(tiny(settings, run_dir=tmp_path))
    assert "others" not in checkpoint.read(run.path / "checkpoint.pt")


def test_a_run_loads_without_its_estimator(tmp_path, monkeypatch):
    run = lirpg.train(tiny(ADVICE, QUICK, {"meta.estimator": EXAMPLE}, run_dir=tmp_path))
    monkeypatch.delattr("experiments.examples.own_estimator.CrossEntropy")
    assert lirpg.load(run.path).weights.items() >= run.summary["weights"].items()


class Watched:
    """Gives the scores that a test chooses, and notes each agent's η and θ around a selection."""

    seen: ClassVar[list] = []

    def select(self, scores):
        before = self.eta, self.learner.actor.state.params
        super().select(np.array([1.0, 0, 3, 2, 2]))
        self.seen.append((*before, self.eta, self.learner.actor.state.params))


class WatchedPBT(Watched, pbt.PBT):
    pass


class WatchedES(Watched, es.EvolutionStrategies):
    pass


def selection(estimator, folder):
    settings = {"meta.estimator": estimator, "meta.population": 5, "meta.sigma": 0.1}
    lirpg.train(tiny(ADVICE, QUICK, settings, run_dir=folder))
    return Watched.seen[-1]


def test_pbt_replaces_the_worst_and_puts_the_best_first(tmp_path):
    eta, theta, new_eta, new_theta = selection(WatchedPBT, tmp_path)
    assert torch.equal(new_theta, theta[[2, 2, 0, 3, 4]]) and not torch.equal(theta[0], theta[2])
    moved = abs(new_eta - eta[[2, 2, 0, 3, 4]]).max(1)
    assert (moved > 1e-9).tolist() == [False, True, False, False, False]


def test_es_steps_along_the_pairs_and_draws_new_ones_around_the_best_agent(tmp_path):
    eta, theta, new_eta, new_theta = selection(WatchedES, tmp_path)
    assert torch.equal(new_theta, theta[[2] * 5])
    np.testing.assert_allclose(new_eta[1:3] + new_eta[3:], 2 * new_eta[[0, 0]], atol=1e-9)
    step = ((0 - 2) * (eta[1] - eta[0]) + (3 - 2) * (eta[2] - eta[0])) / 4
    np.testing.assert_allclose(new_eta[0] - eta[0], step / np.std([1, 0, 3, 2, 2]), atol=1e-9)


def test_a_searched_weight_keeps_its_sign_and_its_bounds(tmp_path):
    settings = {
        "meta.estimator": WatchedES,
        "meta.population": 5,
        "meta.sigma": 5,
        "terms.good.max": 2,
    }
    rows = metrics(lirpg.train(tiny(ADVICE, QUICK, settings, run_dir=tmp_path)).path)
    good, bad = (np.array([row[f"terms/{n}/weight"] for row in rows]) for n in ("good", "bad"))
    assert good.min() >= 0 and bad.min() >= 0 and good.max() <= 2 and np.ptp(good) > 0


def test_a_frozen_search_is_the_plain_run_of_one_agents_length(tmp_path, monkeypatch):
    monkeypatch.setattr("lirpg.training.compiling._REPAYING_A_TRACE", 0)
    settings = {"meta.estimator": "pbt", "meta.frozen": True}
    with float64():
        team = lirpg.train(tiny(ADVICE, QUICK, settings, run_dir=tmp_path / "a"))
        fixed = {"terms.good.learn": False, "terms.bad.learn": False}
        alone = lirpg.train(tiny(ADVICE, fixed, run_dir=tmp_path / "b"))
    torch.testing.assert_close(weights(team), weights(alone))


class Downward(lirpg.MetaLearner):
    def prepare(self, rollout):
        self.reward.set_weights(0.5 * self.reward.learned_values)


def test_an_estimator_of_one_agent_may_set_the_weights(tmp_path, capsys):
    run = lirpg.train(tiny(ADVICE, {"meta.estimator": Downward}, run_dir=tmp_path))
    assert run.summary["weights"] == pytest.approx({"good": 0.5**10, "bad": 0.5**10})
    assert "as they started" not in capsys.readouterr().err


class Silent(lirpg.MetaLearner):
    def update(self, rollout):
        super().update(rollout)

    def across(self, episodes):
        pass


def test_a_hook_need_not_return_anything(tmp_path):
    assert lirpg.train(tiny(ADVICE, {"meta.estimator": Silent}, run_dir=tmp_path)).summary[
        "episodes"
    ]


class Misspelt(pbt.PBT):
    STATE = ("histroy",)


class InPlace(pbt.PBT):
    def begin(self):
        self.eta[0] = 0


class TooFew(pbt.PBT):
    def begin(self):
        self.inherit([0, 1])


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [(Misspelt, "STATE.*histroy"), (InPlace, "read-only"), (TooFew, "each of the 3 agents")],
)
def test_a_mistake_in_a_search_is_named_before_its_first_step(estimator, reason, tmp_path):
    with pytest.raises(lirpg.RunError, match=f"after step 0, .*{reason}"):
        lirpg.train(tiny(ADVICE, QUICK, {"meta.estimator": estimator}, run_dir=tmp_path))


def test_the_example_is_short_and_uses_only_public_names():
    source = Path("experiments/examples/own_estimator.py").read_text("utf-8")
    assert len(source.splitlines()) < 60 and "from lirpg" not in source and "._" not in source
    assert set(re.findall(r"lirpg\.(\w+)", source)) <= set(lirpg.__all__)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"meta.estimator": "evolution"}, "unroll.*implicit.*es.*pbt"),
        ({"meta.estimator": "torch.nn:Linear"}, "subclass of lirpg.MetaLearner"),
        ({"meta.estimator": "es", "meta.population": 2}, "3 or more"),
        ({"meta.estimator": Downward, "meta.population": 2}, "one agent"),
        ({"meta.estimator": Downward, "meta.learn": "gamma"}, "cannot learn"),
        ({"meta.estimator": "pbt", "terms.left.at_most": 0.1}, "limit of terms.left"),
        ({"meta.estimator": "es", "lifetime.episodes": 5}, "does not apply to lifetimes"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(settings, reason, tmp_path):
    with pytest.raises(lirpg.UsageError, match=reason):
        lirpg.train(tiny(ADVICE, settings, run_dir=tmp_path / "run"))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("settings", "notice"),
    [
        (ADVICE | {"meta.sigma": 2}, "meta.sigma does nothing for meta.estimator=unroll"),
        (ADVICE | {"meta.estimator": "es", "meta.unroll": 2}, "meta.unroll does nothing"),
        (ADVICE | {"meta.estimator": "es", "meta.weight_lr": 1}, "meta.weight_lr does nothing"),
        ({"meta.estimator": "pbt"}, "meta.estimator does nothing"),
        (
            ADVICE | QUICK | {"meta.estimator": "es", "env.kwargs": {"max_episode_steps": 3}},
            "same score",
        ),
        (ADVICE | {"meta.estimator": "pbt"}, "no generation ended"),
    ],
)
def test_a_setting_that_does_nothing_says_so(settings, notice, tmp_path, capsys):
    lirpg.train(tiny(settings, run_dir=tmp_path))
    assert notice in capsys.readouterr().err
