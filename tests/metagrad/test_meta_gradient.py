import gc

import higher
import numpy as np
import pytest
import torch
from torch.distributions import Normal

from lirpg.checks.finite_differences import float64, meta_gradient_error, undone
from lirpg.compilation import Program
from lirpg.engine.iteration import learn
from lirpg.meta.functional import flatten
from lirpg.metagrad.on_policy import Numbers
from tests.tools import DDPG, LIRPG, only, tiny, trained

PENDULUM = {"env.id": "Pendulum-v1", "env.kwargs": {"max_episode_steps": 5}}


def meta_update(state, theta, data, rows):
    """With no loss for V_ex, which leaves the meta-gradient alone."""
    learner, eta = state.learner, state.meta.eta.state.params
    numbers = Numbers(learner.lr.repeat(1, rows.shape[-2]), learner.coef, torch.zeros(1))
    return state.meta.meta_update(eta, theta, (data,), rows[None], None, numbers)


def error(*layers, updates=1):
    config = tiny(LIRPG, *layers)
    with float64():
        return meta_gradient_error(*trained(config, updates, 8))


@pytest.mark.parametrize("algo", ["a2c", "ppo"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rmsprop"])
@pytest.mark.parametrize("updates", [0, 2], ids=["cold", "warm"])
@pytest.mark.parametrize("norm", [None, 1e-2], ids=["free", "clipped"])
def test_it_matches_finite_differences(algo, optimizer, updates, norm):
    inner = {"optimizer": optimizer, "max_grad_norm": norm, "lr": 1e-2}
    settings = {"algo": algo} | {f"{algo}.{key}": value for key, value in inner.items()}
    assert error(settings, PENDULUM if algo == "ppo" else {}, updates=updates) < 1e-5


@pytest.mark.parametrize("unroll", [1, 2, 5])
@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "a2c"},
        {"algo": "a2c", "meta.outer_data": "held_out", "meta.gamma": 0.9},
        {"ppo.minibatch_size": 2, "meta.outer_data": "held_out"},
        {"meta.detach_second_moment": False, **PENDULUM},
        DDPG,
        DDPG | {"algo": "td3", "ddpg.n_step": 3, "meta.outer_data": "held_out", "ddpg.tau": 0.3},
        DDPG | {"ddpg.action_bounds": "invert", "meta.detach_second_moment": False},
    ],
    ids=["a2c", "a2c-held", "ppo-held", "ppo", "ddpg", "td3", "invert"],
)
def test_an_unroll_matches_finite_differences(settings, unroll):
    updates = 20 if "ddpg" in str(settings) or "td3" in str(settings) else 2
    assert error(settings, {"meta.unroll": unroll}, updates=updates) < 1e-5


def test_finite_differences_catch_a_detached_value_target(monkeypatch):
    from lirpg.learners.policy_gradient import PolicyGradient

    real = PolicyGradient.value_loss
    monkeypatch.setattr(
        PolicyGradient, "value_loss", lambda s, v, old, g, c: real(s, v, old, g.detach(), c)
    )
    assert error({"algo": "a2c", "a2c.max_grad_norm": 1e-2}) > 1e-3


