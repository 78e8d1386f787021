"""What holds for every task: it is pure, it batches, it traces, and gymnasium can run it."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import lirpg

IDS = [name for name in gym.registry if name.startswith("lirpg/")]
PLANES = {"observation": "planes", "permute_actions": True}
CASES = [(name, {}) for name in IDS] + [("lirpg/Rooms-v0", PLANES), ("lirpg/RandomABC-v0", PLANES)]


@pytest.fixture(params=CASES, ids=lambda case: case[0] + "-planes" * bool(case[1]))
def env(request):
    return gym.make(request.param[0], **request.param[1])


def inputs(task, axes, dtype):
    torch.manual_seed(0)
    space = task.action_space
    action = torch.randn(axes + space.shape, dtype=dtype) if space.shape else None
    action = torch.randint(space.n, axes) if action is None else action
    first, later = (
        torch.rand((*axes, n), dtype=dtype) for n in (task.reset_noise, task.step_noise)
    )
    return first, action, later


def play(task):
    def two_steps(first, action, later):
        state = task.step(task.reset(first), action, later)[0]
        if isinstance(task, lirpg.Family):
            state = task.step(task.restart(state, first), action, later)[0]
        state, reward, terminated, info = task.step(state, action, later)
        return state, task.observe(state), reward, terminated, info

    return two_steps


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_leading_axes_and_vmap_equal_one_at_a_time(env, dtype):
    task = env.unwrapped.task
    given = inputs(task, (2, 3), dtype)
    state, obs, reward, terminated, info = out = play(task)(*given)
    assert_close(given, inputs(task, (2, 3), dtype), rtol=0, atol=0)
    assert state.dtype == obs.dtype == reward.dtype == dtype and terminated.dtype == torch.bool
    assert obs.shape == (2, 3, *task.observation_space.shape)
    assert {x.shape for x in (reward, terminated, *info.values())} == {(2, 3)}
    assert {x.dtype for x in info.values()} <= {dtype, torch.bool}
    assert_close(torch.func.vmap(torch.func.vmap(play(task)))(*given), out)
    assert_close(play(task)(*(x[1, 2] for x in given)), tree_map(lambda x: x[1, 2], out))


@pytest.mark.parametrize("batch", [lambda f: f, torch.func.vmap], ids=["plain", "vmap"])
def test_it_traces_on_fake_tensors_with_no_write_and_no_draw(env, batch):
    task = env.unwrapped.task
    given = inputs(task, (5,), torch.float32)
    graph = make_fx(batch(play(task)), tracing_mode="fake")(*map(torch.zeros_like, given))
    assert_close(graph(*given), play(task)(*given))
    for op in (node.target for node in graph.graph.nodes if hasattr(node.target, "tags")):
        assert not op._schema.is_mutable and torch.Tag.nondeterministic_seeded not in op.tags


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_gymnasium_accepts_it(env):
    check_env(env.unwrapped, skip_render_check=True)
    assert env.spec.max_episode_steps == env.unwrapped.task.max_steps
    env.reset(seed=0)
    assert {type(x) for x in env.step(env.action_space.sample())[4].values()} <= {float, bool}


@pytest.mark.parametrize("name", IDS)
def test_the_picture_follows_the_state(name):
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    for _ in range(8):
        env.step(np.zeros(env.action_space.shape, env.action_space.dtype))
    assert before.dtype == np.uint8 and before.shape[2] == 3
    assert (before != env.render()).any()


def test_the_ids_are_registered_without_torch():
    code = "import sys, lirpg, gymnasium; gymnasium.spec('lirpg/Rooms-v0'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "lirpg.tasks" in modules and "torch" not in modules


def test_misuse_is_named():
    env = gym.make("lirpg:lirpg/CartPole-v1").unwrapped
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    with pytest.raises(lirpg.UsageError, match=r"only the option new_task, not \['low'\]"):
        env.reset(options={"low": 0})
    env.reset()
    with pytest.raises(lirpg.UsageError, match=r"2 is not in Discrete\(2\)"):
        env.step(2)
    with pytest.raises(lirpg.UsageError, match="Use rgb_array"):
        gym.make("lirpg/CartPole-v1", render_mode="ansi")
