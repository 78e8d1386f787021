import gc

import higher
import numpy as np
import pytest
import torch
from torch.distributions import Normal

from lirpg.checks.finite_differences import float64, meta_gradient_error
from lirpg.learners.policy_gradient import Batch, OuterBatch
from lirpg.meta.functional import flatten
from lirpg.metagrad.method import meta_gradient
from tests.tools import DDPG, LIRPG, tiny, trained

PENDULUM = {"env.id": "Pendulum-v1", "env.kwargs": {"max_episode_steps": 5}}


ZERO = torch.zeros(())  # as meta.value_coef, which leaves the meta-gradient alone


def meta_update(learner, state, data, rows):
    lr = learner.lr.repeat(rows.shape[1])
    eta = learner.eta.state.params
    return learner.split.meta_update(eta, state, data, rows, None, lr, learner.coef, ZERO)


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
        learner, rollout = trained(tiny(LIRPG, PENDULUM, settings), 0)
        rows, data = torch.tensor([6, 1, 3, 4]), learner.prepare(rollout)
        updated, gradient, _ = meta_update(learner, learner.agent.state, data, rows[None, None])

        agent, reward = learner.agent.module, learner.intrinsic.term.network
        extrinsic_critic = learner.eta.module.extrinsic_critic
        obs, action, after = (torch.tensor(x[:, 0]).double() for x in rollout[:3])
        paid = torch.tensor(rollout.normalized(rollout.reward.astype(float))[:, 0])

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
def test_the_split_equals_the_plain_form(settings, unroll):
    with float64():
        learner, rollout = trained(tiny(LIRPG, settings), 2)
        data, eta, state = learner.prepare(rollout), learner.eta, learner.agent.state
        rows = torch.tensor(learner.minibatches()[:unroll])
        fast, fast_gradient, _ = meta_update(learner, state, data, rows[None])

        steps, decay, coef = data.inputs, data.decay[0], learner.coef
        batches = [Batch(steps, data.samples, decay, chosen, learner.lr, coef) for chosen in rows]
        outer = OuterBatch(data.extrinsic(rows.flatten()), coef)
        plain, gradient, _ = meta_gradient(
            learner.rule, lambda *x: eta(*x).rewards[0], eta.state.params, state, batches, outer
        )
    torch.testing.assert_close(fast, plain, rtol=1e-12, atol=1e-14)
    assert gradient.norm() > 0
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
        learner, rollout = trained(tiny(LIRPG, settings, {"meta.lr": 1e-4}), 25)
        learner.eta.state = learner.eta.optimizer.init(learner.eta.synced()).detach()  # no momentum
        objective, before = learner.meta_objective(rollout), learner.eta.state.params
        apply = learner.eta.optimizer.apply
        learner.eta.optimizer.apply = lambda grad, *rest: apply(sign * grad, *rest)
        learner.learn(rollout)
        change = objective(learner.eta.state.params)[0] - objective(before)[0]
    assert sign * change < 0


def test_the_fast_schedule_sums_the_meta_gradients_of_its_steps():
    with float64():
        learner, rollout = trained(tiny(LIRPG), 1)
        state, data = learner.agent.state, learner.prepare(rollout)
        rows = torch.tensor([[[0, 1, 2, 3]], [[3, 9, 4, 15]], [[5, 6, 1, 8]]])
        together, gradient, _ = meta_update(learner, state, data, rows)
        for one in rows:
            state, part, _ = meta_update(learner, state, data, one[None])
            assert part.norm() > 0
            gradient = gradient - part
    assert torch.equal(together.params, state.params)
    assert gradient.norm() < 1e-12


@pytest.mark.parametrize(("algo", "steps"), [("ppo", 8), ("a2c", 1)])
def test_the_reward_steps_once_in_reward_every(algo, steps):
    settings = {"algo": algo, "a2c.optimizer": "adam", "meta.reward_every": 4}
    learner, _ = trained(tiny(LIRPG, settings), 8)
    assert learner.agent.state.moments[0] == 8 * steps
    assert learner.eta.state.moments[0] == 2 * steps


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
        learner, _ = trained(tiny(LIRPG, settings, {"intrinsic.weight": 0}), 14)
    for name, model in baseline.models.items():
        torch.testing.assert_close(learner.models[name].state, model.state, rtol=1e-9, atol=1e-12)


def test_an_a2c_unroll_replays_the_steps_that_were_taken():
    """Its last step is the real one only because the replay repeats the plain steps exactly."""
    with float64():
        learner, rollout = trained(tiny(LIRPG, algo="a2c", **{"meta.unroll": 3}), 2)
        prepared, before = learner.prepare(rollout), learner.agent.state
        learner._plain_steps(prepared, learner.minibatches())
        expected, learner.agent.state = learner.agent.state, before
        learner.learn(rollout)
    torch.testing.assert_close(learner.agent.state, expected, rtol=1e-9, atol=1e-13)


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
    learner, _ = trained(tiny(LIRPG, {"meta.detach_second_moment": False}, settings), 3)
    assert all(model.state.params.isfinite().all() for model in learner.models.values())


def test_the_outer_loss_has_its_own_critic():
    learner, rollout = trained(tiny(LIRPG), 1)
    before = learner.prepare(rollout)
    learner.agent.state = learner.agent.state._replace(params=learner.agent.state.params + 0.1)
    after = learner.prepare(rollout)
    assert not torch.equal(before.samples.advantage, after.samples.advantage)
    assert torch.equal(before.extrinsic.advantage, after.extrinsic.advantage)
    assert not any(column.requires_grad for column in (*after.samples, *after.extrinsic))


def test_the_outer_objective_has_its_own_discount():
    settings = {"env.id": "tests.toys:Counter-v0", "env.num_envs": 1, "env.normalize_reward": False}
    config = tiny(LIRPG, settings, {"meta.gamma": 0.5, "meta.gae_lambda": 1})
    learner, rollout = trained(config, 0, 8)
    seen = learner.prepare(rollout).extrinsic
    np.testing.assert_allclose((seen.value + seen.advantage)[:3], [1.75, 1.5, 1], 1e-6)


def test_held_out_rows_are_never_trained_on():
    learner, _ = trained(tiny(LIRPG, {"meta.outer_data": "held_out", "meta.unroll": 2}), 0)
    unrolls = learner.minibatches().reshape(-1, 2, 4)
    for rows, held in zip(unrolls, learner._held_out(unrolls), strict=True):
        assert not set(rows.flat) & set(held.tolist())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_nothing_accumulates_over_300_updates():
    learner, rollout = trained(tiny(LIRPG, algo="a2c", **{"meta.unroll": 3}), 3)

    def tensors():
        gc.collect()
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    counts = []
    for updates in (30, 270):
        for _ in range(updates):
            learner.learn(rollout)
        counts.append(tensors())
    assert counts[1] <= counts[0]
    for model in learner.models.values():
        assert not any(x.requires_grad for x in (model.state.params, *model.state.moments))
