"""All of these need a GPU, and are skipped without one."""

import pytest
import torch

import lirpg
from lirpg.checks.check import check
from lirpg.checks.finite_differences import float64
from lirpg.compilation import CannotCompile
from tests import tools
from tests.cases import CASES, LIVES, config
from tests.tools import LIRPG, assert_same_run, metrics, program_of, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

EAGER, GRAPHS = {"device": "cuda"}, {"device": "cuda", "compile": True}


@pytest.mark.parametrize("name", CASES | LIVES)
def test_a_run_on_the_gpu_is_the_run_on_the_cpu(name, tmp_path):
    with float64():
        cpu, eager, graphs = (
            lirpg.train(config(name, own, run_dir=tmp_path / str(i)))
            for i, own in enumerate(({}, EAGER, GRAPHS))
        )
    assert graphs.summary["compiled"]
    for run in eager, graphs:
        torch.testing.assert_close(weights(run), weights(cpu), rtol=1e-6, atol=1e-8)
        assert metrics(run.path)[0] == pytest.approx(metrics(cpu.path)[0], 1e-5, 1e-8)


@pytest.mark.parametrize("way", [EAGER, GRAPHS], ids=["eager", "graphs"])
@pytest.mark.parametrize("name", CASES | LIVES)
def test_a_run_resumes_bit_for_bit_and_opens_on_the_cpu(name, way, tmp_path, monkeypatch):
    def stop(row):
        raise lirpg.Stopped

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)  # as many scripts set it
    whole = lirpg.train(config(name, way, run_dir=tmp_path / "a"))
    cut = lirpg.train(config(name, way, run_dir=tmp_path / "b"), stop)
    assert cut.summary["steps"] < lirpg.resume(cut.path).summary["steps"]
    assert_same_run(whole.path, cut.path)
    assert lirpg.load(cut.path).outcomes(1)[0]["episode_length"] > 0


@pytest.mark.parametrize("name", CASES | LIVES)
def test_the_check_passes(name):
    report = check(config(name, GRAPHS))
    assert report.ok and "against eager" in str(report), str(report)


@pytest.mark.parametrize("name", ["ppo-weights", "a2c-cnn", "sac"])
def test_each_member_of_a_population_is_the_same_seed_alone(name, tmp_path, capsys):
    with float64():
        together = lirpg.train_together(
            [config(name, GRAPHS, seed=s, run_dir=tmp_path / str(s)) for s in range(3)]
        )
        alone = lirpg.train(config(name, seed=1, run_dir=tmp_path / "alone"))
    assert "slower" not in capsys.readouterr().err
    torch.testing.assert_close(weights(together[1]), weights(alone), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("layer", [torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU])
def test_a_recurrent_layer_is_differentiated_twice_as_on_the_cpu(layer, tmp_path):
    class Policy(torch.nn.Module):
        def __init__(self, *_):
            super().__init__()
            self.layer = layer(1, 2)

        def forward(self, obs):
            return self.layer(obs.T[..., None])[0][-1]

    settings = LIRPG | {"algo": "a2c", "network.policy": Policy}
    with float64():
        cpu, gpu = (
            lirpg.train(tools.tiny(settings, device=device, run_dir=tmp_path / device))
            for device in ("cpu", "cuda")
        )
    torch.testing.assert_close(weights(gpu), weights(cpu), rtol=1e-6, atol=1e-8)


def test_a_replay_leaves_earlier_results_alone():
    def shifted(x):
        return x + x.new_tensor([1.0, 2.0]), x[1:]

    x = torch.zeros(2, device="cuda")
    program, *_ = program_of(shifted, x, compiled=True)
    results = [program(x + shift) for shift in (0, 10)]
    assert [torch.cat(both).tolist() for both in results] == [[1, 2, 0], [11, 12, 10]]


def test_what_cannot_be_captured_is_named_and_leaves_the_gpu_usable():
    def waits(x):
        return (torch.linalg.inv(x),)

    x = 2 * torch.eye(2, device="cuda")
    with pytest.raises(CannotCompile, match="synchroniz"):
        program_of(waits, x, compiled=True)
    assert torch.cuda.current_stream() == torch.cuda.default_stream()
    assert waits(x)[0].tolist() == [[0.5, 0], [0, 0.5]]
