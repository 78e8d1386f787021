"""`RewardWeights` in a loop of the user's own."""

import io
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.distributions import Normal

import lirpg
from lirpg.integrations import RewardWeights
from tests.integrations.batches import Aim
from tests.rewards.games import Guess

ENVS = 32


def loop(reward, rollouts, steps=16, env=None, lr=0.0):
    """A policy gradient with no critic. Returns the weights after each rollout."""
    torch.manual_seed(0)
    env, policy, path = env or Aim(ENVS), torch.nn.Linear(1, 1), []
    optimizer = torch.optim.SGD(policy.parameters(), lr)

    def log_prob(obs, actions):
        return Normal(policy(obs), 1).log_prob(actions)[..., 0]

    for _ in range(rollouts):
        rows = []
        for _ in range(steps):
            obs = env.get_observations()["policy"]
            actions = Normal(policy(obs), 1).sample()
            _, paid, done, info = env.step(actions)
            summed = reward.step(paid, done.bool() & ~info["time_outs"], info["time_outs"], info)
            rows.append((obs, actions, summed))
        obs, actions, summed = map(torch.stack, zip(*rows, strict=True))
        advantages = summed - summed.mean()
        reward.update(log_prob, policy.parameters(), (obs, actions), advantages, 0 * summed)
        optimizer.zero_grad()
        (-advantages * log_prob(obs, actions)).mean().backward()
        optimizer.step()
        path.append(dict(reward.weights))
    return path


def made(terms, **keys):
    return RewardWeights(terms, num_envs=ENVS, **{"gamma": 0.5} | keys)