def test_the_step_equals_the_paper_written_with_innerloop_ctx():
    settings = {"ppo.max_grad_norm": None, "meta.detach_second_moment": False, "ppo.lr": 1e-2}
    settings |= {"ppo.clip_value": False, "env.num_envs": 1, "env.normalize_obs": False}
    with float64():
        state, rollout = trained(tiny(LIRPG, PENDULUM, settings), 0)
        rows, data = torch.tensor([6, 1, 3, 4]), state.meta.data(rollout)
        updated, gradient, _ = only(meta_update(state, state.learner.actor.state, data, rows[None]))

        agent, reward = state.learner.actor.synced(0), state.reward.components["intrinsic"]
        extrinsic_critic, reward = state.meta.eta.synced(0).extrinsic_critic, reward.term.network
        rollout = rollout.of(0)
        obs, action, after = (torch.tensor(x[:, 0]).double() for x in rollout[:3])
        paid = torch.tensor(rollout.reward[:, 0] * np.float64(rollout.scale)).clamp(-10, 10)

        def advantages(reward, critic):
            result = [0]
            for t in reversed(range(len(obs))):
                delta = reward[t] + (0.99 * critic(after[t, None]) - critic(obs[t, None])).item()
                result.append(delta + 0.99 * 0.95 * result[-1] * (not rollout.done[t, 0]))
            return torch.stack(result[:0:-1])[rows]

        def log_prob(module):
            policy, _ = module(obs[rows])
            return Normal(policy.mean, policy.log_std.exp()).log_prob(action[rows]).sum(-1)

        def surrogate(module, a):
            ratio, a = (log_prob(module) - old).exp(), (a - a.mean()) / a.std(correction=0)
            return -torch.min(ratio * a, ratio.clamp(0.8, 1.2) * a).mean()

        mixed = advantages(paid + 0.5 * reward(obs, action), lambda s: agent(s)[1])
        extrinsic = advantages(paid, lambda s: extrinsic_critic(s, s))
        old, target = log_prob(agent).detach(), agent(obs[rows])[1].detach() + mixed
        stock = torch.optim.Adam(agent.parameters(), 1e-2, eps=1e-5)
        with higher.innerloop_ctx(agent, stock) as (patched, optimizer):
            value_loss = (patched(obs[rows])[1] - target).square().mean()
            optimizer.step(surrogate(patched, mixed) + 0.25 * value_loss)
            expected = torch.cat([p.flatten() for p in patched.parameters()])
            slopes = torch.autograd.grad(surrogate(patched, extrinsic), reward.parameters())
        slopes = torch.cat([slope.flatten() for slope in slopes])
        start = flatten(agent)
    torch.testing.assert_close(updated.params - start, expected - start, rtol=1e-7, atol=1e-11)
    assert (gradient[: len(slopes)] - slopes).norm() < 1e-6 * slopes.norm()


@pytest.mark.parametrize("unroll", [1, 3])
@pytest.mark.parametrize("settings", [PENDULUM, {"env.id": "tests.pinned.cases:Pixels-v0"}])
def test_the_fast_schedule_sums_the_meta_gradients_of_plain_steps(settings, unroll):
    with float64():
        state, rollout = trained(tiny(LIRPG, settings, {"meta.reward_every": 3}), 2)
        theta, data, meta = state.learner.actor.state, state.meta.data(rollout), state.meta
        rows = torch.tensor(np.random.default_rng(0).integers(16, size=(3, unroll, 4)))
        fast, fast_gradient, _ = meta_update(state, theta, data, rows)
        meta.meta_update, gradient = Program(meta.members, [meta.own[0].meta_update]), 0
        for one in rows:
            theta, part, _ = meta_update(state, theta, data, one)
            assert part.norm() > 0
            gradient = gradient + part
    torch.testing.assert_close(fast, theta, rtol=1e-12, atol=1e-14)
    assert (fast_gradient - gradient).norm() < 1e-10 * gradient.norm()


@pytest.mark.parametrize("sign", [1, -1], ids=["right", "flipped"])
@pytest.mark.parametrize(
    "settings",
    [
        {"ppo.minibatch_size": 16, "ppo.epochs": 1},
        {"algo": "a2c", "a2c.optimizer": "sgd", "a2c.lr": 0.1},
        DDPG
        | {
            "env.num_envs": 1,
            "ddpg.actor_lr": 0.01,
            "ddpg.critic_lr": 0.01,
            "meta.detach_second_moment": False,
        },
    ],
    ids=["ppo", "a2c", "ddpg"],
)
def test_the_step_of_eta_lowers_the_outer_loss_unless_its_sign_is_flipped(settings, sign):
    with float64():
        state, rollout = trained(tiny(LIRPG, settings, {"meta.lr": 1e-4}), 25)
        eta, optimizer = state.meta.eta, state.meta.eta.networks[0].optimizer
        eta.state = eta.state._replace(moments=tuple(0 * x for x in eta.state.moments))
        with undone(state):
            objective = state.meta.objective(rollout)
        before, apply = eta.params(0), optimizer.apply
        optimizer.apply = lambda grad, *rest: apply(sign * grad, *rest)
        learn(state, rollout)
        change = objective(eta.params(0))[0] - objective(before)[0]
    assert sign * change < 0


