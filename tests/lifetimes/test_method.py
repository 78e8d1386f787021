import copy
import itertools

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from lirpg.checks.check import check
from lirpg.checks.finite_differences import float64, meta_gradient_error
from lirpg.engine.new_lives import score
from lirpg.learners.lives import Experience
from lirpg.networks import cells
from lirpg.rewards.term import Steps
from lirpg.trees import joined, leaves, mapped
from tests.lifetimes.families import (
    HERE,
    MLP,
    NETWORK,
    OWN,
    OWN_NETWORKS,
    PPO,
    outer_steps,
    played,
    started,
    tiny,
)

PLANES = {"env.id": "lirpg/RandomABC-v0", "env.kwargs": {"observation": "planes", "max_steps": 2}}
CASES = {
    "tabular": {},
    "critic and adam": MLP | {"a2c.optimizer": "adam", "a2c.lr": 0.05, "a2c.max_grad_norm": 0.05},
    "the paper's": PLANES | MLP | {"lifetime.agent": "cnn", "lifetime.cell": "lstm", "a2c.lr": 0.1},
    "continuous": OWN | MLP | {"env.kwargs": {"continuous": True}, "a2c.lr": 0.1},
    "terms": {
        "terms.own.source": f"{HERE}:Running",
        "terms.new": {"kind": "count", "learn": True},
        "lifetime.objective": "episode",
    },
    "ppo": PPO | MLP,
    "network": NETWORK,
    "own networks": OWN_NETWORKS,
    "ppo, network, continuous": PPO | NETWORK | OWN | {"env.kwargs": {"continuous": True}},
}


def only(tree):
    """Without the axis of members."""
    return mapped(lambda x: x[0], tree)


def meta_update(state, rollouts, **outer):
    """On these rollouts, from the lives as they were at the start of the outer step."""
    meta = state.meta
    numbers = state.learner.rates, meta.outer._replace(**outer)
    return only(meta.meta_update(meta.shared.params, meta.before, tuple(rollouts), *numbers))


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_matches_finite_differences_across_the_ends_of_episodes_and_lives(case):
    with float64():
        state = started(CASES[case], {"lifetime.episodes": 50})
        meta = state.meta
        outer_steps(state)
        assert meta.memories["intrinsic"].abs().sum() > 0
        meta.cohort.left = np.array([1, 1, 2, 2, 9, 9])
        played(state, meta.span)
        assert meta_gradient_error(state, None) < 1e-5
        assert meta.cohort.left.min() <= 0 < meta.cohort.left.max() < 9


def test_check_passes_and_fails_when_the_memory_is_cut(monkeypatch):
    report = check(tiny())
    assert report.ok and "reward.cell.gate.weight" in str(report)
    real = cells.scan
    monkeypatch.setattr(cells, "scan", lambda keep, *rest: real(keep + keep - keep.detach(), *rest))
    assert not check(tiny()).ok


def test_check_names_a_term_that_is_cut_off():
    report = check(tiny({"terms.own.source": f"{HERE}:Detached"}))
    assert not report.ok and "terms.own.gain" in str(report)


def test_the_expected_gradient_is_that_of_the_lifetime_return_by_enumeration():
    keys = {"env.id": "LifeBandit-v0", "env.kwargs": {}, "lifetime.episodes": 3, "a2c.lr": 3.0}
    keys |= {"lifetime.parallel": 1, "lifetime.reads_action": True, "a2c.rollout_steps": 1}
    keys |= {"a2c.entropy_coef": 0, "lifetime.entropy_coef": 0, "meta.value_coef": 0}
    with float64():
        state = started(keys, {"meta.gamma": 1, "meta.gae_lambda": 1})
        meta, envs, born = state.meta, state.collector.envs, state.meta.minds
        term = copy.deepcopy(state.reward.components["intrinsic"].term)
        expected, estimate, one, end = 0, 0, torch.ones(1, 1, 1), torch.ones(1, 1, dtype=bool)
        for arm, *actions in itertools.product(range(2), repeat=4):
            logits, chance, memory = torch.zeros(2), 0.5, term.initial_memory()[None]
            meta.renew(np.array([0]))
            meta.minds, meta.midway, envs.carry[0][:] = born, False, arm
            rollouts = []
            for action in actions:
                policy, paid = logits.softmax(0), torch.tensor([[float(action == arm)]])
                steps = Steps(one, torch.tensor([[action]]), one, paid, end, end, {})
                reward, memory = term(steps, memory)
                chance = chance * policy[action]
                logits = logits + 3 * reward[0] * (torch.eye(2)[action] - policy)
                noise = np.full((1, 1, 1, 4), 1e-12)
                noise[..., action] = 1 - 1e-12
                state.learner.action_noise = lambda *_, noise=noise: noise
                rollouts += played(state, 1)
            assert torch.allclose(state.learner.agents.params[0, 0], logits)
            expected = expected + chance * actions.count(arm)
            estimate = estimate + chance.detach() * meta_update(state, rollouts)[1]
        exact = torch.cat([g.flatten() for g in torch.autograd.grad(expected, term.parameters())])
    # The loss is a mean over the two steps that follow an update.
    assert exact.norm() > 1e-3
    assert (-2 * estimate[: len(exact)] - exact).norm() < 1e-9 * exact.norm()


