import itertools

import numpy as np
import pytest
import torch

from lirpg.checks.check import check
from lirpg.checks.finite_differences import float64, meta_gradient_error
from lirpg.compilation import leaves
from lirpg.trees import mapped
from lirpg.lifetimes.method import joined
from lirpg.networks import history
from lirpg.rewards.term import Steps
from tests.lifetimes.families import HERE, MLP, OWN, started, tiny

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
}


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_matches_finite_differences_across_the_ends_of_episodes_and_lives(case):
    with float64():
        trainer, cohort = started(CASES[case], {"lifetime.episodes": 5})
        trainer.step(cohort)
        assert cohort.lives.memories["intrinsic"].abs().sum() > 0
        cohort.lives = cohort.lives._replace(left=torch.tensor([1.0, 1, 2, 2, 9, 9]))
        assert meta_gradient_error(trainer, cohort) < 1e-5
        assert cohort.lives.left.min() <= 0 < cohort.lives.left.max() < 9


def test_check_passes_and_fails_when_the_memory_is_cut(monkeypatch):
    report = check(tiny())
    assert report.ok and "reward.cell.gate.weight" in str(report)
    real = history.scan
    monkeypatch.setattr(
        history, "scan", lambda keep, *rest: real(keep + keep - keep.detach(), *rest)
    )
    assert not check(tiny()).ok


def test_check_names_a_term_that_is_cut_off():
    report = check(tiny({"terms.own.source": f"{HERE}:Detached"}))
    assert not report.ok and "terms.own.gain" in str(report)


def test_the_expected_gradient_is_that_of_the_lifetime_return_by_enumeration():
    keys = {"env.id": "LifeBandit-v0", "env.kwargs": {}, "lifetime.episodes": 3, "a2c.lr": 3.0}
    keys |= {"lifetime.parallel": 1, "lifetime.reads_action": True, "a2c.rollout_steps": 1}
    keys |= {"a2c.entropy_coef": 0, "lifetime.entropy_coef": 0, "meta.value_coef": 0}
    with float64():
        trainer, cohort = started(keys, {"meta.gamma": 1, "meta.gae_lambda": 1})
        term, eta, rates = trainer.intrinsic.term, trainer.shared.params, trainer.learner.rates
        expected, estimate, one, end = 0, 0, torch.ones(1, 1, 1), torch.ones(1, 1, dtype=bool)
        for arm, *actions in itertools.product(range(2), repeat=4):
            logits, chance, memory = torch.zeros(2), 0.5, term.initial_memory()[None]
            born = lives = cohort.lives._replace(world=torch.tensor([[float(arm)]]))
            rollouts = []
            for action in actions:
                policy, paid = logits.softmax(0), torch.tensor([[float(action == arm)]])
                steps = Steps(one, torch.tensor([[action]]), one, paid, end, end, {})
                reward, memory = term(steps, memory)
                chance = chance * policy[action]
                logits = logits + 3 * reward[0] * (torch.eye(2)[action] - policy)
                noise = torch.full((1, 1, 4), 1e-12)
                noise[..., action] = 1 - 1e-12
                lives, lived, _ = trainer.live(eta, lives, noise, rates)
                rollouts.append(lived)
            assert torch.allclose(lives.agent.params[0], logits)
            expected = expected + chance * actions.count(arm)
            gradient = trainer.meta_update(eta, born, tuple(rollouts), rates, trainer.outer)[1]
            estimate = estimate + chance.detach() * gradient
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
    agents = started(keys)[0].learner
    state, cells = agents.newborn(1, None), torch.eye(4)[:, None]
    state.params[0, -1] = 10  # V of the last cell
    state.params.requires_grad_()
    done, ones = torch.tensor([[False], [False], [True]]), torch.ones(3, 1)
    steps = Steps(cells[:3], 0 * ones.long(), cells[1:], ones, done & terminated, done, {})
    table = agents.update(state, steps, ones, agents.rates)[0].params.view(5, 4)
    assert table[4].tolist() == pytest.approx([*returns, 10])
    assert table[0, :3].tolist() == pytest.approx([0.75 * g for g in returns])


def test_q_learning_moves_towards_the_best_next_value():
    keys = {"lifetime.learner": "q_learning", "intrinsic.kind": "none", "gamma": 0.5, "a2c.lr": 0.5}
    agents = started(keys, {"lifetime.epsilon": 0})[0].learner
    state, cells, no = agents.newborn(1, None), torch.eye(4)[:, None], torch.zeros(1, 1, dtype=bool)
    state.params.view(4, 4)[2, 1] = 8
    assert agents.choose(state.params, cells[1], torch.rand(1, 5), agents.rates) == 2
    state.params.requires_grad_()
    steps = Steps(cells[:1], torch.tensor([[3]]), cells[1:2], None, no, no, {})
    after = agents.update(state, steps, torch.ones(1, 1), agents.rates)[0]
    assert after.params.view(4, 4)[3, 0] == 0.5 * (1 + 0.5 * 8)


