"""From a sweep file to its list of runs. Nothing here trains."""

import json
import math
import statistics
from pathlib import Path

import pytest

from lirpg.cli import main
from lirpg.errors import UsageError
from lirpg.sweeps.driver import make_plan
from lirpg.sweeps.sweep_file import load_sweep

SEEDS = {"seed": {"values": [0, 1]}}
RATE = {"ppo.lr": {"distribution": "log_uniform_values", "min": 1e-6, "max": 1.0}}
TRAIN = ["lirpg", "train"]


def plan(file, **overrides):
    return make_plan(load_sweep(file, overrides), Path("out").absolute())


def names(file):
    return [trial.name for trial in plan(file).trials]


def test_a_grid_visits_every_setting_before_the_next_seed(write_sweep):
    nested = {"ppo": {"parameters": {"lr": {"values": [0.1, 0.2]}, "epochs": {"value": 3}}}}
    trials = plan(write_sweep(SEEDS | nested)).trials
    found = [(t.config.seed, t.config.ppo.lr, t.config.ppo.epochs) for t in trials]
    assert found == [(0, 0.1, 3), (0, 0.2, 3), (1, 0.1, 3), (1, 0.2, 3)]
    assert trials[1].label == "seed=0 ppo.lr=0.2"
    assert trials[0].config.ppo.rollout_steps == 64  # the rest of the section is kept


def test_run_cap_cuts_even_a_vast_grid(write_sweep):
    assert len(names(write_sweep({"seed": {"min": 0, "max": 10**12}}, run_cap=3))) == 3


def test_a_grown_sweep_keeps_its_folders(write_sweep):
    before = names(write_sweep({"ppo.lr": {"value": 0.1}} | SEEDS))
    grown = {"seed": {"values": [2, 1, 0]}, "ppo.lr": {"values": [0.2, 0.1]}}
    after = names(write_sweep(grown | {"checkpoint_every": {"value": 7}}))
    assert set(before) < set(after) and len(after) == 6


def test_a_baseline_is_not_repeated_for_keys_that_it_ignores(write_sweep, capsys):
    parameters = {"intrinsic.kind": {"values": ["none", "lirpg"]}, "meta.lr": {"values": [1, 2]}}
    kinds = [trial.config.intrinsic.kind for trial in plan(write_sweep(parameters)).trials]
    assert kinds == ["none", "lirpg", "lirpg"]
    assert "left out 1" in capsys.readouterr().err
    assert len(names(write_sweep({"compile": {"values": [True, False]}}))) == 2


@pytest.mark.parametrize("key", ["ppo.lr", "network.initial_std"])
def test_a_learner_is_not_repeated_for_keys_that_it_ignores(write_sweep, key):
    parameters = {"algo": {"values": ["ppo", "td3"]}, key: {"values": [0.5, 1.0]}}
    file = write_sweep(parameters | {"env.id": {"value": "Pendulum-v1"}})
    assert [trial.config.algo for trial in plan(file).trials] == ["ppo", "ppo", "td3"]


def test_who_wins(write_sweep):
    command = [*TRAIN, "--gamma", 0.5, "--seed=9", "tiny.yaml", "${args}", "--ppo.epochs=2"]
    file = write_sweep(SEEDS | {"total_steps": {"values": [1, 2]}}, command=command, project="p")
    configs = [trial.config for trial in plan(file, total_steps=77).trials]
    found = [(c.seed, c.gamma, c.ppo.epochs, c.total_steps, c.wandb.project) for c in configs]
    assert found == [(0, 0.5, 2, 77, "p"), (1, 0.5, 2, 77, "p")]


def test_yes_and_no_are_booleans_as_in_wandb(project):
    text = "method: grid\nparameters:\n  env.kwargs.x: {values: [yes, off, 'no way']}"
    (project / "s.yaml").write_text(text)
    assert [t.config.env.kwargs["x"] for t in plan("s.yaml").trials] == [True, False, "no way"]