@pytest.mark.parametrize(
    ("terminated", "bootstrap", "returns"),
    [(False, True, [3, 4, 6]), (True, True, [1.75, 1.5, 1]), (False, False, [1.75, 1.5, 1])],
)
def test_an_agents_critic_bootstraps_at_a_time_limit_only(terminated, bootstrap, returns):
    keys = {"gamma": 0.5, "a2c.value_coef": 1, "a2c.lr": 3, "env.bootstrap_time_limit": bootstrap}
    keys |= {"env.factory": f"{HERE}:Corridor", "env.kwargs": {"terminates": terminated}}
    state = started(keys, {"intrinsic.kind": "none", "a2c.rollout_steps": 3})
    state.learner.agents.params[..., -1] = 10  # V of the last cell
    state.learner.explore = lambda obs: np.zeros(obs.shape[:2], int)
    played(state, 1)
    table = state.learner.agents.params[0, 0].view(5, 4)
    assert table[4].tolist() == pytest.approx([*returns, 10])
    assert table[0, :3].tolist() == pytest.approx([0.75 * g for g in returns])


def plain_ppo(agent, steps, reward, minibatches):
    """One agent's steps on one rollout. Returns how many ratios were outside the clip."""
    with torch.no_grad():
        (policy, now), (_, later) = agent(steps.obs), agent(steps.next_obs)
        old = torch.distributions.Categorical(logits=policy.logits).log_prob(steps.action)
    advantages, following, clipped = torch.zeros_like(now), 0, 0
    for t in reversed(range(len(now))):
        error = reward[t] + 0.9 * later[t] * ~steps.terminated[t] - now[t]
        advantages[t] = following = error + 0.9 * 0.8 * following * ~steps.done[t]
    optimizer = torch.optim.SGD(agent.parameters(), 0.5)
    for rows in minibatches:
        policy, value = agent(steps.obs[rows])
        policy, own = torch.distributions.Categorical(logits=policy.logits), advantages[rows]
        ratio = (policy.log_prob(steps.action[rows]) - old[rows]).exp()
        standard = (own - own.mean()) / (own.var(correction=0) + 1e-12).sqrt()
        gain = torch.minimum(ratio * standard, ratio.clamp(0.95, 1.05) * standard).mean()
        value_loss = (value - now[rows] - own).square().mean() / 2
        optimizer.zero_grad()
        (0.3 * value_loss - gain - 0.02 * policy.entropy().mean()).backward()
        norm = parameters_to_vector(p.grad for p in agent.parameters()).norm()
        optimizer.param_groups[0]["lr"] = 0.5 * min(1, 0.4 / norm.item())
        optimizer.step()
        clipped += int(((ratio - 1).abs() > 0.05).sum())
    return clipped


