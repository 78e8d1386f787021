import numpy as np
import pytest
import torch

import lirpg
from lirpg.checks.check import check
from lirpg.compilation import CannotCompile, Program, cache
from lirpg.compilation.cache import digest
from lirpg.training.compiling import _examples, worth_compiling
from lirpg.training.preparing import prepare
from lirpg.trees import leaves
from tests import cases
from tests.tools import DDPG, LIRPG, assert_same_run, digests, program_of, tiny

OWN = LIRPG | {"intrinsic.network": "tests.toys:Reward", "compile": True}


@pytest.mark.usefixtures("quick_build")
def test_a_compiled_run_matches_eager_uses_the_cache_and_resumes_exactly(tmp_path, capsys):
    report = check(tiny(OWN))
    assert report.ok and "compiled both_steps, against eager" in str(report), str(report)
    capsys.readouterr()
    settings = OWN | {"seed": 3, "ppo.lr": 1e-3, "meta.lr": 1e-2, "intrinsic.weight": 2}
    whole = lirpg.train(tiny(settings, run_dir=tmp_path / "a"))
    half = lirpg.train(tiny(settings, run_dir=tmp_path / "b", total_steps=80))
    assert lirpg.resume(half.path, total_steps=160).summary["compiled"] is True
    assert_same_run(whole.path, half.path)
    assert "compiling" not in capsys.readouterr().err


@pytest.mark.usefixtures("quick_build")
def test_compiled_acting_matches_eager_and_keeps_earlier_actions():
    state, rehearsed = prepare([tiny({"env.id": "Pendulum-v1", "env.num_envs": 1})], {0: None})
    learner, policy, (_, arguments) = state.learner, state.learner.policy, rehearsed.examples[0]
    batches = [np.float32(np.random.default_rng(n).normal(size=(n, 3))) for n in (1, 3)]
    batches.append(-batches[0])
    expected = [learner.act(obs, np.random.default_rng(0)) for obs in batches]
    policy.prepare([policy.trace(arguments, 0)], compiled=True)
    assert policy.on_arrays(arguments[0], batches[0][None], np.zeros((1, 1, 1))) is not None
    actions = [learner.act(obs, np.random.default_rng(0)) for obs in batches]
    np.testing.assert_allclose(np.concatenate(actions), np.concatenate(expected), atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        LIRPG | {"meta.reward_every": 2, "meta.unroll": 2, "meta.outer_data": "held_out"},
        LIRPG | {"algo": "a2c", "meta.unroll": 2},
        DDPG | LIRPG | {"algo": "td3"},
    ],
    ids=["ppo", "a2c", "td3"],
)
def test_every_update_traces_to_a_graph_that_reads_no_value(settings):
    """A graph traced on fake tensors cannot wait for a device, or hold a rate as a constant."""
    rates = {"ppo.lr": 0.1, "ddpg.actor_lr": 0.1, "ddpg.tau": 0.5, "meta.lr": 0.1, "gamma": 0.5}
    changes = rates | {"seed": 1, "intrinsic.weight": 3, "a2c.entropy_coef": 0.3}
    assert digests(tiny(settings)) == digests(tiny(settings, changes))


@pytest.mark.parametrize("name", cases.CASES | cases.LIVES)
def test_training_calls_each_program_as_it_was_traced(name, tmp_path, monkeypatch):
    """A compiled program runs eagerly on any other shape or type, and only its speed shows it."""

    def form(program, args):
        shapes = program._shapes(args, leaves(args))
        return program.name, *((shape[1:], dtype) for shape, dtype in shapes)

    def noted(program, *args):
        calls.append(form(program, args))
        return eagerly(program, *args)

    def note_examples(state, rehearsed, *_):
        traced.update(form(*example) for example in _examples(state, rehearsed))
        monkeypatch.setattr(Program, "eagerly", noted)
        return False

    traced, calls, eagerly = set(), [], Program.eagerly
    monkeypatch.setattr("lirpg.training.launch.speed_up", note_examples)
    lirpg.train(cases.config(name, run_dir=tmp_path, eval_every=0))
    names = {name for name, *_ in traced}
    assert set() < {call for call in calls if call[0] in names} <= traced


def test_a_constant_in_the_graph_changes_the_cache_key():
    def key(constant):
        def scale(x):
            return (x * constant,)

        return digest(*program_of(scale, torch.ones(2))[1:])

    assert key(torch.ones(2)) == key(torch.ones(2)) != key(torch.zeros(2))


@pytest.mark.parametrize("noise", [torch.randn_like, lambda _: np.random.rand()])
def test_random_numbers_are_not_compiled(noise):
    def noisy(x):
        return (x + noise(x),)

    with pytest.raises(CannotCompile, match="random"):
        program_of(noisy, torch.ones(2))


def test_a_network_that_cannot_be_traced_runs_eagerly_and_says_why(tmp_path, capsys):
    settings = OWN | {"intrinsic.network": "tests.toys:BranchingReward"}
    run = lirpg.train(tiny(settings, run_dir=tmp_path, total_steps=16))
    assert (run.summary["status"], run.summary["compiled"]) == ("finished", False)
    assert (
        "running eagerly, which is slower: both_steps cannot be traced" in capsys.readouterr().err
    )


def test_with_no_compiler_auto_falls_back_and_true_refuses(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("LIRPG_CACHE_DIR", str(tmp_path / "cache"))
    with pytest.raises(lirpg.UsageError, match="compile=true, but there is no C"):
        lirpg.train(tiny(compile=True, run_dir=tmp_path / "a"))
    monkeypatch.setattr("lirpg.training.compiling._REPAYING_UPDATES", 1)
    assert not lirpg.train(tiny(compile="auto", run_dir=tmp_path / "a")).summary["compiled"]
    assert capsys.readouterr().err.count("no C++ compiler") == 1


@pytest.mark.parametrize("preset", ["quickstart", "paper/lifetime-abc"])
def test_auto_compiles_only_a_long_run(preset):
    assert worth_compiling(lirpg.load_config(preset))
    assert not worth_compiling(lirpg.load_config(preset, {"total_steps": 10_000}))


@pytest.mark.parametrize("damage", ["flip", "cut", "no checksum"])
def test_a_damaged_library_is_built_again_and_never_loaded(damage, tmp_path, monkeypatch):
    def build(graph, inputs, package):
        built.append(package.write_bytes(b"machine code"))

    built, package = [], tmp_path / "update.pt2"
    monkeypatch.setattr(cache, "_build", build)
    monkeypatch.setattr(cache.torch_private, "load", lambda path: path.read_bytes())
    for _ in range(2):
        cache.library(package, list, [])
    assert len(built) == 1
    package.write_bytes(b"machine" if damage == "cut" else b"machine cods")
    if damage == "no checksum":
        package.with_suffix(".sha256").unlink()
    assert cache.library(package, list, []) == b"machine code"
