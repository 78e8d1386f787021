import pytest
import torch
from torch import nn

import lirpg
from lirpg.checks.check import check
from lirpg.cli import main
from lirpg.training import validate
from tests.tools import DDPG, LIRPG, SELDOM, flags, tiny


@pytest.mark.parametrize(
    ("settings", "row"),
    [
        (LIRPG | {"intrinsic.network": "tests.toys:Reward"}, "reward.body.weight"),
        (LIRPG | {"algo": "a2c", "meta.unroll": 5, "meta.reward_every": 2}, "finite differences"),
        (LIRPG | DDPG | SELDOM | {"meta.unroll": 2}, "extrinsic_critic.q.0.first.weight"),
        (DDPG | {"algo": "td3", "intrinsic.kind": "rnd"}, "reward.predictor"),
        ({"intrinsic.kind": "redistribute"}, "reward.0.weight"),
    ],
)
def test_a_sound_config_passes(settings, row, capsys):
    assert main(["check", *flags(settings)]) == 0
    out = capsys.readouterr().out
    assert row in out and "did not move" not in out


@pytest.mark.parametrize(
    ("network", "line"),
    [
        ("DetachedReward", "(detach): return super()"),
        ("HalfDetachedReward", "(data): return self.out"),
    ],
)
def test_a_cut_gradient_fails_and_is_located(network, line, capsys):
    assert main(["check", *flags(LIRPG, {"intrinsic.network": f"tests.toys:{network}"})]) == 1
    out = capsys.readouterr().out
    assert "The gradient stops at" in out and "toys.py:" in out and line in out
    assert "no gradient" in next(row for row in out.splitlines() if "reward.body.weight" in row)


def detached_loss(log_prob, old_log_prob, advantage):
    return -log_prob * advantage.detach()


def test_an_inner_loss_that_detaches_the_advantage_fails(capsys):
    assert main(["check", *flags(LIRPG, {"ppo.policy_loss": f"{__name__}:detached_loss"})]) == 1
    assert "WRONG" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("network", "words"),
    [("DetachedReward", "cut off from its parameters"), ("WideReward", r"shape \[16\], but")],
)
def test_training_refuses_a_broken_reward_network(network, words):
    with pytest.raises(lirpg.UsageError, match=words):
        validate(tiny(LIRPG, {"intrinsic.network": f"tests.toys:{network}"}))


def test_each_kind_of_stuck_parameter_is_named_and_nothing_changes():
    modules = {name: nn.Linear(1, 1, bias=False) for name in ("good", "cut", "zero", "forgotten")}
    optimizer = torch.optim.Adam([modules[name].weight for name in ("good", "cut", "zero")], 0.5)
    before, x = modules["good"].weight.item(), torch.tensor([3.0])

    def loss():
        cut = modules["cut"](x).detach()
        return (modules["good"](x) + cut + 0 * modules["zero"](x) + modules["forgotten"](x)).sum()

    report = lirpg.check_gradients(modules, loss, optimizer)
    assert report.problems == {
        "cut.weight": "no gradient",
        "zero.weight": "zero gradient",
        "forgotten.weight": "did not move",
    }
    assert (report.parameters[0].grad_norm, report.parameters[0].change) == pytest.approx((3, 0.5))
    assert 'cut = modules["cut"](x).detach()' in str(report) and not report.ok
    assert (modules["good"].weight.item(), modules["good"].weight.grad) == (before, None)
    assert not optimizer.state


def test_weights_that_wait_for_a_payment_are_explained():
    small = {"compile": False, "env.num_envs": 1, "ppo.rollout_steps": 8, "ppo.minibatch_size": 8}
    report = check(lirpg.load_config("terms/maze", small))
    weights = [flow for flow in report.flow.parameters if flow.name.startswith("terms.")]
    assert weights and all(flow.change is None for flow in weights)
    assert report.ok and "until real returns" in str(report)


def test_a_relu_on_its_kink_is_no_wrong_gradient():
    """η has barely moved, so its biases are near 0, and most of MinAtar's screen is blank."""
    assert (report := check(lirpg.load_config("a2c/minatar", {"compile": False}))).ok, str(report)
