import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Independent, Normal, TanhTransform, TransformedDistribution

import lirpg
from lirpg.checks.check import check
from lirpg.checks.finite_differences import float64
from lirpg.engine.iteration import learn
from lirpg.training.preparing import state_for
from tests.tools import DDPG, LIRPG, SELDOM, assert_same_run, digests, metrics, only, tiny, trained

SAC = DDPG | {"algo": "sac", "sac.hidden": [8, 8], "sac.batch_size": 8}
SAC |= {"sac.warmup_steps": 20, "sac.buffer_size": 100}
HOPPER = {"env.id": "Hopper-v5"}  # with one action, a sum over the wrong axis can pass
WEIGHTS = {"terms.novel.kind": "re3", "terms.novel.learn": True}
WEIGHTS |= {"terms.alive.kind": "constant", "terms.alive.learn": True}
UNROLLED = LIRPG | {"meta.unroll": 3, "meta.detach_second_moment": False, "sac.actor_lr": 0.05}


def sample(actor, obs, noise):
    mean, log_std = actor.net(obs).chunk(2, -1)
    normal, squash = Independent(Normal(mean, log_std.exp()), 1), TanhTransform(cache_size=1)
    action = squash(mean + log_std.exp() * noise)
    return action, TransformedDistribution(normal, [squash]).log_prob(action)


