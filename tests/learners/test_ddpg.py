import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import lirpg
from lirpg.engine.iteration import learn
from lirpg.envs.replay import Replay
from lirpg.training import validate
from tests.tools import DDPG, only, tiny, trained
from tests.toys import AnySpaces, Quadratic

COUNTER = DDPG | {"env.id": "tests.toys:Counter-v0", "env.num_envs": 1, "gamma": 0.5}


def drawn(state, rollout):
    state.learner.replay[0].add(rollout.of(0))
    (draw,) = state.learner.draw(rollout)
    return only(state.learner.batch(draw, state.reward(draw.rollout))).given()


def example(*layers, updates=15):
    state, rollout = trained(tiny(DDPG, *layers), updates, 20)
    learner = state.learner
    return learner, only(learner.state), drawn(state, rollout), only(learner.rates)


def test_one_pass_equals_the_gradient_of_minus_q():
    learner, nets, batches, _ = example()
    params, obs = nets.actor.params.clone().requires_grad_(), batches.obs[0]
    gradient, _ = learner.rules[0].policy_gradient(params, nets.critic.params, obs)
    actor, critic = learner.actor.synced(0), learner.critic.synced(0)
    (-critic(obs, actor(obs)).mean()).backward()
    expected = torch.cat([p.grad.flatten() for p in actor.parameters()])
    assert expected.norm() > 0
    assert (gradient - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("algo", ["ddpg", "td3"])
def test_the_target_equals_a_plain_loop(algo):
    learner, nets, batches, _ = example({"algo": algo})
    batch, actor, critic = batches(0), nets.target_actor * 20, nets.target_critic * 5
    for i, found in enumerate(learner.rules[0].target(actor, critic, batch)):
        after = batch.next_obs[i, None]
        action = learner.rules[0].actor(actor, after) + (batch.noise[i] if algo == "td3" else 0)
        values = learner.rules[0].critic(critic, after, action.clamp(-1, 1)).flatten().tolist()
        assert len(values) == (2 if algo == "td3" else 1)
        assert found.item() == pytest.approx(batch.reward[i].item() + 0.99 * min(values), rel=1e-5)


class Ten(torch.nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.value = torch.nn.Parameter(torch.tensor(10.0))

    def forward(self, obs, action):
        return self.value + 0 * action[:, :1]


@pytest.mark.parametrize(
    ("truncate", "n_step", "expected"),
    [(True, 1, [6, 6, 6]), (False, 1, [6, 6, 1]), (True, 3, [3, 4, 6]), (False, 3, [1.75, 1.5, 1])],
)
def test_a_time_limit_bootstraps_and_a_termination_does_not(truncate, n_step, expected):
    settings = {"env.kwargs": {"truncate": truncate, "continuous": True}, "network.critic": Ten}
    config = tiny(COUNTER, settings, {"ddpg.n_step": n_step, "ddpg.batch_size": 64})
    state, rollout = trained(config, 0, 6)
    nets, batches = only(state.learner.state), drawn(state, rollout)
    targets = state.learner.rules[0].target(nets.target_actor, nets.target_critic, batches(0))
    found = set(zip(batches.obs.flatten().tolist(), targets.tolist(), strict=True))
    assert found == set(enumerate(expected))


def test_a_column_of_rewards_is_refused():
    learner, nets, batches, rates = example()
    with pytest.raises(ValueError, match="one shape"):
        learner.rules[0].cycle(nets, batches._replace(reward=batches.reward[..., None]), rates)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_the_critic_loss_is_torchs(loss):
    learner, nets, batches, _ = example({"ddpg.loss": loss})
    batch, target = batches(0), torch.linspace(-3, 3, 8)
    q = learner.rules[0].critic(nets.critic.params, batch.obs, batch.action)[0]
    stock = torch.nn.functional.mse_loss if loss == "squared" else torch.nn.functional.huber_loss
    found = learner.rules[0].critic_loss(nets.critic.params, batch, target)
    torch.testing.assert_close(found, stock(q, target))


def test_td3_delays_the_actor_and_the_targets_follow_by_tau():
    learner, nets, batches, rates = example({"algo": "td3", "ddpg.tau": 0.25})
    after, _ = learner.rules[0].cycle(nets, batches, rates)
    assert after.critic.moments[0] == 2 * after.actor.moments[0] == 12
    expected = 0.75 * nets.target_critic + 0.25 * after.critic.params
    torch.testing.assert_close(after.target_critic, expected)


def test_the_networks_are_the_published_ones():
    state, _ = trained(tiny(DDPG, {"ddpg.hidden": [400, 300]}), 0)
    weights = [p for p in state.learner.critic.synced(0).parameters() if p.ndim == 2]
    assert [tuple(w.shape) for w in weights] == [(400, 3), (300, 401), (1, 300)]
    for weight, bound in zip(weights, (3**-0.5, 401**-0.5, 3e-3), strict=True):
        assert 0.9 * bound < weight.abs().max() <= bound


def test_gradients_are_inverted_element_by_element():
    action, gradient = torch.tensor([8.0, 8, 12]), torch.tensor([1.0, -1, 1])
    assert lirpg.invert_gradients(gradient, action, 0, 10).tolist() == pytest.approx(
        [0.2, -0.8, -0.2]
    )
    found = lirpg.invert_gradients(gradient, action, np.array([0, 7, 10]), np.array([10, 9, 20]))
    assert found.tolist() == pytest.approx([0.2, -0.5, 0.8])
    for low, high in ((0, np.inf), (1, 1)):
        with pytest.raises(ValueError, match="finite"):
            lirpg.invert_gradients(gradient, action, low, high)


@pytest.mark.parametrize("noise", ["gaussian", "ou"])
def test_noise_is_scaled_and_independent_and_reaches_both_bounds(noise):
    def make():
        return AnySpaces(Box(0, 1, (1,)), Box(np.float32([0, -3]), np.float32([10, -1])))

    def actions(scale):
        settings = {"ddpg.noise": noise, "ddpg.noise_scale": scale, "ddpg.warmup_steps": 0}
        state, rollout = trained(tiny(settings, algo="ddpg", **{"env.id": make}), 0)
        chosen = np.concatenate([state.learner.explore(rollout.obs[:, 0])[0] for _ in range(3000)])
        return state.spaces.decode_actions(chosen).reshape(3000, 4)

    small, large = actions(0.1), actions(2.0)
    spread = 0.1 if noise == "gaussian" else 0.1 / np.sqrt(1 - 0.85**2)
    np.testing.assert_allclose(small.std(0), spread * np.array([5, 1, 5, 1]), rtol=0.12)
    assert abs(np.corrcoef(small.T) - np.eye(4)).max() < 0.15
    assert large.min(0).tolist() == [0, -3] * 2 and large.max(0).tolist() == [10, -1] * 2


@pytest.mark.parametrize("settings", [{}, {"ddpg.action_bounds": "invert"}])
def test_it_finds_a_q_that_is_known_in_closed_form(settings):
    sizes = {"ddpg.hidden": [32, 64], "ddpg.batch_size": 64, "ddpg.buffer_size": 2000}
    rates = {"ddpg.critic_lr": 1e-2, "ddpg.tau": 0.05, "ddpg.warmup_steps": 400, "gamma": 0.5}
    state, rollout = trained(
        tiny(sizes, rates, settings, {"env.id": Quadratic}, algo="ddpg"), 200, 250
    )
    learn(state, rollout)
    learner = state.learner
    obs, action = (
        torch.tensor([[0.0], [1.0]] * 3),
        torch.tensor([[-0.5, 0, 0.5]]).T.repeat_interleave(2, 0),
    )
    # Q(last, a) = 1 − (a − ½)², and Q(first, a) = −(a − ½)² + γ · 1.
    expected = 0.5 + 0.5 * obs - (action - 0.5) ** 2
    q = learner.critic.synced(0)(obs, action)[0]
    torch.testing.assert_close(q, expected.flatten(), atol=0.08, rtol=0)
    np.testing.assert_allclose(learner.act(obs[:2].numpy(), None), 0.5, atol=0.15)


def test_replay_wraps_round_and_chains_stay_in_one_episode():
    settings = {"env.kwargs": {"rewards": [1, 2, 3, 4, 5], "continuous": True}, "env.num_envs": 2}
    _, rollout = trained(tiny(COUNTER, settings), 0, 18)
    replay = Replay(14, 2)
    replay.add(rollout.of(0))
    steps, real = replay.sample(np.random.default_rng(0), 200, 3)
    found = {tuple(row) for row in (steps["reward"] * real).T.tolist()}
    # The newest seven steps paid 2, 3, 4, 5, and then 1, 2, 3.
    assert found == {(2, 3, 4), (3, 4, 5), (4, 5, 0), (5, 0, 0), (1, 2, 3), (2, 3, 0), (3, 0, 0)}


def unbounded():
    return AnySpaces(Box(0, 1, (1,)), Box(-np.inf, np.inf, (1,)))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"env.id": "CartPole-v1"}, "needs continuous"),
        ({"env.id": unbounded, "env.kwargs": {}}, "unbounded"),
        ({"ddpg.buffer_size": 10**13}, r"GB.*ddpg\.buffer_size"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(settings, reason):
    with pytest.raises(lirpg.UsageError, match=reason):
        validate(tiny(DDPG, settings))
