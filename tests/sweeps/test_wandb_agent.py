"""The same files under `wandb agent`, whose command lines are built here by wandb's own code."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.launch.sweeps import utils as agent
from wandb.sdk.lib.config_util import save_config_file_from_dict

from lirpg.cli import main
from lirpg.config import flatten, group_name, shipped_configs
from lirpg.sweeps.driver import make_plan
from lirpg.sweeps.search import draw
from lirpg.sweeps.sweep_file import load_sweep
from tests.tools import metrics

SHIPPED = {path.stem: path for path in (shipped_configs() / "sweeps").glob("*.yaml")}
SIZES = {"mujoco": 200, "atari": 225, "ddpg": 60, "demo": 24, "tutorial": 10, "bayes": 40}
BLOCK = 32 * 1024


def as_sent(values):
    return {key: {"value": value} for key, value in values.items()}


def command_line(template, values):
    macros = agent.create_sweep_command_args({"args": as_sent(values)})
    macros |= {"env": [], "interpreter": [sys.executable]}
    words = map(str, agent.create_sweep_command(list(template)))
    return [part for w in words for part in (macros[w[2:-1]] if w.startswith("${") else [w])]


def resolved(capsys, template, values):
    """The config that `lirpg train` would run, as `lirpg config` prints it."""
    words = command_line(template, values)
    assert main(["config", *words[words.index("train") + 1 :]]) == 0
    return flatten(yaml.safe_load(capsys.readouterr().out))


def records(path):
    """A .wandb file: blocks of fragments, each with a checksum, a length and a type."""
    data, at, whole = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % BLOCK) in range(1, 7):
            at += left
            continue
        length, kind = struct.unpack_from("<HB", data, at + 4)
        whole += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):  # a whole record, or the last part of one
            yield Record.FromString(whole)
            whole = b""


def offline_run(folder):
    """(wandb's description of the run, its config, its history)"""

    def as_dict(items):
        return {i.key or "/".join(i.nested_key): json.loads(i.value_json) for i in items}

    (file,) = folder.glob("wandb/**/offline-run-*/*.wandb")
    found = list(records(file))
    run = next(record.run for record in found if record.HasField("run"))
    history = [as_dict(record.history.item) for record in found if record.HasField("history")]
    return run, as_dict(run.config.update), history


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("ppo.lr", 1e-05, {"ppo.lr": 1e-05}),
        ("ppo.clip_value", False, {"ppo.clip_value": False}),
        ("ppo.max_grad_norm", None, {"ppo.max_grad_norm": None}),
        ("network.hidden", [32, 16], {"network.hidden": [32, 16]}),
        ("wandb.tags", ["a", "b"], {"wandb.tags": ["a", "b"]}),
        ("total_steps", 1000000.0, {"total_steps": 1_000_000}),
        ("total_steps", "1e6", {"total_steps": 1_000_000}),  # wandb's YAML reads this as text
        ("env.kwargs", {"x": 1}, {"env.kwargs.x": 1}),
        ("ppo", {"epochs": 3}, {"ppo.epochs": 3, "ppo.rollout_steps": 64}),
    ],
)
def test_what_the_agent_sends_is_understood(write_sweep, capsys, key, value, expected):
    file = write_sweep({key: {"value": value}})
    sent = resolved(capsys, agent.load_sweep_config(file)["command"], {key: value})
    for name, wanted in expected.items():
        assert sent[name] == wanted and type(sent[name]) is type(wanted)
    (trial,) = make_plan(load_sweep(file), Path("out").absolute()).trials
    assert flatten(trial.config.model_dump(exclude={"run_dir"})) == sent


