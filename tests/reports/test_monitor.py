from itertools import product

import gymnasium as gym
import pandas as pd
import pytest

from lirpg.cli import main
from lirpg.reports.discovery import find_runs
from tests.reports.synthetic import comparison_of, read_csv, write_run, write_seeds


def write_monitor(path, rows, start=0, task='"CartPole-v1"', more=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f'#{{"t_start": {start}, "env_id": {task}}}', f"r,l,t{more}", *rows, ""]
    path.write_text("\r\n".join(lines))


def test_what_stable_baselines3_writes_and_reads_back(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3.common.monitor")
    folder = tmp_path / "sb3/seed3"
    envs = [sb3.Monitor(gym.make("CartPole-v1"), str(folder / str(copy))) for copy in range(2)]
    for episode in range(130):
        env = envs[episode % 2]
        env.reset(seed=episode)
        while not env.step(episode % 3 % 2)[2]:
            pass
    for env in envs:
        env.close()
    expected = sb3.load_results(str(folder))
    (run,), warnings = find_runs([tmp_path])
    assert (run.task, run.seed, run.steps, warnings) == ("CartPole-v1", 3, expected.l.sum(), [])
    assert run.final_return == pytest.approx(expected.r[-100:].mean())


def test_monitor_files_are_a_method_beside_ours(tmp_path):
    write_seeds(tmp_path / "runs", [1, 2], logs={"success_rate": [1.0]})
    for seed in range(2):
        rows = [f"{10 * seed},500,1,True", "20,500,2,False"]
        path = tmp_path / f"runs/sb3/seed{seed}.monitor.csv"
        write_monitor(path, rows, task='"None"', more=",is_success")
    export = tmp_path / "all.jsonl"
    assert main(["report", f"{tmp_path}/runs", f"--out={tmp_path}/o", f"--export={export}"]) == 0
    means = {row["method"]: row["mean"] for row in read_csv(tmp_path / "o/results.csv")}
    assert means == {"PPO": "1.5", "SB3": "12.5"}
    assert "was taken to be on CartPole-v1" in (tmp_path / "o/index.html").read_text()
    assert str(tmp_path) not in export.read_text()
    comparison = comparison_of(export, metric="success_rate", names=[["Theirs", "algo=sb3"]])
    assert comparison.baseline == "PPO"
    assert comparison.of()[0]["Theirs"].scores.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    "layout",
    [
        "{algo}/CartPole-v1_{seed}/0.monitor.csv",
        "{algo}_seed{seed}/monitor.csv",
        "{algo}-{seed}.monitor.csv",
        "{seed}/{algo}/monitor.csv",
    ],
)
def test_a_path_gives_the_seed_and_the_method(tmp_path, layout):
    for algo, seed in (("a2c", 1), ("td3", 1), ("td3", 2)):
        write_monitor(tmp_path / layout.format(algo=algo, seed=seed), [f"{seed},9,1"])
    (results,) = comparison_of(tmp_path).of()
    scores = {method: [run.seed for run in result.runs] for method, result in results.items()}
    assert scores == {"SB3 (monitor=a2c)": [1], "SB3 (monitor=td3)": [1, 2]}


@pytest.mark.parametrize(
    "layout",
    [
        "seed{seed}_{algo}.monitor.csv",
        "{seed}_{algo}/monitor.csv",
        "seed{seed}/{algo}/logs/monitor.csv",
    ],
)
def test_the_seed_may_come_first(tmp_path, layout):
    for seed in (1, 2):
        write_monitor(tmp_path / layout.format(algo="ppo", seed=seed), [f"{seed},9,1"], 3600 * seed)
    assert scores(tmp_path) == {"SB3": {1: 1, 2: 2}}


def scores(path):
    (results,) = comparison_of(path).of()
    return {name: {r.seed: r.final_return for r in one.runs} for name, one in results.items()}


def test_a_rate_is_no_seed(tmp_path):
    for power in (3, 4):
        write_monitor(tmp_path / f"lr_1e-{power}.monitor.csv", [f"{power},9,1"])
    assert scores(tmp_path) == {"SB3 (monitor=lr_1e-3)": {0: 3}, "SB3 (monitor=lr_1e-4)": {0: 4}}


