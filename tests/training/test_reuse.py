"""Which folders a new run may take, and which runs the line of a population speaks for."""

import json

import gymnasium as gym
import pytest

import lirpg
from lirpg.cli import main
from lirpg.runs.folder import RunFolder
from tests.tools import LIRPG, assert_same_run, flags, tiny

SHORT = {"total_steps": 16}


class Breaking(gym.Wrapper):
    """Pays 100 times too much and then NaN, in every copy or in those with an odd first seed."""

    doomed, steps = None, 0

    def __init__(self, env, at, always=True):
        super().__init__(env)
        self.at, self.always = at, always

    def reset(self, *, seed=None, options=None):
        if self.doomed is None:
            self.doomed = self.always or seed % 2 == 1
        return super().reset(seed=seed, options=options)

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps += 1
        if self.doomed:
            reward = float("nan") if self.steps == self.at else 100 * reward
        return obs, reward, *rest


def breaking(**kwargs):
    return {"env.wrappers": [{"name": "tests.training.test_reuse:Breaking", "kwargs": kwargs}]}


def train(folder, *layers):
    return main(["train", *flags(SHORT, *layers, {"run_dir": folder})])


@pytest.mark.parametrize("place", ["all/seeds", "all"])
def test_one_run_cannot_take_a_folder_of_runs(place, tmp_path, capsys):
    assert train(tmp_path / "all/seeds", {"seeds": 2}) == 0
    assert train(tmp_path / place) == 2
    assert "is a folder of other runs" in capsys.readouterr().err
    assert len(lirpg.load_runs(tmp_path / "all")) == 2


def test_the_corrected_command_replaces_a_run_that_took_no_step(tmp_path):
    assert train(tmp_path / "a", LIRPG, breaking(at=3), {"tensorboard": True}) == 1
    assert train(tmp_path / "a") == train(tmp_path / "b") == 0
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert lirpg.load(tmp_path / "a").config.env.wrappers == []
    assert not RunFolder(tmp_path / "a").snapshots()


def test_the_corrected_command_replaces_a_population_that_took_no_step(tmp_path):
    assert train(tmp_path, breaking(at=3), {"seeds": 3}) == 1
    assert train(tmp_path, {"seeds": 2}) == 0
    assert list(lirpg.load_runs(tmp_path)["status"]) == ["finished"] * 2
    assert train(tmp_path, {"seeds": 2}) == 2


def test_a_run_that_failed_later_is_kept(tmp_path):
    assert train(tmp_path, breaking(at=12), {"total_steps": 32}) == 1
    assert train(tmp_path) == 2


def test_a_run_that_is_about_to_take_its_first_step_is_kept(tmp_path):
    assert train(tmp_path, breaking(at=3)) == 1
    with RunFolder(tmp_path).locked(), pytest.raises(lirpg.UsageError, match="another process"):
        lirpg.train(tiny(run_dir=tmp_path))
    assert RunFolder(tmp_path).config.exists()


def test_a_populations_score_is_that_of_its_finished_runs(tmp_path, capsys):
    settings = {"seeds": 6, "env.num_envs": 1, "total_steps": 24}
    settings |= breaking(at=20, always=False) | {"env.kwargs": {"max_episode_steps": 5}}
    assert train(tmp_path, settings) == 1
    summaries = [json.loads(path.read_text()) for path in tmp_path.glob("*/summary.json")]
    assert {(s["status"], s["final_return"]) for s in summaries} == {
        ("finished", 5),
        ("failed", 500),
    }
    assert "finished, final return 5 (5 to 5)" in capsys.readouterr().out
