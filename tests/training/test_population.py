import json
import os
import random
import signal
import subprocess
import sys
import time
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv

import lirpg
from lirpg.checks.finite_differences import float64
from lirpg.cli import main
from lirpg.compilation import Program
from lirpg.tasks.classic import CartPole
from tests.tools import DDPG, LIRPG, assert_same_run, flags, metrics, tiny, weights

ADVICE = {"env.id": "lirpg/AdvisedCartPole-v0", "env.kwargs": {"max_episode_steps": 11}}
WEIGHTS = ADVICE | {"terms.good.learn": True, "terms.bad.learn": "state"}
# Clipping is active, and the rates are large, so anything that is shared shows.
SHORT = {"total_steps": 64, "ppo.max_grad_norm": 0.01, "ppo.lr": 0.01, "meta.lr": 0.01}
CASES = {
    "ppo-weights": WEIGHTS,
    "ppo-lirpg-gymnasium": LIRPG | {"meta.reward_every": 2, "env.num_envs": 4},
    "a2c-rnd-pendulum": {"algo": "a2c", "intrinsic.kind": "rnd", "env.id": "lirpg/Pendulum-v1"},
    "td3-lirpg": DDPG | LIRPG | {"algo": "td3"},
}


def configs(folder, settings, *members):
    return [tiny(SHORT, settings, own, run_dir=folder / str(i)) for i, own in enumerate(members)]


@pytest.mark.parametrize("name", CASES)
def test_each_member_is_the_same_seed_trained_alone(name, tmp_path, monkeypatch):
    batched, real = set(), Program._by_group
    monkeypatch.setattr(Program, "_by_group", lambda s, *a: batched.add(s.name) or real(s, *a))
    numbers = {"ppo.lr": 0.02, "a2c.lr": 0.02, "ddpg.tau": 0.1, "gamma": 0.9, "total_steps": 48}
    members = {"seed": 0}, {"seed": 1} | numbers, {"seed": 2}
    with float64():
        together = lirpg.train_together(configs(tmp_path / "together", CASES[name], *members))
        alone = list(map(lirpg.train, configs(tmp_path / "alone", CASES[name], *members)))
    for ours, theirs in zip(together, alone, strict=True):
        torch.testing.assert_close(weights(ours), weights(theirs), rtol=1e-6, atol=1e-8)
        assert metrics(ours.path)[0] == pytest.approx(metrics(theirs.path)[0], 1e-5, 1e-8)
        sizes = [(run.path / "checkpoint.pt").stat().st_size for run in (ours, theirs)]
        assert sizes[0] < 1.03 * sizes[1]
    assert batched & {"step", "both_steps", "meta_step", "meta_update"}


def test_members_are_the_same_in_groups_of_any_size(tmp_path, monkeypatch):
    def population(name):
        members = [{"seed": seed} for seed in range(5)]
        with float64():
            runs = lirpg.train_together(configs(tmp_path / name, WEIGHTS, *members))
        return list(map(weights, runs))

    whole = population("whole")
    for width in 1, 3:
        monkeypatch.setattr("lirpg.compilation.batching.group_size", lambda *_, n=width: n)
        torch.testing.assert_close(population(str(width)), whole)


@pytest.mark.usefixtures("quick_build")
def test_a_compiled_population_is_the_eager_one_and_then_needs_no_batching(tmp_path, monkeypatch):
    def population(name, compile):
        settings = ADVICE | {"compile": compile, "total_steps": 32}
        return lirpg.train_together(configs(tmp_path / name, settings, {"seed": 0}, {"seed": 1}))

    eager, compiled = population("a", False), population("b", True)
    torch.testing.assert_close(weights(compiled[1]), weights(eager[1]), rtol=1e-3, atol=1e-4)
    monkeypatch.delattr(torch, "vmap")
    again = population("c", True)
    assert again[1].summary["compiled"]
    assert_same_run(again[1].path, compiled[1].path)


def test_a_member_is_untouched_by_the_others_and_one_that_diverges_fails_alone(tmp_path, capsys):
    def population(name, other):
        return lirpg.train_together(configs(tmp_path / name, LIRPG, other, {"seed": 1}))

    calm, wild = population("a", {"seed": 0}), population("b", {"seed": 5, "ppo.lr": 1e30})
    assert [run.summary["status"] for run in wild] == ["failed", "finished"]
    assert "diverged" in capsys.readouterr().err
    assert_same_run(calm[1].path, wild[1].path)


