import gymnasium as gym
import pytest

from lirpg.cli import main
from lirpg.reports.discovery import find_runs
from tests.reports.synthetic import comparison_of, read_csv, write_seeds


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


@pytest.mark.parametrize("text", ["", "r,l,t\n1,1,1\n", '#{"t_start": 0}\nr,l,t\n1,x,1\n'])
def test_a_damaged_monitor_file_is_named(tmp_path, text):
    write_monitor(tmp_path / "good/monitor.csv", ["1,9,1"])
    (tmp_path / "bad.monitor.csv").write_text(text)
    (_,), (warning,) = find_runs([tmp_path])
    assert "bad.monitor.csv" in warning
