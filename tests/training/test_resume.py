import random
import signal
import subprocess
import sys
from collections import Counter, deque
from pathlib import Path

import pytest
import torch

import lirpg
from experiments.benchmarks import kill_and_resume
from lirpg.runs.folder import RunFolder
from tests.tools import DDPG, LIRPG, assert_same_run, flags, tiny
from tests.toys import Unseeded


class Forgetful(lirpg.RewardSource):
    """Keeps its state the way that people do, and draws from the global generator."""

    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        self.seen, self.level, self.recent = Counter(), 0.0, deque(maxlen=2)
        self.register_buffer("firsts", torch.zeros(0))

    def observe(self, steps):
        self.seen.update(tuple(row) for row in steps.obs.flatten(0, 1).sign().numpy())
        self.recent.append(steps)
        self.firsts = torch.cat([self.firsts, self.recent[0].obs[0, 0, :1]])
        self.level += torch.rand(()).item() + self.firsts.mean().item()

    def forward(self, obs, action, next_obs):
        return torch.tensor([self.level / (1 + self.seen[tuple(x)]) for x in obs.sign().numpy()])


def kind(name):
    return {"intrinsic.kind": name, "env.reward_delay": 3}


CASES = {
    "ppo": {"env.id": "Hopper-v5", "eval_every": 64},
    "ppo-lirpg": LIRPG | {"env.id": "Hopper-v5", "env.reward_delay": 7, "meta.reward_every": 3},
    "a2c-unroll": LIRPG | {"algo": "a2c", "meta.unroll": 3, "meta.reward_every": 2},
    "a2c-held-out": LIRPG | {"algo": "a2c", "meta.outer_data": "held_out", "env.subprocess": True},
    "a2c-count": {"algo": "a2c", **kind("count"), "intrinsic.hash_bits": 6},
    "ppo-rnd": kind("rnd"),
    "ppo-redistribute": kind("redistribute"),
    "ppo-lirpg-redistributed": LIRPG | {"meta.redistribute": True},
    "ppo-custom": kind("custom") | {"intrinsic.source": Forgetful},
    "ddpg": DDPG
    | kind("constant")
    | {"ddpg.noise": "ou", "ddpg.buffer_size": 50, "ddpg.n_step": 2},
    "ddpg-redistribute": DDPG | kind("redistribute") | {"env.normalize_obs": True},
    "td3-lirpg": DDPG | LIRPG | {"algo": "td3", "meta.unroll": 4},
    "minigrid": {"env.id": "MiniGrid-DoorKey-5x5-v0"},
}


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_ten_updates_equal_five_a_resume_and_five(settings, tmp_path):
    whole = lirpg.train(tiny(settings, run_dir=tmp_path / "whole"))
    half = lirpg.train(tiny(settings, run_dir=tmp_path / "halves", total_steps=80))
    resumed = lirpg.resume(half.path, total_steps=160)
    assert_same_run(whole.path, resumed.path)
    assert resumed.summary["final_return"] == whole.summary["final_return"]
    assert RunFolder(half.path).read_config().total_steps == 160


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_exits_non_zero(number, tmp_path):
    from lirpg.cli import main

    settings = LIRPG | {"ppo.lr_schedule": "linear"}
    with pytest.raises(lirpg.Interrupted) as stop:
        lirpg.train(tiny(settings, run_dir=tmp_path / "a"), lambda _: signal.raise_signal(number))
    assert stop.value.signal_number == number
    summary = RunFolder(tmp_path / "a").read_summary()
    assert (summary["status"], summary["steps"]) == ("interrupted", 48)
    assert main(["resume", str(tmp_path / "a")]) == 0
    assert_same_run(tmp_path / "a", lirpg.train(tiny(settings, run_dir=tmp_path / "b")).path)