@pytest.mark.parametrize("apart", [3, 3600])
def test_numbered_files_that_began_apart_are_seeds(tmp_path, apart):
    for seed in range(3):
        write_monitor(
            tmp_path / f"{seed}.monitor.csv", [f"{seed},9,1", f"{seed},9,99"], apart * seed
        )
    assert scores(tmp_path) == {"SB3": {0: 0, 1: 1, 2: 2}}


@pytest.mark.parametrize(
    "layout",
    [
        "seed{seed}_env{copy}.monitor.csv",
        "rank{copy}-seed{seed}.monitor.csv",
        "ppo_seed{seed}_{copy}.monitor.csv",
        "ppo_{seed}/env_{copy}/monitor.csv",
    ],
)
def test_named_copies_are_one_run(tmp_path, layout):
    for seed, copy in product((1, 2), (0, 1)):
        rows = [f"{20 * seed - 10 + 10 * copy},9,30"]
        write_monitor(tmp_path / layout.format(seed=seed, copy=copy), rows, 3600 * seed + 8 * copy)
    assert scores(tmp_path) == {"SB3": {1: 15, 2: 35}}
    assert find_runs([tmp_path])[1] == []


def test_what_may_be_seeds_or_copies_is_said(tmp_path):
    for n in range(2):
        write_monitor(tmp_path / f"ppo_{n}.monitor.csv", [f"{n},9,1"], 100 + n / 100)
    runs, (warning,) = find_runs([tmp_path])
    assert len(runs) == 2 and "began together, and were taken to be seeds" in warning


@pytest.mark.parametrize("joined", [False, True])
def test_two_tasks_are_two_runs(tmp_path, joined):
    write_monitor(first := tmp_path / "0.monitor.csv", ["10,10,1"])
    write_monitor(second := tmp_path / "1.monitor.csv", ["-900,200,1"], 0.01, '"Pendulum-v1"')
    if joined:
        first.write_bytes(first.read_bytes() + second.read_bytes())
        second.unlink()
    runs, _ = find_runs([tmp_path])
    assert {run.task: run.final_return for run in runs} == {"CartPole-v1": 10, "Pendulum-v1": -900}


@pytest.mark.parametrize(
    ("training", "evaluation"),
    [("0.", ""), ("", "eval."), ("train_0.", "eval_0."), ("train/0.", "eval/0."), ("", "eval/")],
)
def test_an_evaluation_is_not_training(tmp_path, training, evaluation):
    write_monitor(tmp_path / f"{training}monitor.csv", ["10,10,1", "10,10,2"])
    write_monitor(log := tmp_path / f"{evaluation}monitor.csv", ["500,500,3"], 0.02)
    (run,), (warning,) = find_runs([tmp_path])
    assert (run.final_return, run.steps) == (10, 20) and f"Left out: {log}" in warning
    assert find_runs([log])[0][0].final_return == 500


def test_a_resumed_run_ends_with_its_last_episodes(tmp_path):
    for copy, before in enumerate((200, 60)):
        rows = [f"10,10,{t + 1}" for t in range(before)] + [f"90,90,{t + 1}" for t in range(50)]
        write_monitor(tmp_path / f"{copy}.monitor.csv", rows, copy / 100)
    (run,), warnings = find_runs([tmp_path])
    assert (run.final_return, run.steps) == (90, 11_600) and "on line 203" in warnings[0]


def test_rows_that_were_sorted_go_back_in_order(tmp_path):
    rows = [f"{90 if t > 50 else 10},10,{t}" for t in range(150, 0, -1)]
    write_monitor(tmp_path / "monitor.csv", rows)
    assert find_runs([tmp_path])[0][0].final_return == 90


@pytest.mark.parametrize(
    ("task", "steps"),
    [("BreakoutNoFrameskip-v4", 600), ("ALE/Pong-v5", 600), ("MinAtar/Breakout-v1", 2400)],
)
def test_atari_counts_frames(tmp_path, task, steps):
    write_monitor(tmp_path / "monitor.csv", ["0,520,1", "2,840,2", "3,1040,3"], task=f'"{task}"')
    (run,), warnings = find_runs([tmp_path])
    assert run.steps == steps and any("assumed" in w for w in warnings) == (steps == 600)


