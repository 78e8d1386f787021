import json
import shutil

import numpy as np
import pytest

import lirpg
from lirpg.cli import main
from lirpg.inspection.inspection import Inspection, reward_plots
from lirpg.reports.discovery import find_runs
from lirpg.reports.drawing import Look
from tests.reports.synthetic import read_csv

TINY = {
    "total_steps": 512,
    "log_every": 128,
    "compile": False,
    "eval_episodes": 1,
    "env.reward_delay": 20,
    "ppo.rollout_steps": 128,
    "ppo.epochs": 1,
    "intrinsic.kind": "lirpg",
}


def train(folder, settings):
    return lirpg.train(lirpg.load_config(None, TINY | settings | {"run_dir": folder})).path


def column(path, name):
    return np.array([float(row[name] or "nan") for row in read_csv(path)])


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    """MountainCar has a state of two dimensions, and pays −1 on each of 200 steps."""
    root = tmp_path_factory.mktemp("inspect")
    run = train(root / "<script>", {"env.id": "MountainCar-v0", "meta.lr": 0.01})
    assert main(["inspect", str(run), f"--out={root}/out", "--episodes=1"]) == 0
    return run, root / "out"


def test_the_three_rewards_along_an_episode(car):
    run, out = car
    agent = lirpg.load(run)
    episode = agent.play(seed=0, deterministic=False)
    one_by_one = [agent.intrinsic_reward(episode.obs[t], episode.action[t]) for t in range(200)]
    assert column(out / "episode.csv", "learned") == pytest.approx(one_by_one, abs=1e-5)
    assert column(out / "episode.csv", "hidden").tolist() == [-1] * 200
    assert column(out / "episode.csv", "paid").tolist() == ([0] * 19 + [-20]) * 10


def test_drift_goes_from_the_first_reward_to_the_last(car):
    _, out = car
    means = column(out / "drift.csv", "mean")
    assert column(out / "drift.csv", "step").tolist() == [0, 128, 256, 384, 512]
    assert means[-1] == pytest.approx(column(out / "episode.csv", "learned").mean(), abs=1e-5)
    assert abs(means[0] - means[-1]) > 1e-3


def test_the_page_has_every_figure(car):
    _, out = car
    page = (out / "index.html").read_text()
    assert page.count("data:image/png") == 4 and (out / "heatmap.pdf").exists()
    assert "&lt;script&gt;" in page and "<script" not in page
    assert "The hidden reward is constant" in page
    rows = read_csv(out / "sensitivity.csv")
    assert [row["feature"] for row in rows if float(row["rms_change"]) > 0] == [
        "obs[0]",
        "obs[1]",
        "action",
    ]


def test_a_constant_bonus_depends_on_nothing(tmp_path, capsys):
    run = train(tmp_path / "run", {"env.id": "Blackjack-v1", "intrinsic.kind": "constant"})
    assert main(["inspect", str(run), f"--out={tmp_path}/out"]) == 0
    assert "the same on every step" in capsys.readouterr().out
    assert column(tmp_path / "out/sensitivity.csv", "rms_change").tolist() == [0] * 4
    drawn = {path.stem for path in tmp_path.glob("out/*.png")}
    assert not drawn & {"heatmap", "sensitivity", "drift"}


def test_dimensions_take_the_users_names(car, tmp_path, capsys):
    arguments = ["inspect", str(car[0]), f"--out={tmp_path}", "--episodes=1"]
    for names, says in (("x", "needs 2, not 1"), ("x,x", "named x"), ("x,", "commas between")):
        assert main([*arguments, f"--obs-names={names}"]) == 2
        assert says in capsys.readouterr().err
    assert main([*arguments, "--obs-names=place, speed", "--action-names=push"]) == 0
    named, plain = (read_csv(out / "sensitivity.csv") for out in (tmp_path, car[1]))
    assert [row["feature"] for row in named] == ["place", "speed", "push"]
    assert [row["rms_change"] for row in named] == [row["rms_change"] for row in plain]
    assert list(read_csv(tmp_path / "heatmap.csv")[0]) == ["place", "speed", "reward"]


def test_panels_that_say_nothing_are_left_out(car):
    plots, _ = reward_plots(Inspection(lirpg.load(car[0]), 1), {}, Look())
    assert [axes.get_ylabel() for axes in plots["episode"].draw().axes] == ["Learned", "Paid"]
    assert not any("Correlation" in axes.get_title() for axes in plots["drift"].draw().axes)


def test_a_run_whose_config_was_edited_is_damaged(car, tmp_path, capsys):
    config = shutil.copytree(car[0], tmp_path / "run") / "config.yaml"
    config.write_text(config.read_text().replace("reward_delay: 20", "reward_delay: 1"))
    (_,), (warning,) = find_runs([car[0], config.parent])
    assert "is damaged" in warning and "env.reward_delay" in warning
    assert main(["inspect", str(config.parent), f"--out={tmp_path}/out"]) == 2
    assert "env.reward_delay" in capsys.readouterr().err


def test_bad_input(tmp_path, capsys):
    run = train(tmp_path / "run", {"intrinsic.kind": "none", "total_steps": 128})
    for folder, says in ((run, "--intrinsic.kind=lirpg"), (tmp_path, "not a run folder")):
        assert main(["inspect", str(folder), f"--out={tmp_path}/out"]) == 2
        assert says in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_report_reads_what_training_writes(car):
    run, _ = car
    (record,), warnings = find_runs([run])
    summary = json.loads((run / "summary.json").read_text())
    assert (record.status, record.git_commit, warnings) == ("finished", summary["git_commit"], [])
    assert (record.curve.steps[-1], record.curve.returns[-1]) == (512, summary["final_return"])
    assert record.eval_curve.returns[-1] == summary["eval_return"]