@pytest.mark.parametrize("size", [3, 6], ids=["minibatches", "whole rollouts"])
@pytest.mark.parametrize("agent", [MLP, NETWORK], ids=["mlp", "network"])
def test_each_lifes_ppo_update_equals_a_plain_loop(agent, size):
    ppo = {"rollout_steps": 6, "minibatch_size": size, "epochs": 3, "optimizer": "sgd", "lr": 0.5}
    ppo |= {"clip": 0.05, "gae_lambda": 0.8, "value_coef": 0.3, "entropy_coef": 0.02}
    ppo |= {"max_grad_norm": 0.4, "clip_value": False, "normalize_advantage": True}
    keys = {f"ppo.{name}": value for name, value in ppo.items()}
    with float64():
        state = started(PPO, agent, keys, {"gamma": 0.9, "lifetime.episodes": 99})
        played(state, 1)
        learner, before, clipped = state.learner, state.learner.agents.params[0].clone(), 0
        played(state, 1)
        (steps, _, minibatches), reward = only(state.meta.window[-1])
        assert minibatches.view(3, 6).sort().values.tolist() == [list(range(6))] * 3
        assert minibatches.shape[1] == size and steps.terminated.any()
        assert (steps.done & ~steps.terminated).any()
        for life, after in enumerate(learner.agents.params[0]):
            module = copy.deepcopy(learner.network.module)
            vector_to_parameters(before[life], module.parameters())
            own = mapped(lambda x, life=life: x[:, life], (steps, reward))
            clipped += plain_ppo(module, *own, minibatches)
            expected = parameters_to_vector(module.parameters())
            torch.testing.assert_close(after, expected, rtol=1e-7, atol=1e-9)
    assert clipped


def test_q_learning_moves_towards_the_best_next_value():
    keys = {"lifetime.learner": "q_learning", "intrinsic.kind": "none", "gamma": 0.5, "a2c.lr": 0.5}
    agents = started(keys, {"lifetime.epsilon": 0}).learner
    state, places, no = agents.newborn(1), torch.eye(4)[:, None], torch.zeros(1, 1, dtype=bool)
    state.params.view(4, 4)[2, 1] = 8
    rates = only(agents.rates)
    assert agents.actions((state.params, rates.epsilon), places[1], torch.rand(1, 5)) == 2
    state.params.requires_grad_()
    steps = Experience(places[:1], torch.tensor([[3]]), places[1:2], torch.ones(1, 1), no, no)
    after = agents.update(state, steps, torch.tensor([[0]]), rates)
    assert after.params.view(4, 4)[3, 0] == 0.5 * (1 + 0.5 * 8)


ADAM = MLP | {"a2c.optimizer": "adam", "a2c.lr": 0.05, "a2c.max_grad_norm": 0.01}
EVERYTHING = ADAM | {f"terms.{kind}.kind": kind for kind in ("count", "rnd", "redistribute")}


def test_nothing_leaks_into_the_next_life_or_into_a_neighbour():
    def of_each_life(state):
        """Tensors [N, ...], which share their memory with the state."""
        collector, cohort = state.collector, state.meta.cohort
        sums = [getattr(collector.accounts, name) for name in collector.accounts.SUMS]
        own = leaves(only((state.meta.minds, collector.envs.carry, sums, collector.successes)))
        return list(map(torch.as_tensor, [*own, cohort.left, cohort.returns, cohort.totals]))

    results = []
    for spoiled in (False, True):
        state = started(EVERYTHING, {"env.reward_delay": 2, "lifetime.episodes": 9})
        if spoiled:  # the first life has had another past, and the last another present
            for part in of_each_life(state):
                part[0] += 1
            state.learner.agents.params[0, -1] += 1
            state.meta.memories["intrinsic"][0, -1] += 1
        state.meta.renew(np.array([0]))
        played(state, 3)
        rollouts = joined([only((lived[:2], reward)) for lived, reward in state.meta.window])
        results.append([*of_each_life(state), *(x.transpose(0, 1) for x in leaves(rollouts))])
    assert all(torch.equal(a[:-1], b[:-1]) for a, b in zip(*results, strict=True))
    assert not all(torch.equal(a[-1], b[-1]) for a, b in zip(*results, strict=True))


def test_what_follows_the_end_of_a_life_changes_no_gradient():
    state = started({"lifetime.episodes": 1})
    rollouts = played(state, 3)

    def gradient(shift, when):
        changed = tuple(
            lived._replace(
                steps=lived.steps._replace(
                    reward=lived.steps.reward + shift * when(lived.left),
                    obs=lived.steps.obs + shift * when(lived.left)[..., None],
                )
            )
            for lived in rollouts
        )
        return meta_update(state, changed)[1]

    plain = gradient(0, lambda left: left > 0)
    assert (rollouts[-1].left <= 0).all()
    assert torch.allclose(gradient(1, lambda left: left <= 0), plain, atol=1e-7)
    assert not torch.allclose(gradient(1, lambda left: left > 0), plain, atol=1e-4)