FIRST = '#{"t_start": 1700000000.0, "env_id": "CartPole-v1"}\n'
ROWS = "-1200.5,1000,1.5\n20,20,2.5\n30.5,30,3.5\n"
CLEAN = FIRST + "r,l,t\n" + ROWS
SAVED = {
    "no last newline": CLEAN[:-1],
    "cut off": CLEAN + "40.0,4",
    "no first line": "r,l,t\n" + ROWS,
    "no names": ROWS.replace("\n", ",True\n"),
    "second header": CLEAN.replace("\n30.5", f"\n{FIRST.replace('000.0', '900.0')}r,l,t\n30.5"),
    "spreadsheet": '\ufeff"#{""t_start"": 1700000000.0";" ""env_id"": ""CartPole-v1""}";\r\n'
    "r;l;t\r\n-1.200,5;1.000;1,5\r\n20;20;2,5\r\n30,5;30;3,5\r\n;;\r\n",
    "thousands": CLEAN.replace("-1200.5,1000", '"−1,200.5","1,000"'),
    "tabs": FIRST + ("R,L,T\n" + ROWS).replace(",", "\t"),
    "titled": FIRST + 'My run,,\n\n"t", "l", "r"\n1.5,1000,-1200.5\n2.5,20,20\n3.5,30,30.5\n',
    "old line ends": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_keep_it(tmp_path, form):
    write_run(tmp_path)
    encoding = form if form == "utf-16" else "utf-8"
    (tmp_path / "monitor.CSV").write_bytes(SAVED[form].encode(encoding))
    (_, run), _ = find_runs([tmp_path])
    assert (run.task, run.steps, run.final_return) == ("CartPole-v1", 1050, -1150 / 3)


@pytest.mark.parametrize(
    ("encoding", "row"),
    [("cp1252", "1\xa0200,5;20;1,5;é"), ("shift_jis", "1200,5;20;1,5;実験、猫")],
)
def test_a_file_in_a_code_page(tmp_path, encoding, row):
    (tmp_path / "monitor.csv").write_bytes(f"{FIRST}r;l;t;remark\n{row}\n".encode(encoding))
    (run,), _ = find_runs([tmp_path])
    assert run.final_return == 1200.5


@pytest.mark.parametrize(
    "cells", ["[False]|[ True]|[ True]", "0.0|1.0|[1.]", "nan|TRUE|tensor(True)", "|1|true"]
)
def test_success_in_any_spelling(tmp_path, cells):
    rows = [f"1,10,{t + 1},{cell}" for t, cell in enumerate(cells.split("|"))]
    write_monitor(tmp_path / "monitor.csv", rows, more=",is_success")
    (run,), warnings = find_runs([tmp_path])
    assert run.score("success_rate") == pytest.approx(2 / 3, abs=1e-4) and not warnings


NAMES_LINES = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
EXTRA_FIELD = "3 fields in line 4, saw 4" if NAMES_LINES else "its rows do not fit its columns"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "it is empty"),
        (CLEAN.replace("20,20", "20,x"), "line 4 has 'x' for l"),
        (CLEAN.replace("20,20", "20,2.5"), "line 4 has '2.5' for l"),
        (CLEAN.replace("20,20", "#DIV/0!,20"), "line 4 has '#DIV/0!' for r"),
        (CLEAN.replace("r,l,t", "reward,length,time"), "line 2 should name the columns"),
        (CLEAN.replace("20,20", "20,220,20"), EXTRA_FIELD),
        (FIRST + "r,l,t\n10,5,10,1,5\n", "its rows do not fit its columns"),
        (FIRST + "r;l;t\n1,200;5;1\n", "line 3 has '1,200' for r"),
    ],
)
def test_a_damaged_monitor_file_is_named(tmp_path, text, says):
    write_monitor(tmp_path / "good/monitor.csv", ["1,9,1"])
    (tmp_path / "bad.monitor.csv").write_text(text)
    (_,), (warning,) = find_runs([tmp_path])
    assert "bad.monitor.csv" in warning and says in warning
