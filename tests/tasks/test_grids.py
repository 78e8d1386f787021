import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import stats

import lirpg

UP, DOWN, LEFT, RIGHT = range(4)
NEW = {"new_task": True}


def walk(env, actions, **reset):
    env.reset(**reset)
    return [env.step(action) for action in actions]


def cells(steps):
    return [step[0].argmax() for step in steps]


def values(env, **reset):
    """What A, B and C pay, in three episodes."""
    ends = [walk(env, [UP] * 2, **reset), walk(env, [LEFT] * 2), walk(env, [RIGHT] * 2)]
    assert all(first[1:3] == (0, False) and last[2] for first, last in ends)
    return [last[1] for _, last in ends]


def lives(name, count, **kwargs):
    task = gym.make(name, **kwargs).unwrapped.task
    torch.manual_seed(0)
    return task, task.new_task(torch.rand(count, task.reset_noise))


def test_walls_and_edges_hold_the_agent_and_doors_do_not():
    env = gym.make("lirpg/Rooms-v0")
    steps = walk(env, [UP, UP, RIGHT, RIGHT, DOWN, RIGHT, RIGHT, LEFT], seed=0)
    assert cells(steps) == [1, 1, 2, 2, 9, 10, 11, 10]
    assert cells(walk(env, [LEFT, LEFT, DOWN, DOWN, RIGHT, DOWN])) == [7, 7, 14, 14, 15, 22]


def test_the_goal_is_uniform_over_the_floor_and_hidden():
    task, state = lives("lirpg/Rooms-v0", 3700)
    assert len(task.observe(state).unique(dim=0)) == 1
    goals = torch.full((3700,), -1)
    for _ in range(1500):
        state, reward, found, info = task.step(state, torch.randint(4, (3700,)), state[:, :0])
        assert reward.equal(found.float()) and info["is_success"].equal(found)
        assert (goals[found & (goals >= 0)] == task.cell(state)[found & (goals >= 0)]).all()
        goals = torch.where(found, task.cell(state), goals)
    seen, counts = goals[goals >= 0].unique(return_counts=True)
    assert seen.tolist() == [i for i, mark in enumerate("".join(task.map)) if mark == "."]
    assert stats.chisquare(counts).pvalue > 0.01


def test_noise_that_was_rounded_up_to_one_still_picks_a_goal():
    task, _ = lives("lirpg/Rooms-v0", 1, map="S.", permute_actions=True)
    state = task.new_task(torch.ones(4, 2))
    assert task.step(state, torch.arange(4), state[:, :0])[1].tolist() == [1, 0, 0, 0]


def test_the_objects_values_have_their_ranges():
    task, start = lives("lirpg/RandomABC-v0", 1000)
    for action, low, width in [(UP, -1, 2), (LEFT, -0.5, 0.5), (RIGHT, 0, 0.5)]:
        state = start
        for _ in range(2):
            state, reward, *_ = task.step(state, torch.full((1000,), action), state[:, :0])
        assert stats.kstest(reward, stats.uniform(low, width).cdf).pvalue > 0.01


def test_a_reset_keeps_the_task_unless_it_asks_for_a_new_one():
    env = gym.make("lirpg/RandomABC-v0")
    first = values(env, seed=0)
    assert values(env) == values(env, seed=1) == first != values(env, options=NEW)
    assert values(env, seed=0, options=NEW) == first
    assert env.unwrapped.task.episode(env.unwrapped.state) == 2


@pytest.mark.parametrize(("kwargs", "period"), [({}, 25), ({"swap_period": 3}, 3)])
def test_a_and_c_swap_and_b_stays(kwargs, period):
    env = gym.make("lirpg/ChangingABC-v0", **kwargs)
    firsts = set()
    for seed in range(4):
        paid = [walk(env, [UP] * 2, seed=seed, options=NEW)[-1][1]]
        paid += [walk(env, [UP] * 2)[-1][1] for _ in range(3 * period - 1)]
        a = paid[0]
        assert paid == [a] * period + [-a] * period + [a] * period
        assert values(env) == [-a, -0.5, a]
        firsts.add(a)
    assert firsts == {-1, 1}


@pytest.mark.parametrize(
    ("name", "kwargs", "limit"),
    [("Rooms", {}, 20), ("Rooms", {"max_steps": 100}, 100), ("ChangingABC", {}, 10)],
)
def test_the_limit_is_an_argument(name, kwargs, limit):
    steps = walk(gym.make(f"lirpg/{name}-v0", **kwargs), [DOWN] * limit, seed=0)
    assert [step[3] for step in steps] == [False] * (limit - 1) + [True]


@pytest.mark.parametrize("map", [["A#B", "C.S"], "\n  A#B\r\n  C.S\r\n"])
def test_planes_show_the_agent_the_walls_and_each_object(map):
    env = gym.make("lirpg/RandomABC-v0", map=map, observation="planes")
    obs = walk(env, [LEFT])[0][0]
    assert obs.shape == (2, 3, 5)
    where = np.argwhere(obs.transpose(2, 0, 1)).tolist()
    assert where == [[0, 1, 1], [1, 0, 1], [2, 0, 0], [3, 0, 2], [4, 1, 0]]


def test_permuted_actions_are_fixed_or_drawn_for_each_life():
    def moves(permute):
        task, state = lives("lirpg/RandomABC-v0", 300, permute_actions=permute)
        later = task.restart(state, torch.rand(300, task.reset_noise))
        both = torch.stack([state, later])[:, :, None].expand(-1, -1, 4, -1)
        first, second = task.cell(task.step(both, torch.arange(4), both[..., :0])[0])
        assert first.equal(second)
        return first.unique(dim=0).tolist()

    assert moves(False) == [[7, 17, 11, 13]]
    assert moves([1, 2, 3, 0]) == [[17, 11, 13, 7]]
    assert [sorted(order) for order in moves(True)] == [[7, 11, 13, 17]] * 24


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Rooms", {"map": ["S..", ".."]}, r"lengths are \[2, 3\]"),
        ("Rooms", {"map": ["S..", None]}, "quote each row"),
        ("Rooms", {"map": []}, "one S, but it has 0"),
        ("Rooms", {"map": "S#"}, "no floor"),
        ("Rooms", {"map": "S.# ##."}, "cut off from S"),
        ("Rooms", {"map": "S.A"}, r"has \['A'\]"),
        ("RandomABC", {"map": "SABCC"}, "one C, but it has 2"),
        ("Rooms", {"max_steps": 0}, "max_steps must be a whole number"),
        ("ChangingABC", {"swap_period": 2.5}, "swap_period must be a whole number"),
        ("Rooms", {"observation": "image"}, "one_hot or planes"),
        ("Rooms", {"permute_actions": [0, 0, 1, 2]}, "an order such as"),
    ],
)
def test_bad_arguments_are_named(name, kwargs, message):
    with pytest.raises(lirpg.UsageError, match=message):
        gym.make(f"lirpg/{name}-v0", **kwargs)
