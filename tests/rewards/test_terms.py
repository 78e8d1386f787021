import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lirpg
from lirpg.checks.check import check
from lirpg.checks.finite_differences import float64
from lirpg.cli import main
from lirpg.config import group_name, parse_overrides
from lirpg.envs.info import at_episode_end
from lirpg.envs.rollout import Rollout
from lirpg.rewards.statistics import TermStatistics
from tests.tools import SELDOM, assert_same_run, flags, metrics, tiny, trained

HOME = "tests.rewards.ideas"
TOLD = {"env.id": f"{HOME}:Told-v0", "env.reward_delay": "episode"}
LEARNED = {f"terms.{name}.learn": True for name in ("push", "alive", "decoy")}
FITTED = dict.fromkeys(LEARNED, "regression")
EVERY_KIND = {
    "terms.push": {"learn": True, "weight": 0.5},
    "terms.decoy": {"learn": "state"},
    "terms.alive": {"learn": "regression"},
    "terms.mine": {"source": f"{HOME}:Potential", "kwargs": {"hidden": 3}, "learn": True},
    "terms.memory": {"source": f"{HOME}:Recurrent"},
    "terms.novelty": {"kind": "count", "hash_bits": 4, "weight": 0.1, "learn": True},
    "terms.inner": {"kind": "lirpg", "weight": 0.1},
}
LEARNERS = [{}, {"algo": "a2c", "meta.unroll": 3}, {"algo": "td3", "ddpg.n_step": 2}]


def weights_of(*layers, updates=4):
    with float64():
        state, _ = trained(tiny(TOLD, *layers), updates)
    return torch.cat([model.params(0) for model in state.learner.models.values()])


@pytest.mark.parametrize("learner", LEARNERS, ids=["ppo", "a2c", "td3"])
def test_every_kind_of_term_checks_and_resumes_with_every_learner(learner, tmp_path):
    settings = TOLD | EVERY_KIND | learner
    report = check(tiny(settings, SELDOM))
    assert report.ok and "terms.mine.0.weight" in str(report), str(report)
    assert "terms.push.weight" in str(report)
    whole = lirpg.train(tiny(settings, run_dir=tmp_path / "a", total_steps=96))
    half = lirpg.train(tiny(settings, run_dir=tmp_path / "b", total_steps=64))
    assert_same_run(whole.path, lirpg.resume(half.path, total_steps=96).path)
    assert "push" in whole.summary["weights"]