@pytest.mark.parametrize("steps", [16, 2])
def test_the_meta_gradient_alone_lowers_a_harmful_term_and_it_keeps_its_sign(steps):
    reward = made({"right": 0.2, "wrong": 1, "luck": {"learn": False}}, meta={"anchor": 0})
    path = loop(reward, 160 // steps, steps)
    assert 0 <= path[-1]["wrong"] < 0.1 and path[-1]["right"] >= 0.2
    assert reward.metrics()["terms/right/slope"] > 0.5 > 0 > reward.metrics()["terms/wrong/slope"]
    assert not reward.waiting


def test_bounds_hold_and_a_fixed_weight_stays():
    terms = {"right": {"weight": 0.01, "max": 0.02}, "wrong": {"min": 0.5}}
    path = loop(made(terms | {"luck": {"learn": False}}), 8)
    assert path[-1] == pytest.approx({"right": 0.02, "wrong": 0.5, "luck": 1})
    assert all(each["right"] <= 0.02 and each["wrong"] >= 0.5 for each in path)


def test_a_weight_changes_sign_where_its_bound_allows():
    assert loop(made({"wrong": {"min": -np.inf}, "luck": {"learn": False}}), 15)[-1]["wrong"] < 0


def test_an_objective_that_is_noise_moves_nothing():
    reward = made({"right": 0.2, "wrong": 1, "effort": -1})
    assert loop(reward, 25, env=Aim(ENVS, noise=True))[-1] == {
        "right": 0.2,
        "wrong": 1,
        "effort": -1,
    }
    assert reward.waiting


def test_meta_frozen_moves_nothing():
    reward = made({"right": 0.2, "wrong": 1}, meta={"frozen": True})
    assert loop(reward, 5)[-1] == {"right": 0.2, "wrong": 1}


def test_a_limit_holds_the_mean_of_its_term():
    means = []
    for limit in ({}, {"at_most": 1.5}):
        effort = {"weight": 0, "learn": False} | limit
        reward = made({"right": {"learn": False}, "effort": effort})
        loop(reward, 50, lr=0.5)
        means.append(reward.metrics()["terms/effort/mean"])
    assert means[0] > 3 and means[1] == pytest.approx(1.5, rel=0.15)


def test_pieces_of_episodes_give_no_evidence_once_they_are_skipped():
    """A longer piece has more of `luck` and of the objective, which are unrelated."""
    found, weight = [], torch.ones(1, requires_grad=True)
    for skipped in (False, True):
        reward, rng = RewardWeights({"luck": {}}, num_envs=256), np.random.default_rng(0)
        reward.skip(np.full(256, skipped))
        ages = rng.integers(20, size=256)
        for t in range(40):
            paid, luck = 1 + rng.normal(size=(2, 256))
            reward.step(paid, np.zeros(256), (ages + t) % 20 == 19, {"luck": luck})
        zeros = np.zeros((40, 256))
        reward.update(lambda x: x * weight, [weight], [zeros], zeros, zeros)
        found.append((reward.waiting, reward.metrics()["terms/luck/correlation"]))
    assert found[0][1] > 0.5 and not found[0][0]
    assert abs(found[1][1]) < 0.15 and found[1][0]


def test_a_saved_state_goes_on_as_the_first_would_have():
    terms = {"right": 0.2, "wrong": 1, "effort": {"weight": -0.01, "at_most": 1}}
    first, second, file = made(terms), made(terms), io.BytesIO()
    loop(first, 2)
    torch.save(first.state_dict(), file)
    first.load_state_dict(first.state_dict())  # which ends its open episodes
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    path = loop(second, 3)
    assert path == loop(first, 3) and path != loop(made(terms), 3)


def test_the_state_of_other_terms_is_left_out_with_a_notice(capsys):
    first, second = made({"right": 0.2, "wrong": 1}), made({"right": 0.2, "wrong": 2})
    loop(first, 3)
    second.load_state_dict(first.state_dict())
    assert second.weights == {"right": 0.2, "wrong": 2}
    assert "learned with other terms" in capsys.readouterr().err


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_the_info_of_a_gymnasium_vector_sums_as_the_reward_does(mode):
    envs = gym.vector.SyncVectorEnv([Guess] * 3, autoreset_mode=mode)
    reward = RewardWeights({"right": 2}, num_envs=3)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(20):
        _, *outcome = envs.step(envs.action_space.sample())
        assert reward.step(*outcome).tolist() == (2 * outcome[0]).tolist()


def test_gymnasiums_batch_of_numpy_booleans_has_0_for_a_copy_that_is_resetting():
    reward, no = RewardWeights({"won": 2}, num_envs=3), np.zeros(3)
    info = {"won": np.array([np.True_, None, np.False_], object)}
    assert reward.step(no, no, no, info).tolist() == [2, 0, 0]


def test_dots_reach_into_a_batch_and_into_a_list_of_infos():
    terms = {"a": {"key": "parts.1"}, "b": {"key": "inner.b", "weight": 10}}
    reward = RewardWeights(
        terms | {"paid": {"kind": "extrinsic", "weight": 100}}, "goal", num_envs=2
    )
    batch = {"parts": np.array([[0, 1], [0, 2]]), "inner": {"b": [3, 4]}, "goal": [5, 6]}
    each = [{"parts": [0, 1 + i], "inner": {"b": 3 + i}, "goal": 5 + i} for i in range(2)]
    for infos in (batch, each):
        assert reward.step(*np.zeros((3, 2)), infos).tolist() == [531, 642]


@pytest.mark.parametrize(
    ("terms", "keys", "message"),
    [
        ({}, {}, "at least one term"),
        (["right"], {}, "terms must be a dict"),
        ({"right": {"wieght": 1}}, {}, "Did you mean"),
        ({"right": {"weight": 2, "max": 1}}, {}, "Start it between them"),
        ({"right": {"learn": "state"}}, {}, "needs a run of lirpg's own"),
        ({"novel": {"kind": "rnd"}}, {}, "needs a run of lirpg's own"),
        ({"right": {"weight": 0, "learn": False}}, {}, "every weight is fixed at 0"),
        ({"right": {}}, {"meta": {"unroll": 2}}, "meta has no use for unroll"),
        ({"right": {}}, {"objective": len}, "objective must be a key"),
        ({"rihgt": {}}, {}, r"terms.rihgt reads info\['rihgt'\].*Did you mean right\?"),
        ({"right": {}}, {"objective": "won"}, r"objective reads info\['won'\].*rare=\['won'\]"),
    ],
)
def test_bad_terms_get_one_line(terms, keys, message):
    with pytest.raises(lirpg.UsageError, match=message) as error:
        loop(made(terms, **keys), 1)
    assert "\n" not in str(error.value)


def test_a_missing_key_is_awaited_until_an_episode_ends_or_for_ever_if_it_is_rare(capsys):
    reward, weight, zeros = made({"won": {}}), torch.ones(1), np.zeros((1, ENVS))
    for _ in range(2):
        reward.step(*np.zeros((3, ENVS)), {"lost": zeros[0]})
        reward.update(lambda x: x * weight, [weight], [zeros], zeros, zeros)
    assert capsys.readouterr().err.count("Training stops if an episode ends without it") == 1
    assert loop(made({"right": {}, "won": {}}, rare=["won"]), 3)[-1]["won"] == 1


def test_wrong_shapes_and_numbers_get_one_line():
    reward, zeros = RewardWeights({"a": {}}, num_envs=512), np.zeros((1, 512))
    weight, ends = torch.ones(1, requires_grad=True), np.zeros((3, 512))
    with pytest.raises(lirpg.UsageError, match=r"terms.a reads, has the shape \(512, 2\)"):
        reward.step(*ends, {"a": np.zeros((512, 2))})
    with pytest.raises(lirpg.UsageError, match=r"reward has the shape \(4,\)"):
        reward.step(np.zeros(4), *ends[1:], {"a": zeros[0]})
    reward.step(*ends, {"a": zeros[0]})
    with pytest.raises(lirpg.UsageError, match=r"advantages has the shape \(512,\)"):
        reward.update(lambda x: x * weight, [weight], [zeros], zeros[0], zeros)
    for log_prob, message in [
        (lambda x: x[:, None] * x * weight, "one number for each of 64 rows"),
        (lambda x: x, "requires_grad=False"),
        (lambda x: x * torch.ones(1, requires_grad=True), "depends on none of the parameters"),
    ]:
        with pytest.raises(lirpg.UsageError, match=message):
            reward.update(log_prob, [weight], [zeros], zeros, zeros)
        reward.step(*ends, {"a": zeros[0]})
    reward.step(*ends, {"a": zeros[0] + np.nan})
    with pytest.raises(lirpg.RunError, match=r"terms\.a is NaN"):
        reward.update(lambda x: x * weight, [weight], [ends[:2]], ends[:2], ends[:2])


def test_a_missing_extra_is_named_and_the_plain_class_needs_none():
    script = """
import importlib, sys
sys.modules["stable_baselines3"] = sys.modules["rsl_rl"] = None
import lirpg.integrations
for name in "sb3", "rsl_rl":
    try:
        importlib.import_module(f"lirpg.integrations.{name}")
    except lirpg.UsageError as error:
        print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert [line.rpartition("run: ")[2] for line in lines] == [
        'pip install ".[sb3]"',
        'pip install ".[rsl-rl]"',
    ]