ADAM = MLP | {"a2c.optimizer": "adam", "a2c.lr": 0.05, "a2c.max_grad_norm": 0.01}
EVERYTHING = ADAM | {f"terms.{kind}.kind": kind for kind in ("count", "rnd", "redistribute")}


def test_nothing_leaks_into_the_next_life_or_into_a_neighbour():
    results = []
    for spoiled in (False, True):
        _, cohort = started(EVERYTHING, {"env.reward_delay": 2, "lifetime.episodes": 9})
        if spoiled:  # the first life has had another past, and the last another present
            for part in leaves(cohort.lives):
                part[0] += 1
            cohort.lives.agent.params[-1] += 1
            cohort.lives.memories["intrinsic"][-1] += 1
            cohort.returns[0] += 1
        cohort.renew(np.array([0]))
        rollouts = [cohort.rollout() for _ in range(3)]
        cohort.record([lived for lived, _ in rollouts])
        by_life = mapped(lambda x: x.transpose(0, 1), joined(rollouts))
        results.append([*leaves((cohort.lives, by_life)), torch.tensor(cohort.returns)])
    assert all(torch.equal(a[:-1], b[:-1]) for a, b in zip(*results, strict=True))
    assert not all(torch.equal(a[-1], b[-1]) for a, b in zip(*results, strict=True))


def test_what_follows_the_end_of_a_life_changes_no_gradient():
    trainer, cohort = started({"lifetime.episodes": 1})
    before, rollouts = cohort.lives, [cohort.rollout()[0] for _ in range(3)]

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
        numbers = trainer.learner.rates, trainer.outer
        return trainer.meta_update(trainer.shared.params, before, changed, *numbers)[1]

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
        trainer, value = started(keys)[0], torch.full((4, 1), 7.0)
        found = trainer.method._advantage(value, steps, left, trainer.outer) + 7
        assert found.flatten().tolist() == returns


def test_the_baselines_learn_within_a_life():
    rates = {"terms.rnd.lr": 0.5, "terms.redistribute.lr": 1}
    parts = started(EVERYTHING, rates)[0].reward.components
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
        trainer, cohort = started({"lifetime.episodes": 99, "a2c.lr": 9.0})
        trainer.step(cohort)
        before, rollouts, entropies = cohort.lives, [], []
        for _ in range(trainer.span):
            params = cohort.lives.agent.params
            rollouts.append(cohort.rollout()[0])
            chances = trainer.learner.outputs(params, rollouts[-1].steps.obs)[..., :4].softmax(-1)
            entropies.append(-(chances * chances.log()).sum(-1).mean())

        def loss(coef):
            numbers = trainer.learner.rates, trainer.outer._replace(entropy=torch.tensor(coef))
            found = trainer.meta_update(trainer.shared.params, before, tuple(rollouts), *numbers)
            return found[2]["meta/loss"]

        assert loss(0.0) - loss(1.0) == pytest.approx(np.mean(entropies[1:]), rel=1e-12)


def test_the_critic_learns_and_remembers_across_outer_steps():
    keys = {"env.id": "LifeBandit-v0", "env.kwargs": {}, "lifetime.episodes": 40, "meta.lr": 0.03}
    trainer, cohort = started(keys, {"meta.frozen": True, "meta.gamma": 0.5})
    trainer.step(cohort)
    trainer.step(cohort)
    assert (cohort.lives.critic[:, -1] == 12).all()  # its count of the life's episodes
    for _ in range(60):
        trainer.step(cohort)
    steps, _ = joined([cohort.rollout()[0] for _ in range(2)])
    value, _ = trainer.shared.value(trainer.shared.params, steps, cohort.lives.critic)
    assert value.mean().item() == pytest.approx(0.5 / (1 - 0.5), abs=0.3)


def test_a_learned_weight_moves_at_the_rewards_rate():
    term = {"kind": "constant", "weight": -0.03, "learn": True}
    trainer, cohort = started({"terms.cost": term, "meta.lr": 0.002})
    trainer.step(cohort)
    assert abs(trainer.shared.params[0][0].item() + 0.03) == pytest.approx(0.002, rel=0.01)


def test_a_reward_learns_to_teach_a_bandit():
    keys = {"env.id": "LifeBandit-v0", "env.kwargs": {}, "lifetime.episodes": 8, "a2c.lr": 3.0}
    keys |= {"lifetime.parallel": 64, "a2c.rollout_steps": 1, "meta.unroll": 3, "meta.lr": 0.03}
    trainer, cohort = started(keys)
    before = np.mean([life.returns for life in trainer.score(500)])
    for _ in range(60):
        trainer.step(cohort)
    assert before < 0.6 and np.mean([life.returns for life in trainer.score(500)]) > 0.8
