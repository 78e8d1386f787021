"""Registering a task, and training on one through `env.id`."""

import runpy
from pathlib import Path

import gymnasium as gym
import pytest
import torch

import lirpg
from tests.tools import metrics, tiny

EXAMPLE = Path(__file__).parents[2] / "experiments/examples/own_task.py"


@pytest.fixture
def reach():
    yield runpy.run_path(str(EXAMPLE))["Reach"]
    for name in ("Reach-v0", "Other-v0"):
        gym.registry.pop(name, None)


def test_the_example_can_be_solved_and_batched(reach):
    env = gym.make("Reach-v0", wind=0)
    obs, _ = env.reset(seed=0)
    for _ in range(10):
        obs, reward, terminated, _, info = env.step(-10 * obs)
    assert (reward, terminated, info) == (1, True, {"is_success": True})
    assert env.spec.max_episode_steps == 50
    given = torch.rand(3, 4, 2)
    torch.testing.assert_close(torch.func.vmap(reach().step)(*given), reach().step(*given))


@pytest.mark.parametrize("name", ["Reach-v0", "lirpg/AdvisedCartPole-v0"])
def test_a_run_on_a_task_resumes_exactly(reach, name, tmp_path):
    keys = {"env.id": name, "log_every": 16}
    lirpg.train(tiny(keys, run_dir=str(tmp_path / "whole")))
    lirpg.train(tiny(keys, run_dir=str(tmp_path / "halves"), total_steps=80))
    lirpg.resume(tmp_path / "halves", total_steps=160)
    assert metrics(tmp_path / "halves")[-1] == metrics(tmp_path / "whole")[-1]


def test_mistakes_in_a_task_are_named(reach):
    class TwoLimits(reach):
        def __init__(self):
            super().__init__()
            self.max_steps = 80

    class NoSpaces(reach):
        def __init__(self):
            pass

    with pytest.raises(lirpg.UsageError, match=r"a subclass of lirpg\.Task"):
        lirpg.tasks.register("Other-v0", reach())
    with pytest.raises(lirpg.UsageError, match=r"Give it a render\(state\) method"):
        gym.make("Reach-v0", render_mode="rgb_array")
    for task, message in [(TwoLimits, "Keep only one"), (NoSpaces, "no observation_space")]:
        gym.registry.pop("Other-v0", None)
        lirpg.tasks.register("Other-v0", task)
        with pytest.raises(lirpg.UsageError, match=message):
            gym.make("Other-v0")