def test_text_stays_text(write_sweep, project):
    ids = ["../../up", "a b; $(touch x)", "-rf", "猫", "x" * 400, "two\nlines"]
    trials = plan(write_sweep({"env.id": {"values": ids}})).trials
    assert [trial.config.env.id for trial in trials] == ids
    for trial in trials:
        assert trial.path.parent == project / "out" and trial.label.isprintable()
        assert trial.name[0].isalnum() and len(trial.name) < 120


def test_random_search_follows_its_distribution_and_can_be_extended(write_sweep):
    first = names(write_sweep(RATE, "random", run_cap=5))
    trials = plan(write_sweep(RATE, "random", run_cap=100)).trials
    assert [trial.name for trial in trials[:5]] == first
    exponents = [math.log10(trial.config.ppo.lr) for trial in trials]
    assert statistics.quantiles(exponents) == pytest.approx([-4.5, -3, -1.5], abs=0.7)


def finish(trial, score):
    trial.path.mkdir(parents=True)
    status = "failed" if score is None else "finished"
    summary = {"format_version": 1, "status": status, "final_return": score}
    (trial.path / "summary.json").write_text(json.dumps(summary))


def search(file, score):
    bayes = plan(file).bayes
    Path("out").mkdir(exist_ok=True)
    while trial := bayes.propose(()):
        finish(trial, score(math.log10(trial.config.ppo.lr)))
    return [math.log10(trial.config.ppo.lr) for trial in bayes.trials]


@pytest.mark.parametrize(("goal", "sign"), [("maximize", -1), ("minimize", 1)])
def test_bayes_closes_in_on_the_optimum(write_sweep, goal, sign):
    file = write_sweep(RATE, "bayes", run_cap=30, metric={"name": "final_return", "goal": goal})
    tried = search(file, lambda x: sign * abs(x + 5))
    assert statistics.median(abs(x + 5) for x in tried[-12:]) < 0.7  # 2 for random draws


def test_bayes_avoids_failures(write_sweep):
    tried = search(write_sweep(RATE, "bayes", run_cap=30), lambda x: None if x > -4 else -100.0)
    assert sum(x > -4 for x in tried[-15:]) <= 5  # 10 for random draws


@pytest.mark.parametrize(("impute", "score"), [("worst", -math.inf), ("best", 9), ("latest", 5)])
def test_what_a_failed_run_counts_as(write_sweep, impute, score):
    metric = {"name": "final_return", "goal": "maximize", "impute": impute}
    bayes = plan(write_sweep(RATE, "bayes", metric=metric)).bayes
    Path("out").mkdir()
    finish(trial := bayes.propose(()), None)
    rows = [json.dumps({"step": i, "final_return": r}) + "\n" for i, r in enumerate([1, 9, 5])]
    (trial.path / "metrics.jsonl").write_text("".join(rows))
    assert bayes._study(()).trials[0].value == score


def test_bayes_goes_on_where_it_stopped_and_only_with_the_same_search(write_sweep):
    first = search(write_sweep(RATE, "bayes", run_cap=4), abs)
    both = search(write_sweep(RATE, "bayes", run_cap=6), abs)
    assert both[:4] == first and len(set(both)) == 6
    for changed in ({"ppo.lr": {"min": 0.1, "max": 0.2}}, RATE | {"gamma": {"value": 0.5}}):
        with pytest.raises(UsageError, match="other parameters or settings"):
            plan(write_sweep(changed, "bayes", run_cap=6))
    Path("out/search.json").write_text("{")
    with pytest.raises(UsageError, match=r"cannot read .*search\.json"):
        plan("sweep.yaml")