@pytest.mark.parametrize("algo", ["ppo", "ddpg"])
@pytest.mark.parametrize(
    "terms",
    [{"push": {"weight": 2}, "alive": 0.5}, {"paid": {"source": f"{HOME}:Paid"}}],
    ids=["info", "own"],
)
def test_terms_that_sum_to_the_reward_train_as_the_reward_does(terms, algo):
    plain = {"algo": algo, "env.reward_delay": 1, "ddpg.warmup_steps": 2}
    ours = weights_of(plain, {"terms": terms, "intrinsic.extrinsic_weight": 0})
    torch.testing.assert_close(ours, weights_of(plain), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", ["constant", "rnd", "lirpg"])
def test_intrinsic_is_a_short_way_to_write_a_term(kind):
    short = weights_of({"intrinsic.kind": kind, "intrinsic.weight": 0.3})
    torch.testing.assert_close(weights_of({"terms.x": {"kind": kind, "weight": 0.3}}), short)


@pytest.mark.parametrize(
    ("settings", "succeeds"),
    [({}, True), ({"env.kwargs.bad": 200}, True), ({"meta.frozen": True}, False)],
    ids=["learned", "a harmful term a thousand times larger", "frozen"],
)
def test_learned_weights_find_the_good_advice(settings, succeeds, tmp_path):
    short = {"total_steps": 20_480, "seed": 100, "run_dir": tmp_path, "log_every": 1024}
    last = metrics(lirpg.train(lirpg.load_config("terms/cartpole", short | settings)).path)[-1]
    assert (last["episode_length"] > 100) == succeeds
    if not succeeds:
        assert last["episode_length"] < 15
        assert last["terms/bad/weight"] == 1 and last["meta/gain_over_start"] == 0
        assert last["meta/gain"] != 0


def test_weights_wait_until_the_objective_has_paid_something(tmp_path):
    settings = {"total_steps": 1024, "env.kwargs.max_episode_steps": 10, "run_dir": tmp_path}
    run = lirpg.train(lirpg.load_config("terms/maze", settings))
    assert set(run.summary["weights"].values()) == {1.0}


def test_a_constant_reward_counts_as_paid_once_an_episode_terminates():
    state, _ = trained(tiny({"terms.alive": {"kind": "constant", "learn": "state"}}), 6)
    state.models["eta"].synced(0)
    assert state.reward.components["alive"].gate(torch.ones(1, 1, 4)) != 0


def test_an_exact_fit_gives_the_true_weights():
    settings = FITTED | {"ppo.rollout_steps": 256, "ppo.minibatch_size": 128}
    state, _ = trained(tiny(TOLD, settings, {"intrinsic.extrinsic_weight": 0}), 3)
    np.testing.assert_allclose(state.reward.weights[0, 1:], [2, 0.5, 0], atol=1e-3)


def test_a_weight_that_depends_on_the_state_learns_where_its_term_helps():
    class Push(lirpg.Term):
        def forward(self, steps):
            return steps.action[..., 0].clamp(-1, 1)

    settings = {"terms.mine": {"source": Push, "learn": "state", "weight": 0}, "env.num_envs": 16}
    settings |= {"env.reward_delay": 1, "ppo.rollout_steps": 32, "ppo.minibatch_size": 128}
    state, _ = trained(tiny(TOLD, settings), 10)
    state.models["eta"].synced(0)
    left, right = state.reward.components["mine"].gate(torch.tensor([[[-1.0, 0], [1, 0]]]))[0]
    assert left < -0.05 and right > 0.05


@given(st.integers(0, 1000), st.integers(1, 11))
def test_the_statistics_equal_a_plain_loop_however_the_steps_are_cut(seed, cut):
    rng = np.random.default_rng(seed)
    values, done = rng.normal(size=(12, 2, 3)), rng.random((12, 2)) < 0.2
    done[-1] = True
    paid = rng.normal(size=(12, 2)) * (rng.random((12, 2)) < 0.4)
    statistics, spread = TermStatistics(3, 2, np.array([0.9])), []
    for part in (np.s_[None, :cut], np.s_[None, cut:]):
        rollout = Rollout(None, None, None, paid[part], None, done[part], done[part])
        moved = statistics.update(np.moveaxis(values[part], -1, 1), rollout)
        spread.append(np.moveaxis(moved[0], 0, -1))
    returns, windows = [], []
    for env in range(2):
        total = owed = 0
        for t in range(12):
            total, owed = 0.9 * total + values[t, env], owed + values[t, env]
            returns.append(total)
            if done[t, env] or paid[t, env]:
                windows.append([paid[t, env], *owed])
                owed = 0
            total = total * (not done[t, env])
    np.testing.assert_allclose(statistics.returns.matrix[0], np.cov(np.transpose(returns), ddof=0))
    expected = np.cov(np.transpose(windows), ddof=0)
    np.testing.assert_allclose(statistics.windows.matrix[0], expected, atol=1e-12)
    # So moving a payment back over its window changes no return.
    np.testing.assert_allclose(np.concatenate(spread).sum(0), 0, atol=1e-5)


def test_memory_is_each_environments_own_and_spans_rollouts():
    settings = {"terms.memory.source": f"{HOME}:Recurrent", "meta.frozen": True, "env.num_envs": 3}
    (state, second), (_, first) = (trained(tiny(TOLD, settings), n) for n in (1, 0))
    part = state.reward.components["memory"]
    found, _ = part.score(state.reward.annotated(second).of(0))
    obs, done = (torch.tensor(np.concatenate([r[k][0] for r in (first, second)])) for k in (0, 6))
    for env in range(3):
        memory = torch.zeros(3)
        for t in range(16):
            memory = part.term.cell(obs[t, env], memory)
            assert t < 8 or found[t - 8, env] == pytest.approx(memory.sum().item(), abs=1e-5)
            memory = memory * ~done[t, env]


@pytest.mark.parametrize("algo", ["ppo", "ddpg"])
def test_a_penalty_reaches_the_term_and_passes_the_check(algo):
    settings = TOLD | {"terms.mine.source": f"{HOME}:Potential", "meta.lr": 0.02, "algo": algo}
    penalty = {"meta.penalty": f"{HOME}:shrink"}
    assert check(tiny(settings, SELDOM, penalty)).ok

    def size(*more):
        state, rollout = trained(tiny(settings, *more), 6 if algo == "ppo" else 30, 8)
        return state.reward.score("mine", rollout).square().mean()

    assert size(penalty) < 0.5 * size()


@pytest.mark.parametrize("frozen", [True, False])
def test_load_from_takes_a_whole_reward_with_its_learned_weights(frozen, tmp_path):
    lender = lirpg.train(tiny(TOLD, EVERY_KIND, run_dir=tmp_path / "lender", total_steps=48))
    theirs = lirpg.load(lender.path)
    settings = TOLD | {"intrinsic.load_from": lender.path, "intrinsic.frozen": frozen, "seed": 1}
    whole = lirpg.train(tiny(settings, run_dir=tmp_path / "a", total_steps=32)).path
    half = lirpg.train(tiny(settings, run_dir=tmp_path / "b", total_steps=16)).path
    shutil.rmtree(lender.path)
    assert_same_run(whole, lirpg.resume(half, total_steps=32).path)
    ours = lirpg.load(whole)
    assert (ours.weights == theirs.weights) == frozen
    same = torch.equal(ours.terms["mine"].net[0].weight, theirs.terms["mine"].net[0].weight)
    assert same == frozen


@pytest.mark.parametrize("subprocess", [False, True])
def test_info_reaches_the_reward_the_logs_and_evaluation(subprocess, tmp_path):
    settings = {"env.reward_from": "prize", "env.log": ["prize"], "terms.prize": 0.0}
    settings |= {"env.subprocess": subprocess, "eval_every": 160, "eval_episodes": 4}
    run = lirpg.train(tiny(TOLD, settings, run_dir=tmp_path, log_every=160))
    (row,), lengths = (
        metrics(run.path),
        np.loadtxt(tmp_path / "episodes.csv", usecols=2, delimiter=",", skiprows=1),
    )
    assert row["final_return"] == row["eval/return"] == row["info/prize"] == 7
    assert row["eval/info/prize"] == 7 and 0 <= row["eval/success_rate"] <= 1
    assert row["success_rate"] == run.summary["success_rate"] == pytest.approx((lengths > 4).mean())
    assert row["terms/prize/mean"] == pytest.approx(7 * len(lengths) / 160)


def test_a_callback_reaches_the_agent_and_adds_metrics(tmp_path):
    def watch(row, agent):
        row["written"] = agent.weights["push"]
        return {"returned": agent.networks["agent"].log_std.detach().sum(), "text": "no"}

    run = lirpg.train(tiny(TOLD, FITTED, run_dir=tmp_path, total_steps=48), watch)
    (row,) = metrics(run.path)
    assert row["written"] == row["terms/push/weight"] != 1
    assert row["returned"] == lirpg.load(tmp_path).networks["agent"].log_std.item()
    assert "text" not in row


def test_a_run_prints_its_weights_and_offers_none_that_it_has_not_tried(tmp_path, capsys):
    keys = {"terms.decoy.learn": "state", "run_dir": tmp_path / "a run", "total_steps": 48}
    assert main(["train", *flags(TOLD, FITTED, keys)]) == 0
    out, ended = capsys.readouterr().out, lirpg.load(tmp_path / "a run").weights
    assert f"push {ended['push']:.3g}, " in out and "plus a function of the state" in out
    assert "--terms" not in out and f"lirpg tune '{tmp_path}/a run/config.yaml'" in out


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_says_when_its_weights_were_not_learned(frozen, tmp_path, capsys):
    keys = {"env.factory": f"{HOME}:Unpaid", "meta.frozen": frozen, "total_steps": 48}
    run = lirpg.train(tiny(LEARNED, keys, run_dir=tmp_path))
    assert ("weights are as they started" in capsys.readouterr().err) != frozen
    assert ("weights at the end" in str(run)) != frozen


def test_the_intrinsic_reward_has_a_share_beside_the_terms(tmp_path):
    keys = {"env.factory": f"{HOME}:Unpaid", "env.normalize_reward": False, "terms.alive": {}}
    bonus = {"intrinsic.kind": "constant", "intrinsic.weight": 3, "total_steps": 48}
    row = metrics(lirpg.train(tiny(keys, bonus, run_dir=tmp_path)).path)[0]
    assert (row["terms/alive/share"], row["terms/intrinsic/share"]) == (0.25, 0.75)


def broken(way):
    return {"terms.mine": {"source": f"{HOME}:Broken", "kwargs": {"way": way}}}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"terms.pusch": {}}, r"terms\.pusch.*Did you mean push.*alive, decoy"),
        ({"terms.x.key": "speed"}, r"terms\.x reads info\['speed'\].*alive, decoy"),
        ({"env.reward_from": "speed"}, r"env\.reward_from reads"),
        ({"env.log": "speed"}, r"env\.log reads"),
        ({"terms.x.key": "push", "env.kwargs.spoiled": "nan"}, r"terms\.x is NaN"),
        (broken("nan"), r"terms\.mine gave a value that is NaN"),
        (broken("flat"), r"terms\.mine must return a tensor of shape \[8, 2\]"),
        (broken("cut"), r"terms\.mine\.source is cut off"),
        ({"terms.rnd.weight": 0.1}, r"set terms\.rnd\.kind=rnd"),
        (LEARNED | {"meta.penalty": f"{HOME}:centred_intrinsic"}, "terms are extrinsic, push"),
        ({"terms.x.wieght": 1}, "Did you mean weight"),
        ({"terms.x": {"kind": "rnd", "key": "a"}}, "no use for key"),
        ({"terms.x.learn": "often"}, r"terms\.x\.learn cannot be"),
        ({"terms": ["push"]}, "Write each term as"),
        ({"terms.intrinsic": {}}, "is taken"),
        ({"terms.x.kind": "custom"}, "needs source"),
        (LEARNED | {"algo": "ddpg", "meta.outer_loss": f"{HOME}:unclipped"}, "on-policy"),
    ],
)
def test_a_mistake_is_named(settings, words, tmp_path):
    with pytest.raises((lirpg.UsageError, lirpg.RunError), match=words):
        lirpg.train(tiny(TOLD, settings, run_dir=tmp_path))