@pytest.mark.parametrize(("algo", "steps"), [("ppo", 8), ("a2c", 1)])
def test_the_reward_steps_once_in_reward_every(algo, steps):
    settings = {"algo": algo, "a2c.optimizer": "adam", "meta.reward_every": 4}
    state, _ = trained(tiny(LIRPG, settings), 8)
    assert state.models["agent"].state.moments[0] == 8 * steps
    assert state.models["eta"].state.moments[0] == 2 * steps


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"meta.reward_every": 3, "meta.unroll": 3, "meta.outer_data": "held_out"},
        {"algo": "a2c"},
        {"algo": "a2c", "meta.unroll": 3, "a2c.lr_schedule": "linear", "total_steps": 400},
        {"algo": "a2c", "meta.unroll": 2, "meta.outer_data": "held_out"},
        DDPG | {"algo": "td3"},
    ],
)
def test_at_weight_zero_the_learner_is_the_baseline(settings):
    with float64():
        baseline, _ = trained(tiny(settings), 14)
        state, _ = trained(tiny(LIRPG, settings, {"intrinsic.weight": 0}), 14)
    for name, model in baseline.models.items():
        torch.testing.assert_close(state.models[name].state, model.state, rtol=1e-9, atol=1e-12)


def test_an_a2c_unroll_replays_the_steps_that_were_taken():
    """Its last step is the real one only because the replay repeats the plain steps exactly."""
    with float64():
        state, rollout = trained(tiny(LIRPG, algo="a2c", **{"meta.unroll": 3}), 2)
        actor, before = state.learner.actor, state.learner.actor.state
        state.learner.learn(rollout, state.reward)
        expected, actor.state = actor.state, before
        learn(state, rollout)
    torch.testing.assert_close(actor.state, expected, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize(
    "settings",
    [
        {"intrinsic.network": "tests.toys:DeadReward"},
        {"env.id": "tests.toys:Counter-v0", "env.kwargs": {"rewards": [0] * 5}},
        # Episodes of one step, and one action: every advantage is the same.
        {"env.id": "tests.toys:Counter-v0", "env.kwargs": {"rewards": [1]}, "intrinsic.weight": 0},
    ],
)
def test_degenerate_data_gives_no_nan(settings):
    state, _ = trained(tiny(LIRPG, {"meta.detach_second_moment": False}, settings), 3)
    assert all(model.state.params.isfinite().all() for model in state.models.values())


def test_the_outer_loss_has_its_own_critic():
    state, rollout = trained(tiny(LIRPG), 1)
    before, actor = state.meta.data(rollout), state.learner.actor
    actor.state = actor.state._replace(params=actor.state.params + 0.1)
    after = state.meta.data(rollout)
    assert not torch.equal(before.values.now, after.values.now)
    assert torch.equal(before.samples.advantage, after.samples.advantage)
    assert not any(column.requires_grad for column in (*after.samples, *after.values))


def test_the_outer_objective_has_its_own_discount():
    settings = {"env.id": "tests.toys:Counter-v0", "env.num_envs": 1, "env.normalize_reward": False}
    config = tiny(LIRPG, settings, {"meta.gamma": 0.5, "meta.gae_lambda": 1})
    state, rollout = trained(config, 0, 8)
    data = state.meta.data(rollout)
    np.testing.assert_allclose((data.judged + data.samples.advantage)[0, :3], [1.75, 1.5, 1], 1e-6)


def test_held_out_rows_are_never_trained_on():
    state, _ = trained(tiny(LIRPG, {"meta.outer_data": "held_out", "meta.unroll": 2}), 0)
    unrolls = state.learner.minibatches().reshape(1, -1, 2, 4)
    for rows, held in zip(unrolls[0], state.meta._held_out(unrolls)[0], strict=True):
        assert not set(rows.flat) & set(held.tolist())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_nothing_accumulates_over_300_updates():
    state, rollout = trained(tiny(LIRPG, algo="a2c", **{"meta.unroll": 3}), 3)

    def tensors():
        gc.collect()
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    counts = []
    for updates in (30, 270):
        for _ in range(updates):
            learn(state, rollout)
        counts.append(tensors())
    assert counts[1] <= counts[0]
    for model in state.models.values():
        assert not any(x.requires_grad for x in (model.state.params, *model.state.moments))