@pytest.mark.parametrize("method", ["grid", "random", "bayes"])
@pytest.mark.parametrize("order", [1, -1])
def test_impossible_points_are_passed_over(write_sweep, capsys, method, order):
    parameters = {
        "ppo.rollout_steps": {"values": [32, 128, 256][::order]},  # 32 goes with nothing
        "ppo.minibatch_size": {"values": [256, 64][::order]},
    }
    found = plan(write_sweep(parameters, method, run_cap=9))
    Path("out").mkdir()
    while found.propose(()):
        pass
    pairs = [(t.config.ppo.rollout_steps, t.config.ppo.minibatch_size) for t in found.trials]
    assert sorted(pairs) == [(128, 64), (256, 64), (256, 256)]
    assert capsys.readouterr().err.count("passing over") == 1


@pytest.mark.parametrize(
    ("command", "program"),
    [
        (["uv", "run", "lirpg", "train", "tiny.yaml", "${args}"], None),
        (["conda", "run", "-n", "lirpg", "lirpg", "train", "tiny.yaml", "${args}"], None),
        (["${env}", "X=1", "/a/python3", "-m", "lirpg", "train", "${args}", "tiny.yaml"], None),
        (["${env}", "${program}", "train", "tiny.yaml", "${args_no_boolean_flags}"], "bin/lirpg"),
        (["python", "-m", "${program}", "train", "${envvar:BASE}.yaml", "${args_json}"], "lirpg"),
        ([*TRAIN, "${program}", "--json", "${args_json_file}"], "tiny.yaml"),
        ([*TRAIN, "+total_steps=256", "${args_no_hyphens}", "log_every=64"], None),
    ],
)
def test_commands_as_people_write_them(write_sweep, monkeypatch, command, program):
    monkeypatch.setenv("BASE", "tiny")
    file = write_sweep(
        {"env.clip_reward": {"values": [True, False]}}, command=command, program=program
    )
    found = [(t.config.env.clip_reward, t.config.total_steps) for t in plan(file).trials]
    assert found == [(True, 256), (False, 256)]


def test_all_faults_are_told_at_once(write_sweep, capsys):
    parameters = {
        "learning_rate": {"min": 2, "max": 1},
        "gamma": {"values": [0.9, 2, 3]},
        "algo": {"values": ["ppo", "dqn"]},
    }
    file = write_sweep(
        parameters,
        "bayes",
        runcap=3,
        metric={"name": "val_loss", "goal": "lower"},
        early_terminate={"type": "hyperband"},
        command=[*TRAIN, "quickstrat", "--seed=x", "${args}"],
    )
    assert main(["sweep", file, "--dry-run"]) == 2
    head, *lines = capsys.readouterr().err.splitlines()
    expected = (
        *("runcap", "quickstrat", "seed cannot be 'x'", "unknown key learning_rate", "Swap"),
        *("gamma=2", "gamma=3", "algo=dqn", "metric.goal", "min_iter", "val_loss"),
    )
    assert "11 faults" in head
    assert all(words in line for words, line in zip(expected, lines, strict=True))


@pytest.mark.parametrize(("cap", "count", "runs"), [(None, 3, 3), (2, 3, 2), (5, 3, 3)])
@pytest.mark.parametrize("method", ["grid", "random", "bayes"])
def test_count_bounds_a_sweep(write_sweep, method, cap, count, runs):
    file = write_sweep({"seed": {"min": 0, "max": 99}}, method, run_cap=cap)
    assert make_plan(load_sweep(file, {}, count), Path("out")).size == runs


