import copy

import higher
import pytest
import torch
from torch import nn

from experiments.examples import minimal_a2c, minimal_ppo
from lirpg import meta


def problem():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1)).double()
    return module, torch.randn(6, 3).double(), torch.randn(6, 1).double().requires_grad_()


def vector(parameters):
    return torch.cat([p.flatten() for p in parameters])


@pytest.mark.parametrize(
    ("ours", "stock"),
    [
        (meta.SGD(0.1), lambda p: torch.optim.SGD(p, 0.1)),
        (meta.Adam(0.1, detach_second_moment=False), lambda p: torch.optim.Adam(p, 0.1, eps=1e-5)),
    ],
)
def test_steps_and_meta_gradient_equal_those_of_stock_higher(ours, stock):
    module, x, eta = problem()
    start = vector(module.parameters()).detach()
    with higher.innerloop_ctx(module, stock(module.parameters())) as (patched, optimizer):
        for _ in range(3):
            optimizer.step((patched(x) - eta).square().mean())
        expected = vector(patched.parameters())
        (expected_gradient,) = torch.autograd.grad(patched(x).sin().sum(), eta)
    state = ours.init(module)
    for _ in range(3):
        state = ours.step((meta.call(module, state.params, x) - eta).square().mean(), state)
    (gradient,) = torch.autograd.grad(meta.call(module, state.params, x).sin().sum(), eta)
    torch.testing.assert_close(state.params - start, expected - start, rtol=1e-9, atol=1e-12)
    torch.testing.assert_close(gradient, expected_gradient, rtol=1e-7, atol=1e-12)


def test_clipped_adam_moves_as_torch_does():
    module, x, eta = problem()
    twin, ours = copy.deepcopy(module), meta.Adam(0.01, eps=1e-14, max_grad_norm=0.1)
    stock, state = torch.optim.Adam(twin.parameters(), 0.01, eps=1e-14), ours.init(module)
    start = state.params.detach()
    for _ in range(5):
        loss = (meta.call(module, state.params, x) - eta).square().mean()
        state = meta.commit(module, ours.step(loss, state))
        stock.zero_grad()
        (twin(x) - eta).square().mean().backward()
        assert nn.utils.clip_grad_norm_(twin.parameters(), 0.1) > 0.1
        stock.step()
    moved, expected = (vector(m.parameters()) - start for m in (module, twin))
    torch.testing.assert_close(moved, expected, rtol=1e-5, atol=1e-9)
    assert state.params.grad_fn is None and not any(m.requires_grad for m in state.moments)


def test_rmsprop_starts_at_one_with_epsilon_inside_the_root():
    optimizer = meta.RMSprop(0.5, decay=0.75, eps=2.25)
    state = optimizer.init(nn.Linear(1, 1, bias=False))
    updated = optimizer.step(2 * state.params.sum(), state)
    # v = 0.75 + 0.25 · 4 = 1.75, and √(1.75 + 2.25) = 2.
    assert (updated.params - state.params).item() == pytest.approx(-0.5)


@pytest.mark.parametrize("rule", [meta.Adam, meta.RMSprop, meta.SGD])
@pytest.mark.parametrize("scale", [0.0, 1.0])
def test_a_zero_gradient_gives_no_nan(rule, scale):
    module, x, eta = problem()
    x[:, 0] = 0
    options = {"detach_second_moment": False} if rule is meta.Adam else {}
    optimizer = rule(0.1, max_grad_norm=0.5, **options)
    state = optimizer.init(module)
    state = optimizer.step(scale * (meta.call(module, state.params, x) * eta).mean(), state)
    assert torch.autograd.grad(state.params.sum(), eta)[0].isfinite().all()


def test_a_loss_on_the_modules_own_weights_is_refused():
    module, x, _ = problem()
    with pytest.raises(ValueError, match=r"meta\.call"):
        meta.SGD(0.1).step(module(x).mean(), meta.SGD(0.1).init(module))


def test_ratio_loss_keeps_the_advantage_and_cuts_the_old_policy():
    new = torch.tensor([2.0, 0.5, 2.0, 0.5]).log().requires_grad_()
    old, advantage = (
        torch.zeros(4).requires_grad_(),
        torch.tensor([1.0, 1, -1, -1]).requires_grad_(),
    )
    loss = meta.ratio_loss(new, old, advantage, clip=0.2)
    loss.backward()
    assert loss.item() == pytest.approx(-(1.2 + 0.5 - 2 - 0.8) / 4)
    assert new.grad.tolist() == pytest.approx([0, -0.125, 0.5, 0])
    assert advantage.grad.tolist() == pytest.approx([-0.3, -0.125, -0.5, -0.2])
    assert old.grad is None


@pytest.mark.parametrize("sign", [1, -1], ids=["right", "flipped"])
def test_the_minimal_a2c_learns_from_its_learned_reward_alone(sign, monkeypatch):
    real = meta.ratio_loss
    monkeypatch.setattr(meta, "ratio_loss", lambda *arguments: sign * real(*arguments))
    monkeypatch.setattr(minimal_a2c, "EXTRINSIC_WEIGHT", 0.0)
    monkeypatch.setattr(minimal_a2c, "INTRINSIC_WEIGHT", 0.1)
    score, _ = minimal_a2c.main(steps=20_000)
    assert score > 45 if sign > 0 else score < 18  # a random policy scores 22


@pytest.mark.parametrize("sign", [1, -1], ids=["right", "flipped"])
def test_the_minimal_ppo_learns_from_its_learned_reward_alone(sign, monkeypatch):
    real = meta.ratio_loss
    monkeypatch.setattr(meta, "ratio_loss", lambda *arguments: sign * real(*arguments))
    monkeypatch.setattr(minimal_ppo, "EXTRINSIC_WEIGHT", 0.0)
    monkeypatch.setattr(minimal_ppo, "INTRINSIC_WEIGHT", 0.1)
    score = minimal_ppo.main(steps=15_000)
    assert score > 45 if sign > 0 else score < 18


@pytest.mark.parametrize("rule", [meta.SGD, meta.Adam, meta.RMSprop])
def test_agents_on_a_leading_axis_are_clipped_and_stepped_as_if_alone(rule):
    module, x, eta = problem()
    optimizer, sizes = rule(0.1, max_grad_norm=0.5), torch.tensor([0.01, 1, 100]).double()
    alone = [optimizer.init(module) for _ in sizes]
    rates = torch.tensor([0.1, 0.2, 0.3]).double()

    def loss(params, size):
        return size * (meta.call(module, params, x) - eta).square().mean()

    def stacked(states):
        moments = zip(*(state.moments for state in states), strict=True)
        return meta.State(torch.stack([s.params for s in states]), tuple(map(torch.stack, moments)))

    together = stacked(alone)
    for _ in range(3):
        together = optimizer.step(torch.vmap(loss)(together.params, sizes).sum(), together, rates)
        each = zip(alone, sizes, rates, strict=True)
        alone = [optimizer.step(loss(s.params, size), s, lr) for s, size, lr in each]
    torch.testing.assert_close(together, stacked(alone), rtol=1e-10, atol=1e-12)