def test_a_rare_key_may_stay_away(tmp_path):
    settings = {"terms.speed": {}, "env.rare_info": ["speed"], "total_steps": 48}
    run = lirpg.train(tiny(TOLD, settings, run_dir=tmp_path))
    assert metrics(run.path)[0]["terms/speed/mean"] == 0


def test_terms_are_overridden_replaced_and_removed():
    words = ["--terms.good.weight=0.5", "--terms.bad=None", "--terms.left.kind=constant"]
    terms = lirpg.load_config("terms/cartpole", parse_overrides(words)).terms
    assert list(terms) == ["good", "noise", "left"]
    assert (terms["good"].weight, terms["good"].learn, terms["left"].learn) == (0.5, True, False)
    assert lirpg.load_config("terms/cartpole", parse_overrides(["--terms=None"])).terms == {}


@pytest.mark.parametrize(
    ("preset", "settings", "words"),
    [
        ("mujoco", {"intrinsic.kind": "constant"}, "terms.spread.kind=redistribute"),
        (None, {"intrinsic.kind": "lirpg", "intrinsic.frozen": True}, "meta.frozen"),
        (None, {"meta.frozen": True}, "does nothing"),
        (None, {"terms.speed": None}, "removes it"),
    ],
)
def test_a_setting_that_would_do_nothing_says_so(preset, settings, words, capsys):
    assert not lirpg.load_config(preset, settings).meta.redistribute
    assert words in capsys.readouterr().err