def test_the_density_is_that_of_torch_even_where_the_tanh_saturates():
    actor = state_for(tiny(SAC, HOPPER)).learner.actor.synced(0)
    torch.manual_seed(0)
    obs, noise = 50 * torch.randn(64, 11), 4 * torch.randn(64, 3)
    action, log_prob, _ = actor(obs, noise)
    assert (action.abs() == 1).any()
    torch.testing.assert_close((action, log_prob), sample(actor, obs, noise), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("entropy", [None, 5.0])
def test_updates_equal_a_plain_loop_with_three_optimisers(entropy):
    rates = {"sac.actor_lr": 0.01, "sac.critic_lr": 0.02, "sac.tau": 0.3, "gamma": 0.9}
    own = {"sac.initial_temperature": 0.5, "sac.target_entropy": entropy, "sac.warmup_steps": 99}
    with float64():
        whole, rollout = trained(tiny(SAC, HOPPER, rates, own, {"env.kwargs": {}}), 45)
        learner = whole.learner
        actor, critic, slow = (
            copy.deepcopy(model.synced(0)) for model in (learner.actor, *[learner.critic] * 2)
        )
        log_alpha = torch.tensor(0.5).log().requires_grad_()
        groups = (critic.parameters(), 0.02), (actor.net.parameters(), 0.01), ([log_alpha], 0.01)
        for_critic, for_actor, for_alpha = (torch.optim.Adam(*group) for group in groups)

        def descend(optimizer, loss, step):
            # Ours adds ε before the correction for bias, as TensorFlow does.
            optimizer.param_groups[0]["eps"] = 1e-8 / (1 - 0.999**step) ** 0.5
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        state, ended = learner.state, False
        for step in range(1, 13):
            (draw,) = learner.draw(rollout)
            state, _ = learner.step(state, learner.batch(draw, whole.reward(draw.rollout)))
            obs, action, then, reward = (torch.tensor(x[0, 0]) for x in draw.rollout[:4])
            noise, alpha = torch.tensor(draw.noise[0]), log_alpha.detach().exp()
            ended |= draw.rollout.terminated.any()
            with torch.no_grad():
                following, log_prob = sample(actor, then, noise[:, 0])
                value = torch.min(*slow(then, following)) - alpha * log_prob
                target = reward + 0.9 * torch.tensor(~draw.rollout.terminated[0, 0]) * value
            descend(for_critic, sum(((q - target) ** 2).mean() for q in critic(obs, action)), step)
            chosen, log_prob = sample(actor, obs, noise[:, 1])
            descend(for_actor, (alpha * log_prob - torch.min(*critic(obs, chosen))).mean(), step)
            descend(for_alpha, -(log_alpha * (log_prob.detach() + (entropy or -3))).mean(), step)
            for old, new in zip(slow.parameters(), critic.parameters(), strict=True):
                old.data.lerp_(new.data, 0.3)
    assert ended
    ours = only((state.actor.params, state.critic.params, state.target_critic))
    plain = [log_alpha, *actor.net.parameters()], critic.parameters(), slow.parameters()
    for found, expected in zip(ours, plain, strict=True):
        torch.testing.assert_close(found, nn.utils.parameters_to_vector(expected))


def test_the_extrinsic_critic_is_paid_no_entropy():
    def losses(temperature):
        keys = {"sac.initial_temperature": temperature, "sac.warmup_steps": 0}
        logged = learn(*trained(tiny(SAC, LIRPG, keys, {"env.num_envs": 1}), 0))
        return logged["loss/critic"], logged["loss/extrinsic_value"]

    (cold, cold_extrinsic), (hot, hot_extrinsic) = losses(0.1), losses(10)
    assert cold != hot and cold_extrinsic == hot_extrinsic


def test_it_explores_with_noise_and_is_evaluated_without():
    state, rollout = trained(tiny(SAC), 0)
    learner, obs = state.learner, rollout.obs[0, 0, :1].repeat(4000, 0)
    mean, log_std = learner.actor.synced(0).net(torch.tensor(obs[0])[None])[0].tolist()
    np.testing.assert_allclose(learner.act(obs, None), np.tanh(mean), atol=1e-6)
    raw = np.arctanh(learner.act(obs, np.random.default_rng(0)))
    np.testing.assert_allclose([raw.mean(), raw.std()], [mean, np.exp(log_std)], atol=0.05)


class Policy(nn.Linear):
    def __init__(self, observation_space, action_space):
        super().__init__(observation_space.shape[0], 2 * action_space.shape[0])


@pytest.mark.parametrize(
    "settings",
    [
        UNROLLED | SELDOM,
        LIRPG | {"meta.redistribute": True, "sac.n_step": 2, "network.policy": Policy},
        WEIGHTS,
    ],
    ids=["unrolled", "redistributed", "weights"],
)
def test_the_meta_gradient_passes_the_check(settings):
    report = check(tiny(SAC, settings, {"env.num_envs": 1}))
    assert report.ok and "finite differences" in str(report), str(report)


@pytest.mark.parametrize(
    "settings", [{"intrinsic.kind": "redistribute"}, LIRPG | {"meta.redistribute": True}]
)
def test_a_redistributed_reward_is_scored_when_it_is_sampled(settings):
    state, rollout = trained(tiny(SAC, settings, {"env.reward_delay": 3}), 20)
    name = "extrinsic" if "meta.redistribute" in settings else "intrinsic"
    last = state.reward.components[name].term.network.head[-1]
    for value in (2.0, -5.0):
        last.weight.data.zero_()
        last.bias.data.fill_(value)
        state.reward.components[name].term.unit.fill_(1)
        scored = state.reward.inputs(state.learner.draw(rollout)[0].rollout).values[name]
        assert scored.unique().tolist() == [value]


@pytest.mark.parametrize(
    "settings",
    [
        {"intrinsic.kind": "redistribute", "env.reward_delay": 3},
        LIRPG | WEIGHTS | {"meta.unroll": 3, "meta.redistribute": True},
    ],
    ids=["redistribute", "meta"],
)
def test_it_resumes_exactly(settings, tmp_path):
    whole = lirpg.train(tiny(SAC, settings, run_dir=tmp_path / "whole", total_steps=96))
    half = lirpg.train(tiny(SAC, settings, run_dir=tmp_path / "half", total_steps=50))
    assert_same_run(whole.path, lirpg.resume(half.path, total_steps=96).path)


@pytest.mark.parametrize("settings", [{}, LIRPG], ids=["plain", "lirpg"])
def test_it_traces_to_a_graph_that_holds_no_rate(settings):
    rates = {"sac.tau": 0.5, "sac.target_entropy": 1, "sac.initial_temperature": 3, "seed": 1}
    assert digests(tiny(SAC, settings)) == digests(tiny(SAC, settings, rates))


@pytest.mark.parametrize("settings", [{}, LIRPG], ids=["plain", "lirpg"])
def test_seeds_trained_together_learn_as_they_do_alone(settings, tmp_path, capsys):
    def config(seed, name):
        return tiny(SAC, settings, seed=seed, run_dir=tmp_path / name, total_steps=48)

    _, together = lirpg.train_together([config(0, "first"), config(1, "second")])
    assert "member by member" not in capsys.readouterr().err
    found, expected = (metrics(run.path)[-1] for run in (together, lirpg.train(config(1, "alone"))))
    for name in ("loss/critic", "critic/q", "policy/entropy", "policy/temperature"):
        assert found[name] == pytest.approx(expected[name], rel=1e-4)


def test_discrete_actions_are_refused():
    with pytest.raises(lirpg.UsageError, match=r"algo=sac .* needs continuous"):
        state_for(tiny(SAC, {"env.id": "CartPole-v1"}))


@pytest.mark.parametrize("settings", [{}, LIRPG], ids=["plain", "lirpg"])
@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_update_every_thins_the_updates_and_a_rehearsal_still_reaches_one(algo, settings):
    def config(every):
        key = f"{'sac' if algo == 'sac' else 'ddpg'}.update_every"
        return tiny(SAC if algo == "sac" else DDPG, settings, {"algo": algo, key: every})

    def critic_steps(every):
        state, rollout = trained(config(every), 0)
        (learner := state.learner).hurry()
        return sum(learner.remember(rollout) for _ in range(60)) * learner.delay

    assert critic_steps(1) == 5 * critic_steps(5) == 60 * config(1).env.num_envs
    assert digests(config(5)) == digests(config(1))
