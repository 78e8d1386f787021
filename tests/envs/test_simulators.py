"""Batched simulators, beside the same copies stepped one by one in a plain loop."""

import csv
import itertools

import numpy as np
import pytest

import lirpg
from lirpg.checks.check import check
from lirpg.cli import main
from lirpg.errors import RunError, UsageError
from tests.envs import batched
from tests.envs.batched import KINDS, MADE, Walk
from tests.envs.collecting import collected
from tests.tools import LIRPG, flags, metrics, tiny, weights

COPIES = 3
TERMS = {"terms": {"cost": {"weight": -1, "learn": True}, "place": {"key": "deep.pair.1"}}}


def keys(kind="sb3", factory="make", **kwargs):
    kwargs = {"kind": kind} | kwargs if factory == "make" else kwargs
    own = {"env.vector_factory": f"tests.envs.batched:{factory}", "env.kwargs": kwargs}
    return own | {"env.num_envs": COPIES}


def flat(obs):
    return np.concatenate([obs["place"], obs["secret"]])


def alone(index, choose, **kwargs):
    """One copy's steps. `choose` takes the step's number and the observation."""
    env, total, won = Walk(index, **kwargs), 0.0, False
    obs, _ = env.reset(seed=0)
    for t in itertools.count():
        after, reward, fell, late, info = env.step(choose(t, obs))
        total, won = total + reward, won or "is_success" in info
        own = {"obs": flat(obs), "next_obs": flat(after), "reward": reward, "fell": fell}
        yield own | info | {"over": fell or late, "total": total, "won": won}
        obs = after
        if fell or late:
            obs, total, won = env.reset()[0], 0.0, False


@pytest.mark.parametrize("kind", KINDS)
def test_transitions_and_episodes_are_those_of_single_copies(kind):
    config = tiny(keys(kind), TERMS, {"env.reward_delay": 4, "env.log": ["age"]})
    parts = collected(config, rollouts=12, steps=5)

    def joined(read):
        return np.concatenate([read(part.rollout) for part in parts])

    actions = joined(lambda rollout: rollout.action)
    copies = [alone(i, lambda t, _, i=i: actions[t, i]) for i in range(COPIES)]
    rows = [[next(copy) for copy in copies] for _ in actions]

    def expected(name):
        return np.array([[step[name] for step in row] for row in rows])

    over, fell, after = expected("over"), expected("fell"), expected("next_obs")
    assert fell.any() and (over & ~fell).any()
    if "without" in kind:
        after[over] = expected("obs")[over]
    np.testing.assert_array_equal(joined(lambda r: r.obs), expected("obs"))
    np.testing.assert_array_equal(joined(lambda r: r.next_obs), after)
    np.testing.assert_array_equal(joined(lambda r: r.done), over)
    np.testing.assert_array_equal(joined(lambda r: r.terminated), fell)
    np.testing.assert_allclose(joined(lambda r: r.info["cost"]), expected("cost"), 1e-6)
    np.testing.assert_allclose(joined(lambda r: r.info["deep.pair.1"]), after_x(rows), 1e-6)
    paid, held = np.zeros(over.shape), np.zeros(COPIES)
    for t, due in enumerate(over | (expected("age") % 4 == 0)):
        held += expected("reward")[t]
        paid[t], held = held * due, held * ~due
    np.testing.assert_allclose(joined(lambda r: r.reward), paid, 1e-6, 1e-6)

    ends = [(t, step) for t, row in enumerate(rows, 1) for step in row if step["over"]]
    episodes = [episode for part in parts for episode in part.episodes]
    np.testing.assert_allclose(episodes, [(t * COPIES, s["total"], s["age"]) for t, s in ends])
    said = []
    for *_, outcomes in parts:
        ages = outcomes["info/age"]
        said += zip(ages, outcomes.get("success_rate", 0 * ages), strict=True)
    assert said == [(step["age"], step["won"]) for _, step in ends]
    assert {won for _, won in said} == {0, 1}


def after_x(rows):
    return [[step["deep"]["pair"][1] for step in row] for row in rows]