def test_the_episodes_objective_stops_at_an_episodes_end():
    done, left = (
        torch.tensor([[False], [True], [False], [True]]),
        torch.tensor([[2], [2], [1], [1]]),
    )
    steps = Steps(None, None, None, torch.ones(4, 1), done, done, {})
    for objective, returns in {"lifetime": [1.75, 1.5, 1], "episode": [1, 1.5, 1]}.items():
        keys = {"lifetime.objective": objective, "meta.gamma": 0.5, "meta.gae_lambda": 1}
        meta, value = started(keys).meta, torch.full((4, 1), 7.0)
        found = meta.method._advantage(value, steps, left, only(meta.outer)) + 7
        assert found.flatten().tolist() == returns


def test_the_baselines_learn_within_a_life():
    rates = {"terms.rnd.lr": 0.5, "terms.redistribute.lr": 1}
    parts = started(EVERYTHING, rates).reward.components
    cells, done = torch.eye(4)[[1, 1, 2, 1], None], torch.tensor([[False], [True]] * 2)
    steps = Steps(cells, torch.zeros(4, 1).long(), cells, 2.0 * done, done, done, {})

    def twice(name):
        first, memory = parts[name].term(steps, parts[name].fresh_memory(1))
        return torch.cat([first, parts[name].term(steps, memory)[0]]).flatten()

    assert (twice("count") ** -2).tolist() == pytest.approx([1, 2, 1, 3, 4, 5, 2, 6])
    novelty = twice("rnd")
    assert (novelty[[1, 3, 4]] / novelty[0]).tolist() == pytest.approx([1 / 4, 1 / 16, 1 / 64])
    assert twice("redistribute")[:4].tolist() == pytest.approx([0, 1, 0, 1.5])


def test_the_outer_loss_scores_the_very_agents_that_played_in_mid_life():
    with float64():
        state = started({"lifetime.episodes": 99, "a2c.lr": 9.0})
        outer_steps(state)
        rollouts, entropies = [], []
        for _ in range(state.meta.span):
            tables = state.learner.agents.params.view(6, -1, 4)[:, :4]
            rollouts += played(state, 1)
            chances = torch.einsum("nas,tns->tna", tables, rollouts[-1].steps.obs[0]).softmax(-1)
            entropies.append(-(chances * chances.log()).sum(-1).mean())

        def loss(coef):
            return meta_update(state, rollouts, entropy=torch.tensor([coef]))[2]["meta/loss"]

        assert loss(0.0) - loss(1.0) == pytest.approx(np.mean(entropies[1:]), rel=1e-12)


def test_the_critic_learns_and_remembers_across_outer_steps():
    keys = {"env.id": "LifeBandit-v0", "env.kwargs": {}, "lifetime.episodes": 40, "meta.lr": 0.03}
    state = started(keys, {"meta.frozen": True, "meta.gamma": 0.5})
    outer_steps(state, 2)
    meta = state.meta
    assert (meta.critic[..., -1] == 12).all()  # its count of the life's episodes
    outer_steps(state, 60)
    steps = joined([only(lived.steps) for lived in played(state, 2)])
    value, _ = meta.shared.value(only(meta.shared.params), steps, meta.critic[0])
    assert value.mean().item() == pytest.approx(0.5 / (1 - 0.5), abs=0.3)


def test_a_learned_weight_moves_at_the_rewards_rate():
    term = {"kind": "constant", "weight": -0.03, "learn": True}
    state = started({"terms.cost": term, "meta.lr": 0.002})
    outer_steps(state)
    assert abs(state.meta.shared.params[0][0, 0].item() + 0.03) == pytest.approx(0.002, rel=0.01)


def test_a_reward_learns_to_teach_a_bandit():
    keys = {"env.id": "LifeBandit-v0", "env.kwargs": {}, "lifetime.episodes": 8, "a2c.lr": 3.0}
    keys |= {"lifetime.parallel": 64, "a2c.rollout_steps": 1, "meta.unroll": 3, "meta.lr": 0.03}
    state = started(keys)
    before = np.mean([life.returns for life in score(state, 500)])
    outer_steps(state, 60)
    assert before < 0.6 and np.mean([life.returns for life in score(state, 500)]) > 0.8