class Constants(lirpg.Term):
    def __init__(self, *spaces):
        super().__init__(*spaces)
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.register_buffer("direction", torch.randn(4))

    def forward(self, steps):
        return self.weight * (steps.obs @ self.direction)


class Branching(Constants):
    def __init__(self, *spaces):
        super().__init__(*spaces)
        self.direction = torch.ones(4)

    def forward(self, steps):
        return super().forward(steps) * (2 if steps.obs.sum() > 0 else 1)


class Number(Constants):
    def __init__(self, *spaces):
        super().__init__(*spaces)
        self.direction, self.factor = torch.ones(4), float(torch.randn(()))

    def forward(self, steps):
        return self.factor * super().forward(steps)


class Hidden(Number):
    def __init__(self, *spaces):
        super().__init__(*spaces)
        self.scaled, self.factor = partial(torch.mul, other=self.factor), 1.0

    def forward(self, steps):
        return self.scaled(super().forward(steps))


class GlobalNoise(lirpg.Term):
    def forward(self, steps):
        return steps.reward * np.random.rand() + torch.randn_like(steps.reward)


@pytest.mark.parametrize("term", [Constants, Number, Hidden, Branching, GlobalNoise])
def test_a_term_that_cannot_be_batched_runs_member_by_member(term, tmp_path):
    settings = {"terms.own.source": term, "algo": "a2c", "compile": "auto"}
    together = lirpg.train_together(
        configs(tmp_path / "a", settings, *({"seed": s} for s in (0, 1, 0)))
    )
    (alone,) = map(lirpg.train, configs(tmp_path / "b", settings, {"seed": 1}))
    torch.testing.assert_close(weights(together[1]), weights(alone))


def test_configs_of_different_shapes_come_back_in_order(tmp_path):
    members = {"network.hidden": [3]}, {"algo": "a2c"}, {"network.hidden": [3], "seed": 1}
    runs = lirpg.train_together(configs(tmp_path, {"total_steps": 16}, *members))
    assert [run.path.name for run in runs] == ["0", "1", "2"]
    assert lirpg.load(runs[1].path).config.algo == "a2c"


def test_a_callback_stops_one_member_and_an_exception_saves_all(tmp_path):
    def stop(row, agent):
        if agent.config.seed == 1:
            raise lirpg.Stopped

    members = {"seed": 0}, {"seed": 1}
    runs = lirpg.train_together(configs(tmp_path / "a", {}, *members), stop)
    assert [(r.summary["status"], r.summary["steps"]) for r in runs] == [
        ("finished", 64),
        ("stopped", 48),
    ]
    with pytest.raises(ZeroDivisionError):
        lirpg.train_together(configs(tmp_path / "b", {}, *members), lambda _, a: 1 / a.config.seed)
    assert all(lirpg.resume(tmp_path / "b" / name).summary["steps"] == 64 for name in "01")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"seeds": 10**9}, r"or fewer at a time"),
        ({"seeds": 2, "network.policy": "tests.toys:Reward"}, "forward"),
    ],
)
def test_a_population_that_cannot_run_is_refused_and_leaves_nothing(
    settings, words, tmp_path, capsys
):
    assert main(["train", *flags(settings, {"run_dir": tmp_path / "new"})]) == 2
    assert words in capsys.readouterr().err and not (tmp_path / "new").exists()


def test_a_sweep_trains_compatible_points_in_one_process(tmp_path):
    sweep = {"method": "grid", "metric": {"name": "success_rate", "goal": "maximize"}}
    values = {"seed": [0, 1], "ppo.lr": [0.01, 1e30], "network.hidden": [[4], [5]]}
    sweep["parameters"] = {key: {"values": own} for key, own in values.items()}
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    fixed = [word for word in flags(ADVICE, {"total_steps": 48}) if "hidden" not in word]
    command = [sys.executable, "-m", "lirpg", "sweep", "sweep.yaml", "--out=out", "--together=8"]
    done = subprocess.run([*command, *fixed], cwd=tmp_path, capture_output=True, text=True)
    runs = lirpg.load_runs(tmp_path / "out")
    assert done.returncode == 1 and "diverged" in done.stdout + done.stderr, done.stderr
    assert (
        sorted(zip(runs["ppo.lr"], runs["status"], strict=True))
        == [(0.01, "finished")] * 4 + [(1e30, "failed")] * 4
    )
    assert sum("together with" in log.read_text() for log in tmp_path.glob("out/*/*.log")) == 6


