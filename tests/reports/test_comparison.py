import numpy as np
import pytest

from lirpg.errors import UsageError
from tests.reports.synthetic import LIRPG, comparison_of, write_run, write_seeds

A, B = {"env.id": "A-v0"}, {"env.id": "B-v0"}


def seeds_by_method(root, **options):
    (results,) = comparison_of(root, **options).results.values()
    return {method: len(result.scores) for method, result in results.items()}


def test_bookkeeping_and_unread_keys_do_not_split_a_group(tmp_path):
    changes = [{}, {"device": "cuda"}, {"compile": False}, {"wandb.name": "x"}, {"meta.lr": 0.5}]
    for seed, change in enumerate(changes):
        write_run(tmp_path, settings=change, seed=seed)
    assert seeds_by_method(tmp_path) == {"PPO": 5}


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ([LIRPG, {}, {"algo": "td3"}], ["PPO", "TD3", "PPO + LIRPG"]),
        (
            [{}, LIRPG | {"meta.lr": 1e-3}, LIRPG | {"meta.lr": 3e-5}],
            ["PPO", "PPO + LIRPG (meta.lr=3e-05)", "PPO + LIRPG (meta.lr=0.001)"],
        ),
        (
            [{"intrinsic.kind": "rnd"}, LIRPG, LIRPG | {"intrinsic.weight": 1}],
            [
                "PPO + LIRPG (intrinsic.weight=0.01)",
                "PPO + LIRPG (intrinsic.weight=1)",
                "PPO + RND",
            ],
        ),
        (
            [{}, LIRPG | {"env.reward_delay": 20}],
            ["PPO (env.reward_delay=1)", "PPO + LIRPG (env.reward_delay=20)"],
        ),
        ([{"gamma": 0.99991}, {"gamma": 0.99992}], ["PPO (gamma=0.99991)", "PPO (gamma=0.99992)"]),
        ([{}, {"env.kwargs.size": 3}], ["PPO", "PPO (env.kwargs.size=3)"]),
        (
            [{"env.kwargs.n": 1}, {"env.kwargs.n": "1"}],
            ['PPO (env.kwargs.n="1")', "PPO (env.kwargs.n=1)"],
        ),
        (
            [{}, {"gamma": 0.9, "ppo.lr": 1, "ppo.clip": 1, "ppo.epochs": 1}],
            ["PPO (gamma=0.9)", "PPO (gamma=0.99)"],
        ),
        (
            [{}, {"gamma": 0.9, "ppo.lr": 1, "ppo.clip": 1, "env.reward_delay": 5}],
            ["PPO (env.reward_delay=1)", "PPO (env.reward_delay=5)"],
        ),
    ],
)
def test_names(tmp_path, settings, names):
    for own in settings:
        write_run(tmp_path, settings=own)
    assert sorted(comparison_of(tmp_path).methods) == sorted(names)


def test_a_method_tuned_for_each_task_is_one_method(tmp_path):
    write_run(tmp_path, settings=A | {"ppo.lr": 0.1})
    write_run(tmp_path, settings=B | {"ppo.lr": 0.2})
    assert list(comparison_of(tmp_path).aggregate) == ["PPO"]


def test_a_users_name_never_merges_settings(tmp_path):
    for own in ({}, LIRPG, LIRPG | {"meta.lr": 1}, {"intrinsic.kind": "rnd"}):
        write_run(tmp_path, settings=own)
    names = [["Ours", "intrinsic.kind=LIRPG"], ["PPO", "intrinsic.kind=rnd"], ["No", "algo=a2c"]]
    comparison = comparison_of(tmp_path, names=names)
    assert comparison.methods == ["Ours (meta.lr=0.0001)", "Ours (meta.lr=1)", "PPO", "PPO #2"]
    assert "No run took the name No." in comparison.warnings


def test_a_task_key_splits_tasks_and_not_methods(tmp_path):
    for delay in (20, 5):
        write_run(tmp_path, settings=A | {"env.reward_delay": delay})
    comparison = comparison_of(tmp_path, task_keys=["env.reward_delay"])
    assert list(comparison.results) == ["A-v0 (env.reward_delay=5)", "A-v0 (env.reward_delay=20)"]
    assert comparison.methods == ["PPO"]


def test_a_key_added_since_counts_as_its_default(tmp_path):
    write_run(tmp_path, seed=0, edit=lambda flat: flat.pop("ppo.clip"))
    write_run(tmp_path, seed=1)
    write_run(tmp_path, seed=2, settings={"ppo.clip": 0.5})
    assert seeds_by_method(tmp_path) == {"PPO (ppo.clip=0.2)": 2, "PPO (ppo.clip=0.5)": 1}


def test_an_unknown_key_splits_only_when_it_takes_two_values(tmp_path):
    write_run(tmp_path, seed=0)
    write_run(tmp_path, seed=1, edit=lambda flat: flat.update({"ppo.new": 1}))
    assert seeds_by_method(tmp_path) == {"PPO": 2}
    assert "ppo.new=1" in comparison_of(tmp_path).warnings[0]
    write_run(tmp_path, seed=2, edit=lambda flat: flat.update({"ppo.new": 2}))
    assert seeds_by_method(tmp_path) == {"PPO": 1, "PPO (ppo.new=1)": 1, "PPO (ppo.new=2)": 1}


