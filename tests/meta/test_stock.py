import copy
from functools import partial

import pytest
import torch
from torch import nn, optim

import lirpg
from lirpg import meta
from lirpg.checks.check import check
from lirpg.checks.finite_differences import float64, meta_gradient_error
from lirpg.compilation import CannotCompile
from lirpg.engine.building import rehearse
from lirpg.training import validate
from lirpg.training.preparing import state_for
from tests.tools import LIRPG, assert_same_run, tiny, trained

STOCK = {
    "sgd": partial(optim.SGD, momentum=0.9, dampening=0.3, weight_decay=0.1),
    "nesterov": partial(optim.SGD, momentum=0.9, nesterov=True, maximize=True),
    "adam": partial(optim.Adam, eps=1e-3, weight_decay=0.1),
    "amsgrad": partial(optim.Adam, betas=(0.5, 0.6), amsgrad=True),
    "adamw": partial(optim.AdamW, weight_decay=0.3),
    "rmsprop": optim.RMSprop,
    "centered": partial(optim.RMSprop, centered=True, momentum=0.5),
    "adagrad": partial(optim.Adagrad, lr_decay=0.1, initial_accumulator_value=0.01),
    "adagrad-cold": optim.Adagrad,
    "adadelta": optim.Adadelta,
    "adamax": optim.Adamax,
    "asgd": partial(optim.ASGD, lambd=0.5),
    "rprop": optim.Rprop,
}


def problem(name):
    """Two groups out of order, a bias that is in neither, and a feature that is always zero."""
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1)).double()
    groups = [{"params": [net[2].weight, net[0].bias]}, {"params": [net[0].weight], "lr": 0.03}]
    x = torch.randn(6, 3).double() * torch.tensor([0, 1, 1])
    return net, STOCK[name](groups, lr=0.01), x, torch.randn(6, 1).double()


def stock_steps(net, stock, x, target, steps):
    for _ in range(steps):
        stock.zero_grad()
        (net(x) - target).square().mean().backward()
        stock.step()
    return nn.utils.parameters_to_vector(net.parameters()).detach()


def our_steps(net, stock, x, target):
    ours = meta.from_torch(stock)
    state = ours.init(net)
    for _ in range(5):
        state = ours.step((meta.call(net, state.params, x) - target).square().mean(), state)
    return state.params


@pytest.mark.parametrize("name", STOCK)
@pytest.mark.parametrize("warm", [0, 2])
def test_five_steps_equal_the_stock_optimisers(name, warm):
    net, stock, x, target = problem(name)
    start = stock_steps(net, stock, x, target, warm)
    found = our_steps(net, stock, x, target)
    expected = stock_steps(net, stock, x, target, 5)
    assert (found - expected).norm() < 1e-6 * (expected - start).norm()


@pytest.mark.parametrize("name", [n for n in STOCK if n != "rprop"])
def test_the_meta_gradient_matches_finite_differences(name):
    net, stock, x, target = problem(name)

    def outer(eta):
        return 100 * meta.call(net, our_steps(net, stock, x, eta), x).sin().sum()

    eta = target.requires_grad_()
    assert torch.autograd.grad(outer(eta), eta)[0].norm() > 1e-3
    assert torch.autograd.gradcheck(outer, eta, atol=1e-6, rtol=1e-5, check_undefined_grad=False)


def test_a_scheduler_is_followed_and_the_stock_optimiser_is_left_alone():
    net, stock, x, target = problem("sgd")
    before, ours = copy.deepcopy(stock.state_dict()), meta.from_torch(stock)
    state = ours.init(net)

    def moved():
        loss = (meta.call(net, state.params, x) - target).square().mean()
        return ours.step(loss, state).params - state.params

    whole = moved()
    assert stock.state_dict() == before
    optim.lr_scheduler.ConstantLR(stock, 0.25)
    torch.testing.assert_close(moved(), whole / 4)


class Momentum(optim.SGD):
    def __init__(self, parameters, lr):
        super().__init__(parameters, lr, momentum=0.9)


class OwnStep(optim.SGD):
    def step(self):
        pass


@pytest.mark.parametrize("kind", [optim.NAdam, OwnStep])
def test_an_optimiser_with_no_differentiable_form_is_refused(kind):
    with pytest.raises(lirpg.UsageError, match=r"ppo\.optimizer.*no differentiable form.*AdamW"):
        validate(tiny({"ppo.optimizer": kind}))


def test_parameters_of_another_module_are_refused():
    with pytest.raises(ValueError, match="ModuleList"):
        meta.from_torch(optim.SGD(nn.Linear(1, 1).parameters())).init(nn.Linear(1, 1))


@pytest.mark.parametrize(("algo", "name"), [("ppo", "torch.optim:AdamW"), ("a2c", Momentum)])
def test_a_run_takes_one_by_name_and_checks_and_resumes(algo, name, tmp_path):
    settings = LIRPG | {"algo": algo, f"{algo}.optimizer": name, f"{algo}.lr": 0.01}
    assert check(tiny(settings)).ok
    whole = lirpg.train(tiny(settings, run_dir=tmp_path / "a", total_steps=64))
    half = lirpg.train(tiny(settings, run_dir=tmp_path / "b", total_steps=32))
    assert_same_run(whole.path, lirpg.resume(half.path, total_steps=64).path)


def test_stock_sgd_in_a_run_is_our_own():
    with float64():
        ours, _ = trained(tiny(LIRPG, {"ppo.optimizer": "sgd"}), 2)
        stock, rollout = trained(tiny(LIRPG, {"ppo.optimizer": "torch.optim:SGD"}), 2)
        assert meta_gradient_error(stock, rollout) < 1e-5
    torch.testing.assert_close(stock.learner.actor.params(0), ours.learner.actor.params(0))


@pytest.mark.parametrize(("name", "traces"), [("AdamW", True), ("RMSprop", True), ("Rprop", None)])
def test_a_traced_step_counts_its_steps(name, traces):
    state = state_for(tiny({"algo": "a2c", "a2c.optimizer": f"torch.optim:{name}"}))
    step = state.learner.step
    fixed, theta, rows = dict(rehearse(state))[step]
    try:
        trace = step.trace((fixed, theta, rows), 0)
    except CannotCompile:
        assert not traces
        return
    later = step(fixed, theta, (rows[0].repeat(1, 2, 1),))[0]
    expected = step(fixed, later, rows)[0].params
    step.prepare([trace], compiled=False)
    torch.testing.assert_close(step(fixed, later, rows)[0].params, expected)