def test_the_rate_of_the_redistribution_applies_and_names_another_group():
    settings = {"intrinsic.kind": "lirpg", "meta.redistribute": True}
    slow, fast = tiny(settings), tiny(settings, {"intrinsic.lr": 0.05})
    term = trained(fast, 0)[0].reward.components["extrinsic"].term
    assert term.optimizer.param_groups[0]["lr"] == 0.05
    assert group_name(slow.model_dump()) != group_name(fast.model_dump())


def test_a_source_whose_parameters_would_never_train_says_so(capsys):
    class Idle(lirpg.RewardSource):
        def __init__(self, *spaces):
            super().__init__(*spaces)
            self.bias = torch.nn.Parameter(torch.zeros(()))

    trained(tiny({"intrinsic.kind": "custom", "intrinsic.source": Idle}), 0)
    assert "lirpg.Term" in capsys.readouterr().err


def test_one_borrowed_term_keeps_its_kind_and_its_learned_weight(tmp_path):
    terms = {"a": {"key": "push", "learn": "regression", "weight": 0.1}, "b": {"kind": "constant"}}
    lender = lirpg.train(tiny(TOLD, terms=terms, run_dir=tmp_path, total_steps=48))
    learned = lender.summary["weights"]["a"]
    for more, expected in (({}, learned), ({"terms.a.weight": 3}, 3)):
        state, _ = trained(tiny(TOLD, {"terms.a.load_from": tmp_path}, more), 1)
        assert state.reward.weights[0].tolist() == [1, expected] and learned != 0.1
    with pytest.raises(lirpg.UsageError, match="only terms"):
        tiny(TOLD, {"intrinsic.load_from": tmp_path, "intrinsic.weight": 0.1})


def test_a_loaded_reward_has_the_proportions_that_it_had_in_training(tmp_path):
    seen = []
    settings = {"terms.c": {"kind": "constant", "learn": "state"}, "total_steps": 48}
    lirpg.train(tiny(settings, run_dir=tmp_path), lambda _, agent: seen.append(agent._state))
    ours, theirs = lirpg.load(tmp_path)._state.reward, seen[0].reward
    assert ours.factors.tolist() == theirs.factors.tolist() != [[1, 1]]
    assert ours.components["c"].unit == theirs.components["c"].unit


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"terms.a.source": f"{HOME}:Paid", "meta.penalty": f"{HOME}:shrink"}, "no term has"),
        ({"terms.push": 1, "env.normalize_reward": "before_delay"}, "acts as true"),
    ],
)
def test_a_setting_that_the_terms_leave_idle_says_so(settings, words, capsys, tmp_path):
    lirpg.train(tiny(TOLD, settings, run_dir=tmp_path, total_steps=16))
    assert words in capsys.readouterr().err


def test_a_success_that_is_not_one_number_is_passed_over():
    assert at_episode_end({"is_success": np.array([True, False])}, []) == {}
    assert at_episode_end({"is_success": np.array([True])}, []) == {"success_rate": 1}