def test_an_unknown_learner_and_reward_open(tmp_path):
    write_run(tmp_path, edit=lambda flat: flat.update({"algo": "sac", "intrinsic.kind": "icm"}))
    assert seeds_by_method(tmp_path) == {"SAC + icm": 1}


def test_intervals_are_taken_over_seeds_and_not_episodes(tmp_path):
    for seed, score in enumerate([0, 10]):  # steady episodes, seeds far apart
        write_run(tmp_path, score, A, seed=seed, returns=[score] * 1000)
    for seed in range(2):  # wild episodes, seeds that agree
        write_run(tmp_path, 5, B, seed=seed, returns=[-95, 105] * 500)
    results = comparison_of(tmp_path).results
    for task, interval in (("A-v0", (5, 0, 10)), ("B-v0", (5, 5, 5))):
        steps, curve = results[task]["PPO"].curve()
        assert results[task]["PPO"].iqm == interval
        assert (steps[-1], *np.array(curve)[:, -1]) == (1000, *interval)


@pytest.mark.parametrize(
    ("odd", "reason"),
    [
        ({"seed": 9, "status": "running"}, "unfinished, running"),
        ({"seed": 9, "status": "interrupted"}, "unfinished, interrupted"),
        ({"seed": 9, "status": "failed"}, "unfinished, failed"),
        ({"seed": 9, "final_return": None, "returns": []}, "no final return"),
        ({"seed": 9, "final_return": float("nan")}, "no final return"),
        ({"seed": 0}, "repeats a seed"),
    ],
)
def test_a_run_that_must_not_count_is_flagged(tmp_path, odd, reason):
    write_seeds(tmp_path, [1, 2, 3, 4, 5], A)
    folder = write_run(tmp_path, 1000, A, **odd)
    comparison = comparison_of(tmp_path)
    assert comparison.results["A-v0"]["PPO"].scores.tolist() == [1, 2, 3, 4, 5]
    (warning,) = comparison.warnings
    assert reason in warning and str(folder) in warning


def test_too_few_seeds_are_flagged(tmp_path):
    write_seeds(tmp_path, [1, 2, 3, 4])
    assert "has 4 seeds" in comparison_of(tmp_path).warnings[0]


@pytest.fixture
def two_tasks(tmp_path):
    write_seeds(tmp_path, [10, 30], A)
    write_seeds(tmp_path, [40, 50], A | LIRPG)
    write_seeds(tmp_path, [1, 3], B)
    write_seeds(tmp_path, [2, 9], B | LIRPG)
    return tmp_path


def test_aggregate_and_improvement_by_hand(two_tasks):
    # From worst to best run, PPO has (0, 1/2, 0, 1/4) and LIRPG has (3/4, 1, 1/8, 1).
    comparison = comparison_of(two_tasks)
    assert [e.value for e in comparison.aggregate.values()] == [0.125, 0.875]
    assert comparison.baseline == "PPO"
    assert comparison.improvement["PPO + LIRPG"].value == (1 + 3 / 4) / 2
    # Over PPO's mean, they have (1/2, 3/2, 1/2, 3/2) and (2, 5/2, 1, 9/2).
    comparison = comparison_of(two_tasks, reference="PPO", baseline="PPO + LIRPG")
    assert [e.value for e in comparison.aggregate.values()] == [1, 2.25]
    assert comparison.improvement["PPO"].value == 1 / 8


def test_more_seeds_on_one_task_do_not_tilt_the_aggregate(tmp_path):
    write_seeds(tmp_path, [1, 1], A)
    write_seeds(tmp_path, [1, 1], B)
    write_seeds(tmp_path, [3] * 10, A | {"algo": "a2c"})
    write_seeds(tmp_path, [1] * 2, B | {"algo": "a2c"})
    assert comparison_of(tmp_path, reference="PPO").aggregate["A2C"].value == pytest.approx(2)


def test_the_default_baseline_has_no_intrinsic_reward(two_tasks):
    assert comparison_of(two_tasks, names=[["Ours", "intrinsic.kind=lirpg"]]).baseline == "PPO"


def test_a_method_that_lacks_a_task_is_not_aggregated(two_tasks):
    write_seeds(two_tasks, [20, 20], A | {"algo": "a2c"})
    comparison = comparison_of(two_tasks)
    assert "A2C" not in comparison.aggregate
    assert "Not in the aggregate: A2C has no score on B-v0." in comparison.warnings
    assert comparison.improvement["A2C"].value == 0.5


def test_a_negative_reference_is_refused_because_it_would_reverse_the_order(tmp_path):
    write_seeds(tmp_path, [-10, -30], A)
    with pytest.raises(UsageError, match="no positive mean on A-v0"):
        comparison_of(tmp_path, reference="PPO")


def test_evaluation_returns_can_be_the_score(tmp_path):
    folder = write_run(tmp_path, 1, A, eval_return=8)
    rows = ['{"step": 400, "eval/return": 6}', '{"step": 500}']
    (folder / "metrics.jsonl").write_text("\n".join(rows) + "\n")
    result = comparison_of(tmp_path, score="eval").results["A-v0"]["PPO"]
    steps, curve = result.curve()
    assert (result.iqm.value, steps.tolist(), curve.value.tolist()) == (8, [400, 1000], [6, 8])
