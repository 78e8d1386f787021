"""The user's code that keeps Python state gives one result, alone, together and compiled."""

import itertools

import pytest
import torch
from torch import nn

import lirpg
from lirpg.checks.finite_differences import float64
from lirpg.training.launch import isolated
from tests.tools import LIRPG, tiny, weights

SHORT = {"algo": "a2c", "total_steps": 64, "log_every": 16, "a2c.lr": 0.01}
OUTSIDE = {"heat": 1.0}


class Heated(nn.Linear):
    def __init__(self, *_):
        super().__init__(4, 1)
        self.heat = 1.0

    def factor(self):
        return self.heat * OUTSIDE["heat"]

    def forward(self, obs):
        return self.factor() * super().forward(obs)


class Counting(Heated):
    _calls = 0

    def factor(self):
        self._calls += 1
        return 1 + self._calls / 10


class Buffered(Heated):
    def __init__(self, *_):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def factor(self):
        self.calls += 1
        return 1 + self.calls / 10


class Enclosed(Heated):
    def __init__(self, *_):
        super().__init__()
        calls = itertools.count()
        self.factor = lambda: 1 + next(calls) / 10


class Unseen(Heated):
    """Its state is in an object that cannot be looked into."""

    def __init__(self, *_):
        super().__init__()
        self.factor = (1 + calls / 10 for calls in itertools.count()).__next__


class Recurrent(nn.Module):
    """Notes whether cuDNN would serve its LSTM."""

    class Watched(nn.LSTM):
        def forward(self, x):
            assert not torch.backends.cudnn.enabled
            return super().forward(x)

    def __init__(self, *_):
        super().__init__()
        self.lstm = self.Watched(4, 1)

    def forward(self, obs):
        assert torch.backends.cudnn.enabled
        return self.lstm(obs[None])[0][0]


def assert_as_alone(folder, settings, compile, callback=None):
    def config(name, seed, compile):
        return tiny(SHORT, settings, seed=seed, compile=compile, run_dir=folder / f"{name}{seed}")

    with float64():
        together = lirpg.train_together([config("a", seed, compile) for seed in (0, 1)], callback)
        alone = lirpg.train(config("b", 1, False), callback)
    torch.testing.assert_close(weights(together[1]), weights(alone))


@pytest.mark.parametrize(
    ("critic", "compile"),
    [(Counting, False), (Unseen, False), (Counting, "auto"), (Buffered, "auto"), (Enclosed, True)],
)
def test_a_network_that_changes_as_it_is_called_is_as_alone(critic, compile, tmp_path):
    assert_as_alone(tmp_path, {"network.critic": critic}, compile)


def test_an_attribute_that_a_callback_sets_takes_effect(tmp_path, capsys):
    def warm(row, agent):
        for module in (part for network in agent.networks.values() for part in network.modules()):
            if isinstance(module, Heated):
                module.heat = row["step"] / 4

    assert_as_alone(tmp_path, {"network.critic": Heated}, "auto", warm)
    assert "eagerly from step 16, which is slower: Heated.heat changes" in capsys.readouterr().err


def test_a_global_variable_that_a_callback_sets_takes_effect(tmp_path, monkeypatch):
    def config(name, compile):
        return tiny(SHORT, {"network.critic": Heated}, compile=compile, run_dir=tmp_path / name)

    def warm(row):
        monkeypatch.setitem(OUTSIDE, "heat", row["step"] / 4)

    (together,) = lirpg.train_together([config("a", "auto")], warm)
    monkeypatch.setitem(OUTSIDE, "heat", 1.0)
    torch.testing.assert_close(weights(together), weights(lirpg.train(config("b", False), warm)))


def test_a_network_that_changes_is_not_compiled(tmp_path, capsys):
    run = lirpg.train(tiny(SHORT, {"network.critic": Counting}, compile=True, run_dir=tmp_path))
    assert not run.summary["compiled"] and "Counting._calls changes" in capsys.readouterr().err
    lirpg.resume(tmp_path, total_steps=80)
    assert "may not be exact" in capsys.readouterr().err


def test_a_network_with_no_state_is_still_batched(tmp_path, capsys):
    assert_as_alone(tmp_path, {"network.critic": Heated}, "auto")
    assert "slower" not in capsys.readouterr().err


def test_only_the_recurrent_layers_avoid_cudnn(tmp_path):
    run = lirpg.train(tiny(SHORT, LIRPG, {"network.critic": Recurrent}, run_dir=tmp_path))
    assert run.summary["status"] == "finished"
    module = Recurrent()
    lirpg.meta.call(module, lirpg.meta.SGD(0.1).init(module).params, torch.zeros(2, 4))
    with pytest.raises(AssertionError):  # the caller's module is left as it was
        module(torch.zeros(2, 4))


def test_a_gpu_run_asks_for_repeatable_kernels_and_then_restores_the_callers(monkeypatch):
    def flags():
        return torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with isolated(tiny(device="cuda:0")):
        assert flags() == (True, False)
    assert flags() == (False, True)