def kill_and_resume(folder, settings, kills):
    """Each attempt is forked, so that it starts at once. The second is stopped politely."""
    rng = random.Random(0)
    for attempt in range(kills + 1):
        begun = (folder / "population.json").exists()
        if not (child := os.fork()):
            os._exit(
                main(
                    ["resume", str(folder)]
                    if begun
                    else ["train", *settings, f"--run_dir={folder}"]
                )
            )
        if attempt == kills:
            return os.waitpid(child, 0)[1]
        log = folder / f"seed-{rng.randrange(3)}" / "metrics.jsonl"
        wanted = (attempt + rng.random()) / (kills + 1) * 24  # of its 27 rows
        while not (log.exists() and log.read_text().count("\n") >= wanted):
            assert os.waitpid(child, os.WNOHANG) == (0, 0)
            time.sleep(0.001)
        time.sleep(0.02 * rng.random())
        os.kill(child, signal.SIGTERM if attempt == 1 else signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == (143 << 8 if attempt == 1 else signal.SIGKILL)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_killed_population_resumes_bit_for_bit_and_so_can_a_member(tmp_path):
    sizes = {"seeds": 3, "total_steps": 1280, "checkpoint_every": 32, "env.reward_delay": 3}
    settings = flags(ADVICE, sizes, {"terms.good.learn": True, "algo": "a2c"})
    assert main(["train", *settings, f"--run_dir={tmp_path / 'a'}"]) == 0
    assert kill_and_resume(tmp_path / "b", settings, int(os.environ.get("LIRPG_KILLS", 3))) == 0
    for seed in range(3):
        assert_same_run(tmp_path / "a" / f"seed-{seed}", tmp_path / "b" / f"seed-{seed}")
    assert lirpg.resume(tmp_path / "b/seed-1", total_steps=2000).summary["steps"] == 2000
    assert main(["train", *settings, f"--run_dir={tmp_path / 'a'}"]) == 2


def test_each_member_explores_with_its_own_kind_of_noise(tmp_path):
    members = {"ddpg.noise": "gaussian"}, {"ddpg.noise": "ou"}
    _, together = lirpg.train_together(configs(tmp_path / "together", DDPG, *members))
    (alone,) = map(lirpg.train, configs(tmp_path / "alone", DDPG, members[1]))
    torch.testing.assert_close(weights(together), weights(alone))


class Drawn(CartPole):
    def __init__(self):
        super().__init__()
        self.pay = np.random.uniform(1, 100)

    def step(self, *arguments):
        state, reward, *rest = super().step(*arguments)
        return state, reward * self.pay, *rest


def test_each_member_has_the_constants_that_its_task_draws_alone(tmp_path):
    def pays(runs):
        return [metrics(run.path)[-1]["final_return"] for run in runs]

    lirpg.tasks.register("Drawn-v0", Drawn)
    settings = {"env.id": "Drawn-v0", "env.kwargs": {"max_episode_steps": 3}}
    members = [{"seed": seed} for seed in range(3)]
    alone = pays(map(lirpg.train, configs(tmp_path / "alone", settings, *members)))
    together = pays(lirpg.train_together(configs(tmp_path / "together", settings, *members)))
    assert together == pytest.approx(alone) and len(set(alone)) == 3


class Lottery(CartPoleEnv):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.random.rand(), *rest


def test_a_registered_environment_draws_from_np_random_what_it_draws_alone(tmp_path):
    def pays(runs):
        return [metrics(run.path)[-1]["final_return"] for run in runs]

    gym.register("Lottery-v0", Lottery, max_episode_steps=3)
    settings, members = {"env.id": "Lottery-v0"}, [{"seed": seed} for seed in range(2)]
    alone = pays(map(lirpg.train, configs(tmp_path / "alone", settings, *members)))
    assert pays(lirpg.train_together(configs(tmp_path / "together", settings, *members))) == alone


def test_a_member_that_stops_before_it_has_a_score_reports_its_own_weights(tmp_path):
    def stop(row, agent):
        if agent.config.seed == 1:
            raise lirpg.Stopped

    keys = {"compile": False, "total_steps": 8192, "log_every": 256, "ppo.rollout_steps": 16}
    both = [
        lirpg.load_config("terms/cartpole", keys | {"seed": s, "run_dir": tmp_path / str(s)})
        for s in range(2)
    ]
    going, stopped = lirpg.train_together(both, stop)
    assert stopped.summary["final_return"] is None and stopped.summary["episodes"]
    assert stopped.summary["weights"].items() <= lirpg.load(stopped.path).weights.items()
    assert stopped.summary["weights"] != going.summary["weights"]
