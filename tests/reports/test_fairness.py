"""Runs that look alike and are not: each difference is named, and none is pooled."""

import pytest

from lirpg.reports.report_tables import scores_table
from tests.reports.synthetic import LIRPG, comparison_of, write_run

OLD, NEW = {"nets": "a" * 16}, {"nets": "b" * 16}
BORROWED = {"intrinsic.load_from": "runs/first"}


def warnings(comparison):
    return [warning for warning in comparison.warnings if not warning.startswith("Too few")]


@pytest.mark.parametrize(
    ("runs", "names", "says"),
    [
        (
            [{"code": OLD}, {"code": NEW}],
            ["PPO (code.nets=aaaaaaa)", "PPO (code.nets=bbbbbbb)"],
            "Different code: nets",
        ),
        (
            [{"code": OLD}, {"code": NEW, "settings": LIRPG}],
            ["PPO (code.nets=aaaaaaa)", "PPO + LIRPG (code.nets=bbbbbbb)"],
            "Different code: nets",
        ),
        (
            [{"code": OLD}, {"code": OLD, "legs": [{"code": OLD}, {"code": NEW}], "episodes": 10}],
            ["PPO (code.nets=aaaaaaa)", "PPO (code.nets=aaaaaaa+bbbbbbb)"],
            "Different code: nets",
        ),
        (
            [{"code": OLD}, {"code": OLD | {"blocks": "c"}}],
            ["PPO"],
            "record the version of blocks,",
        ),
        ([{}, {"code": NEW}], ["PPO"], "too old to record the version of nets"),
        (
            [{"lender": name, "settings": BORROWED, "code": {}} for name in "xy"],
            ["PPO + LIRPG (lender=x)", "PPO + LIRPG (lender=y)"],
            "Different lenders: runs/first",
        ),
        (
            [{}, {"settings": {"total_steps": 2000}}],
            ["PPO (total_steps=1000)", "PPO (total_steps=2000)"],
            "from 1,000 to 2,000 steps",
        ),
        (
            [{}, {"settings": {"env.wrappers": [{"name": "mine:Shape", "kwargs": {"k": 2}}]}}],
            ["PPO (env.wrappers=Shape(k=2))", "PPO (env.wrappers=none)"],
            "Different rewards: the methods on CartPole-v1 differ in env.wrappers",
        ),
        (
            [
                {"edit": lambda flat, k=k: flat.update({"env.reward_from": k})}
                for k in (None, "won")
            ],
            ["PPO (env.reward_from=null)", "PPO (env.reward_from=won)"],
            "differ in env.reward_from",
        ),
    ],
)
def test_a_difference_is_named(tmp_path, runs, names, says):
    for seed, run in enumerate(runs):
        write_run(tmp_path, seed=seed, **run)
    comparison = comparison_of(tmp_path)
    (warning,) = warnings(comparison)
    assert sorted(comparison.methods) == names and says in warning


def test_code_that_only_one_method_uses_is_no_difference(tmp_path):
    write_run(tmp_path, code={})
    for seed in range(2):
        write_run(tmp_path, settings=LIRPG, seed=seed, code=OLD, lender=None)
    comparison = comparison_of(tmp_path)
    assert (comparison.methods, warnings(comparison)) == (["PPO", "PPO + LIRPG"], [])


def test_a_stopped_run_is_neither_failed_nor_finished(tmp_path):
    write_run(tmp_path, 1)
    write_run(tmp_path, 9, seed=1, status="stopped", steps=300)
    write_run(tmp_path, 9, LIRPG, status="stopped", steps=300)
    comparison = comparison_of(tmp_path)
    assert [(row[2], row[-1]) for row in scores_table(comparison).rows] == [
        (1, "few seeds, 1 run stopped early"),
        (0, "stopped early"),
    ]
    assert ["(stopped early)" in warning for warning in warnings(comparison)] == [True, True]