def test_an_unknown_key_suggests_the_nearest(capsys):
    assert main(command_line(["train", "${args}"], {"meta.lrr": 0.1})) == 2
    assert "Did you mean meta.lr?" in capsys.readouterr().err


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_sweep_means_the_same_to_wandb(name, capsys):
    theirs, sweep = agent.load_sweep_config(str(SHIPPED[name])), load_sweep(name)
    assert theirs["parameters"] == sweep.definitions  # 1e-4, say, would be text to wandb
    assert theirs["command"][:5] == ["${env}", "${interpreter}", "-m", "lirpg", "train"]
    values = draw(sweep, 0)
    ours = flatten(sweep.config(values).model_dump(exclude={"run_dir"}))
    assert resolved(capsys, theirs["command"], values) == ours

    plan = make_plan(sweep, Path("out").absolute())
    assert plan.size == SIZES[name]
    groups = {}
    for trial in plan.trials:
        groups.setdefault(group_name(trial.config.model_dump()), []).append(trial.config.seed)
    assert all(seeds == theirs["parameters"]["seed"]["values"] for seeds in groups.values())


def test_each_seed_is_one_run_of_its_group_and_logs_the_metric(project, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    template = agent.load_sweep_config(str(SHIPPED["tutorial"]))["command"]
    small = {"env.id": "CartPole-v1", "total_steps": 256, "log_every": 64, "compile": False}
    small |= {"ppo": {"rollout_steps": 64, "epochs": 1}, "eval_every": 0}
    processes = []
    for seed in (0, 1):
        values, sent = small | {"seed": seed}, project / f"sent{seed}.yaml"
        save_config_file_from_dict(str(sent), as_sent(values))
        variables = {"SWEEP_ID": "abc", "RUN_ID": f"run{seed}", "SWEEP_PARAM_PATH": str(sent)}
        environment = os.environ | {f"WANDB_{key}": value for key, value in variables.items()}
        processes.append(subprocess.Popen(command_line(template, values), env=environment))
    assert [process.wait() for process in processes] == [0, 0]

    wanted = {agent.load_sweep_config(str(file))["metric"]["name"] for file in SHIPPED.values()}
    wanted.remove("success_rate")  # the demo's, which CartPole-v1 does not have
    found = set()
    for summary in Path("runs").rglob("summary.json"):
        run, config, history = offline_run(summary.parent)
        assert wanted <= history[-1].keys()
        final = json.loads(summary.read_text())["final_return"]
        assert history[-1]["final_return"] == pytest.approx(final)
        assert run.sweep_id == "abc" and run.run_group
        found.add((run.run_id, config["seed"], run.run_group))
    assert found == {("run0", 0, run.run_group), ("run1", 1, run.run_group)}


def test_lirpg_sweep_needs_no_server_and_groups_its_runs_too(write_sweep, sweep):
    file = write_sweep({"seed": {"values": [0, 1]}, "algo": {"values": ["ppo", "a2c"]}}, run_cap=3)
    code, _, errors = sweep(file, "--out=out", "--workers=2", "--wandb.mode=offline")
    assert code == 0, errors
    groups, ids = {}, set()
    for summary in Path("out").glob("*/summary.json"):
        run, config, history = offline_run(summary.parent)
        assert "final_return" in history[-1]
        groups.setdefault(run.run_group, set()).add((config["algo"], config["seed"]))
        ids.add(run.run_id)
    assert sorted(groups.values(), key=len) == [{("a2c", 0)}, {("ppo", 0), ("ppo", 1)}]
    assert len(ids) == 3


@pytest.mark.parametrize("agent_sets", [{}, {"SWEEP_ID": "abc"}], ids=["run-id", "agent"])
def test_a_population_that_is_given_one_run_logs_its_mean_and_each_member(agent_sets, project):
    variables = {"MODE": "offline", "RUN_ID": "only"} | agent_sets
    environment = os.environ | {f"WANDB_{key}": value for key, value in variables.items()}
    command = [sys.executable, "-m", "lirpg", "train", "tiny.yaml", "--seeds=2", "--run_dir=all"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "wandb failed" not in done.stderr, done.stderr
    run, _, history = offline_run(project / "all/seed-0")
    assert run.run_id == "only"
    logs = [metrics(project / f"all/seed-{seed}") for seed in (0, 1)]
    assert [sent["step"] for sent in history] == [64, 128, 192, 256]
    scores = [log[-1]["final_return"] for log in logs]
    assert [history[-1][f"seed-{seed}/final_return"] for seed in (0, 1)] == scores
    assert history[-1]["final_return"] == sum(scores) / 2