def test_sigterm_saves_and_ends_the_command_and_a_second_writer_is_refused(tmp_path):
    options = flags({"total_steps": 10**9, "run_dir": tmp_path, "env.subprocess": True})
    command = [sys.executable, "-m", "lirpg", "train", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "run folder" in process.stderr.readline()
            with pytest.raises(lirpg.UsageError, match="another process"):
                lirpg.resume(tmp_path)
        finally:
            process.terminate()
        assert "SIGTERM" in process.stderr.read()
    assert process.returncode == -signal.SIGTERM
    assert (tmp_path / "checkpoint.pt").exists()


def test_kills_at_random_moments_change_nothing(tmp_path):
    options = flags(LIRPG, {"total_steps": 640, "checkpoint_every": 32, "env.id": "Hopper-v5"})
    result = kill_and_resume.trial(options, kills=3, out=tmp_path)
    assert result["kills"] == 3 and result["identical"]


def test_an_environment_that_cannot_be_replayed_starts_a_new_episode(tmp_path, capsys):
    run = lirpg.train(tiny({"env.id": Unseeded}, run_dir=tmp_path, total_steps=32))
    assert lirpg.resume(run.path, total_steps=64).summary["steps"] == 64
    assert "2 of 2 environments could not be restored" in capsys.readouterr().err


def test_extending_a_run_says_what_happens_to_its_rate(tmp_path, capsys):
    run = lirpg.train(tiny({"ppo.lr_schedule": "linear"}, run_dir=tmp_path, total_steps=32))
    before = (tmp_path / "checkpoint.pt").read_bytes()
    assert lirpg.resume(run.path).summary == run.summary
    with pytest.raises(lirpg.UsageError, match="already at step 32"):
        lirpg.resume(run.path, total_steps=16)
    assert (tmp_path / "checkpoint.pt").read_bytes() == before
    lirpg.resume(run.path, total_steps=128)
    assert "from 0% to 75%" in capsys.readouterr().err


def test_config_yaml_repeats_the_run_and_another_seed_does_not(tmp_path):
    first = lirpg.train(tiny(LIRPG, run_dir=tmp_path / "a")).path
    again = lirpg.train(lirpg.load_config(first / "config.yaml", {"run_dir": tmp_path / "b"})).path
    other = lirpg.train(tiny(LIRPG, run_dir=tmp_path / "c", seed=1)).path
    assert_same_run(first, again)
    assert (first / "episodes.csv").read_text() != (other / "episodes.csv").read_text()


def test_evaluation_leaves_training_as_it_was(tmp_path):
    quiet = lirpg.train(tiny(LIRPG, run_dir=tmp_path / "a")).path
    watched = lirpg.train(tiny(LIRPG, run_dir=tmp_path / "b", eval_every=16)).path
    assert (quiet / "episodes.csv").read_text() == (watched / "episodes.csv").read_text()


def test_launches_in_one_second_get_their_own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.strftime", lambda _: "now")
    assert len({RunFolder.create(tiny()).path for _ in range(3)}) == 3


def test_a_run_is_never_overwritten(tmp_path):
    (tmp_path / "episodes.csv").write_text("mine")
    with pytest.raises(lirpg.UsageError, match="already holds a run"):
        lirpg.train(tiny(run_dir=tmp_path))
    assert [path.name for path in Path(tmp_path).iterdir()] == ["episodes.csv"]


def test_a_finished_run_without_its_checkpoint_is_left_alone(tmp_path):
    run = lirpg.train(tiny(run_dir=tmp_path, total_steps=16)).path
    (run / "checkpoint.pt").unlink()
    with pytest.raises(lirpg.UsageError, match="checkpoint is gone"):
        lirpg.resume(run)


def test_training_leaves_the_callers_generators_alone(tmp_path):
    before = torch.get_rng_state(), random.getstate()
    lirpg.train(tiny(run_dir=tmp_path, total_steps=16, seed=7))
    assert torch.equal(torch.get_rng_state(), before[0]) and random.getstate() == before[1]


class Textbook(lirpg.RewardSource):
    """1/√n of raw states, which is infinite before the first visit."""

    raw_observations = True

    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        self.counts, self.notes = torch.zeros(4), {}

    def observe(self, steps):
        self.counts += steps.next_obs.long().flatten().bincount(minlength=4)
        self.notes["latest"] = object()

    def forward(self, obs, action, next_obs):
        return self.counts[next_obs[:, 0].long()].rsqrt()


def test_a_source_may_read_raw_states_and_is_told_what_cannot_be_saved(tmp_path, capsys):
    settings = kind("custom") | {"intrinsic.source": Textbook, "env.id": "tests.toys:Counter-v0"}
    run = lirpg.train(tiny(settings, run_dir=tmp_path, total_steps=48, checkpoint_every=16))
    assert lirpg.load(run.path).intrinsic_reward([0], 0, [1]) == pytest.approx(16**-0.5)
    assert capsys.readouterr().err.count("cannot hold Textbook.notes") == 1