def test_a_small_space_ends_a_search_early(write_sweep):
    rates = {"ppo.lr": {"values": [0.001, 0.01, 0.1]}}
    assert len(names(write_sweep(rates, "random", run_cap=9))) == 3
    assert sorted(search(write_sweep(rates, "bayes", run_cap=9), abs)) == [-3, -2, -1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"early_terminate": {"type": "hyperband"}}, "needs min_iter"),
        ({"early_terminate": {"max_iter": 27}}, "needs min_iter, or s and"),
        ({"early_terminate": {"min_iter": 3, "eta": 1}}, "eta must be above 1"),
        ({"early_terminate": {"type": "median", "min_iter": 3}}, "must be hyperband"),
        ({"runcap": 3}, "Did you mean run_cap?"),
        ({"method": "custom"}, "method custom is not supported"),
        ({"run_cap": 0}, "run_cap must be"),
        ({"metric": {"name": "final_return", "target": 1}}, "needs a goal"),
        ({"method": "bayes", "metric": {"name": "final_return"}}, "needs a goal"),
        ({"method": "bayes", "metric": {"name": "loss"}}, "metric loss is not supported"),
        ({"command": ["python", "train.py", "${args}"]}, "only `lirpg train`"),
        ({"command": None, "program": "train.py"}, "program is not supported"),
        ({"command": [*TRAIN, "${argz}"]}, "${argz} is not supported"),
        ({"command": [*TRAIN, "${envvar:NO_SUCH}", "${args}"]}, "NO_SUCH, which is not set"),
        ({"command": ["lirpg", "eval", "${args}"]}, "only `lirpg train`"),
        ({"parameters": {"ppo.minibatch_size": {"values": [128, 256]}}}, "no point of the sweep"),
        ({"command": [*TRAIN, "quickstart"]}, "needs ${args}"),
        ({"command": [*TRAIN, "${args}", "--seed=1"]}, "hides the parameter"),
        ({"parameters": {}}, "parameters must hold"),
        ({"parameters": RATE}, "parameter ppo.lr: a grid cannot range over"),
        ({"parameters": RATE | {"ppo": {"parameters": {"lr": {"value": 1}}}}}, "duplicate"),
        ({"parameters": {"seed": {"min": 0, "max": 10**9}}}, "the limit is 10,000"),
        ({"parameters": {"run_dir": {"value": "x"}}}, "run_dir is not supported"),
        ({"parameters": {"ppo.lrr": {"value": 1}}}, "Did you mean ppo.lr?"),
        ({"parameters": {"gamma": {"values": [0.9, 2]}}}, "at gamma=2: gamma cannot be 2"),
        (
            {"method": "bayes", "run_cap": 3, "parameters": {"gamma": {"min": 0.5, "max": 1.5}}},
            "gamma cannot be",
        ),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_written(write_sweep, capsys, changes, message):
    file = write_sweep(**{"parameters": SEEDS, **changes})
    assert main(["sweep", file, "--out=out", "--dry-run"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--out=DIR is missing"),
        (["--out=tiny.yaml/x"], "is not a folder"),
        (["--out=out", "--workers=0"], "from 1 up"),
        (["--out=out", "--dry_run"], "Did you mean --dry-run?"),
        (["--out=out", "--mem=8"], "Add --launcher=slurm"),
        (["--out=100%j", "--launcher=slurm"], "as patterns"),
        (["--out=out", "--launcher=slurm", "--partition=a\nb"], "line breaks"),
        (["--out=out", "--launcher=slurm", "--sbatch=time=5"], "Use --time"),
        (["--out=out", "--launcher=slurm"], "needs sbatch"),
    ],
)
def test_bad_options_are_refused(write_sweep, capsys, monkeypatch, arguments, message):
    monkeypatch.setenv("PATH", "")
    assert main(["sweep", write_sweep(SEEDS), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_dry_run_lists_the_runs_and_writes_nothing(write_sweep, capsys):
    assert main(["sweep", write_sweep(SEEDS), "--out=out", "--dry-run"]) == 0
    *rows, total = capsys.readouterr().out.splitlines()
    assert [row.split()[::2] for row in rows] == [["new", "seed=0"], ["new", "seed=1"]]
    assert total.startswith("2 runs")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("kinds", "warned"), [(["lirpg"], False), (["none", "lirpg"], False), (["none", "rnd"], True)]
)
def test_a_key_is_called_idle_only_if_no_point_acts_on_it(write_sweep, sweep, kinds, warned):
    parameters = {"intrinsic.kind": {"values": kinds}, "meta.frozen": {"values": [True, False]}}
    code, _, errors = sweep(write_sweep(parameters), "--dry-run")
    assert code == 0 and ("meta.frozen does nothing" in errors) == warned
