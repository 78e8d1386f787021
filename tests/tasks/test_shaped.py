import math

import gymnasium as gym
import pytest
import torch
from scipy import stats

import lirpg  # noqa: F401 (registers the ids)


def episode(env, policy):
    obs, _ = env.reset(seed=0)
    steps = []
    while not steps or not any(steps[-1][2:4]):
        steps.append(env.step(policy(obs)))
        obs = steps[-1][0]
    return steps


def step_from(name, state, action, **kwargs):
    env = gym.make(name, **kwargs).unwrapped
    env.state = torch.tensor(state, dtype=torch.float64)
    return env.step(action)


def test_following_the_good_advice_lasts_to_the_limit():
    steps = episode(gym.make("lirpg/AdvisedCartPole-v0"), lambda x: int(x[2] + 0.3 * x[3] > 0))
    assert [step[4]["is_success"] for step in steps] == [False] * 199 + [True]
    assert {(step[1], step[2], step[4]["good"]) for step in steps} == {(0, False, 0.1)}


def test_following_the_bad_advice_falls():
    steps = episode(gym.make("lirpg/AdvisedCartPole-v0"), lambda x: int(x[2] + 0.1 * x[3] < 0))
    assert [step[1] for step in steps] == [0] * (len(steps) - 1) + [-1] and len(steps) < 15
    assert {(step[4]["bad"], step[4]["is_success"]) for step in steps} == {(0.2, False)}


def test_a_fall_on_the_last_step_is_no_success():
    _, reward, fell, _, info = step_from("lirpg/AdvisedCartPole-v0", [0, 0, 0.2, 1, 199], 1)
    assert (reward, fell, info["is_success"]) == (-1, True, False)


def test_the_advisers_differ_and_have_the_sizes_given():
    sizes = {"good": 1, "bad": 2, "left": 3, "noise": 0}
    info = step_from("lirpg/AdvisedCartPole-v0", [0, 0, 0.1, -0.5, 0], 0, **sizes)[4]
    assert info == sizes | {"is_success": False}


def test_the_maze_pays_at_the_goal_and_the_terms_add_up():
    env = gym.make("lirpg/CoinMaze-v0")
    start, _ = env.reset(seed=0)
    steps = episode(env, lambda x: 0 if x[0] < x[1] else 2)
    assert all(-0.6 <= x <= -0.5 for x in start) and len(steps) < 22
    assert [(step[1], step[4]["is_success"]) for step in steps[-2:]] == [(0, False), (1, True)]
    far, near, last = (math.dist(x, (0.5, 0.5)) for x in (start, steps[-2][0], steps[-1][0]))
    assert last < 0.15 <= near
    assert sum(step[4]["progress"] for step in steps) == pytest.approx(far - last)
    for obs, *_, info in steps:
        assert (info["coin"], info["alive"]) == (0.03 * (math.hypot(*obs) < 0.25), 0.01)


def test_the_maze_has_walls_and_a_limit():
    steps = episode(gym.make("lirpg/CoinMaze-v0"), lambda x: 1 if x[0] > x[1] else 3)
    assert len(steps) == 60 and steps[-1][0] == pytest.approx([-0.6, -0.6])


def test_the_mazes_terms_have_the_sizes_given():
    info = step_from("lirpg/CoinMaze-v0", [0.1, 0.2], 0, progress=2, alive=3, noise=0)[4]
    assert info["progress"] == pytest.approx(2 * (0.5 - 0.3 * math.sqrt(2)))
    assert (info["alive"], info["noise"], info["coin"]) == (3, 0, 0)
    assert step_from("lirpg/CoinMaze-v0", [0, 0], 0, coin=4)[4]["coin"] == 4


@pytest.mark.parametrize(("name", "size"), [("AdvisedCartPole-v0", 0.1), ("CoinMaze-v0", 0.03)])
def test_the_noise_is_normal_and_finite(name, size):
    task = gym.make(f"lirpg/{name}").unwrapped.task
    uniform = torch.tensor([0, 0.01, 0.3, 0.5, 0.9, 1 - 2**-24])
    state = task.reset(torch.zeros(6, task.reset_noise))
    noise = task.step(state, torch.zeros(6, dtype=torch.long), uniform[:, None])[3]["noise"]
    assert noise.isfinite().all()
    assert noise[1:].numpy() == pytest.approx(stats.norm.ppf(uniform[1:], scale=size), rel=1e-4)