@pytest.mark.parametrize("kind", ["wrapped", "rsl_rl"])
def test_a_run_makes_one_simulator_and_evaluates_whole_episodes_in_it(kind, tmp_path):
    MADE.clear()
    more = {"eval_every": 48, "eval_episodes": 5, "env.reward_from": "cost", "run_dir": tmp_path}
    run = lirpg.train(tiny(keys(kind), TERMS, more))
    agent = lirpg.load(tmp_path)
    assert len(MADE) == 1
    assert ["eval/return" in row for row in metrics(tmp_path)] == [False] * 3 + [True]
    assert 0 <= run.summary["eval_return"] < 0.1  # the costs of a policy that barely pushes

    def act(_, obs):
        return agent.predict(obs, deterministic=True)[0]

    episodes = []
    for index in range(COPIES):
        steps = list(itertools.islice(alone(index, act), 2 * batched.LIMIT))
        ends = [0, *(t for t, step in enumerate(steps, 1) if step["over"])]
        episodes.append([steps[a:b] for a, b in itertools.pairwise(ends)])
    wanted = [episodes[k % COPIES][k // COPIES] for k in range(5)]
    scores = [(sum(step["cost"] for step in steps), len(steps)) for steps in wanted]
    np.testing.assert_allclose(agent.evaluate(5), scores, 1e-3)
    np.testing.assert_allclose(agent.play().obs["place"], [s["obs"][:2] for s in wanted[0]], 1e-4)


def test_evaluation_leaves_out_the_episodes_that_training_began(tmp_path):
    more = {"eval_every": 10**6, "total_steps": 24, "run_dir": tmp_path}  # 8 steps of 6
    lirpg.train(tiny(keys("rsl_rl", edge=99), more))
    assert metrics(tmp_path)[-1]["eval/episode_length"] == batched.LIMIT


@pytest.mark.parametrize("algo", ["a2c", "td3"])
def test_a_run_repeats_exactly(algo, tmp_path):
    config = keys("torch NextStep"), TERMS, {"algo": algo, "total_steps": 48}
    first, second = (lirpg.train(tiny(*config, run_dir=tmp_path / name)) for name in "ab")
    assert first.summary["episodes"] > 5 and weights(first).equal(weights(second))


def test_ppo_learns_in_gymnasiums_own_batch_of_cartpoles(tmp_path):
    sizes = {"ppo.rollout_steps": 32, "ppo.minibatch_size": 256, "ppo.epochs": 4, "ppo.lr": 5e-3}
    more = {"env.num_envs": 32, "total_steps": 25_000, "network.hidden": [32], "log_every": 5000}
    run = lirpg.train(tiny(keys(factory="cartpoles"), sizes, more, run_dir=tmp_path))
    rows = list(csv.DictReader((tmp_path / "episodes.csv").open()))
    assert all(float(row["return"]) == int(row["length"]) >= 8 for row in rows)
    assert run.summary["final_return"] > 60  # a random policy's is 22


def test_a_copy_that_runs_far_ahead_is_brought_back(capsys):
    config = tiny(keys("wrapped", edge=1e9, limits=[1, 10**6, 100]))
    parts = collected(config, rollouts=6, steps=100)
    ages = np.concatenate([part.rollout.obs[:, 1, 1] for part in parts])
    done = np.concatenate([part.rollout.done[:, 1] for part in parts])
    assert ages.tolist() == 2 * list(range(300)) and done.nonzero()[0].tolist() == [299, 599]
    assert {length for part in parts for *_, length in part.episodes} == {1, 100}
    assert capsys.readouterr().err.count("all start new episodes") == 1


def test_a_resume_keeps_what_was_learned_and_starts_new_episodes(tmp_path, capsys):
    run = lirpg.train(tiny(keys(edge=99), TERMS, total_steps=48, run_dir=tmp_path))
    before, _ = weights(run), MADE.clear()
    run = lirpg.resume(tmp_path, total_steps=96)
    assert len(MADE) == 1 and "cannot be saved" in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "episodes.csv").open()))
    assert [int(row["step"]) for row in rows[::COPIES]] == [18, 36, 48 + 18, 48 + 36]
    assert {row["length"] for row in rows} == {"6"}
    assert 0 < (weights(run) - before).abs().max() < 0.05


def test_check_and_inspect_each_make_one_simulator(tmp_path):
    MADE.clear()
    assert check(tiny(keys("rsl_rl"), TERMS)).ok and len(MADE) == 1
    lirpg.train(tiny(keys(), LIRPG, total_steps=24, run_dir=tmp_path / "run"))
    assert main(["inspect", str(tmp_path / "run"), f"--out={tmp_path / 'inspect'}"]) == 0
    assert len(MADE) == 3


def test_a_key_that_comes_only_at_an_episodes_end_is_waited_for(tmp_path):
    run = lirpg.train(tiny(keys("sync SameStep"), {"env.reward_from": "bonus"}, run_dir=tmp_path))
    assert run.summary["final_return"] == 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (keys() | {"env.wrappers": ["a:b"]}, "env.wrappers does not apply"),
        (keys() | {"env.subprocess": True}, "env.subprocess does not apply"),
        (keys() | {"env.factory": "a:b"}, "env.factory does not apply"),
        (keys() | {"seeds": 2}, "--seeds needs a simulator for each seed"),
        (keys(factory="one"), "returned a Walk. For one environment, use env.factory"),
        (keys(factory="two"), "has num_envs=2"),
        (keys(colour=1), "raised TypeError"),
        (keys(factory="normalized"), "has a VecNormalize"),
        (keys(factory="spoiled", fault="obs"), "has the shape (2, 3), and must have (3, 2)"),
        (keys(factory="spoiled", fault="reward"), "has the shape (1,), and must have one"),
        (keys("rsl_rl") | {"terms.x.key": "deep.pair"}, "has the shape (3, 2), and must have one"),
        (keys("rsl_rl") | {"terms.speed.weight": 1}, "terms.speed reads info['speed']"),
        (keys("sb3") | {"terms.costs.weight": 1}, "Did you mean cost?"),
        (keys() | {"env.reward_from": "speed", "env.num_envs": 64}, "has never given"),
    ],
)
def test_bad_input_gets_one_line_before_training(given, message, tmp_path, capsys):
    assert main(["train", *flags(given), f"--run_dir={tmp_path / 'run'}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "run").exists()


def test_a_wrong_autoreset_mode_is_named():
    with pytest.raises(RunError, match="autoreset_mode"):
        collected(tiny(keys(factory="spoiled", fault="mode")), rollouts=1, steps=20)


def test_a_callback_cannot_take_the_simulator_from_training(tmp_path):
    with pytest.raises(UsageError, match="in the middle of training"):
        lirpg.train(tiny(keys(), run_dir=tmp_path), lambda _, agent: agent.evaluate(1))


def test_runs_that_would_train_together_take_turns(tmp_path):
    MADE.clear()
    runs = lirpg.train_together([tiny(keys(), seed=s, run_dir=tmp_path / str(s)) for s in (0, 1)])
    assert [run.summary["status"] for run in runs] == ["finished"] * 2 and len(MADE) == 2
