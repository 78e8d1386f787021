from itertools import combinations

import pytest

from lirpg.cli import main
from lirpg.config import flatten, load_config
from lirpg.reports.drawing import Look, render
from lirpg.reports.report_figures import report_plots
from tests.reports.synthetic import (
    LIRPG,
    comparison_of,
    read_csv,
    with_terms,
    write_run,
    write_seeds,
)


def test_a_renamed_method_keeps_its_colour(tmp_path):
    for score, settings in enumerate([{}, LIRPG, {"intrinsic.kind": "rnd"}]):
        write_run(tmp_path, score, settings)

    def colours(*names):
        figure = report_plots(comparison_of(tmp_path, names=names), Look())["curves"].draw()
        return {line.get_ydata()[-1]: line.get_color() for line in figure.axes[0].lines}

    assert len(set(colours().values())) == 3
    assert colours(["A", "intrinsic.kind=rnd"], ["Z", "intrinsic.kind=lirpg"]) == colours()


def test_presets_are_called_by_their_names(tmp_path):
    names = ["mujoco", "paper/mujoco", "paper/mujoco-ppo"]
    for name in names:
        for task in ("Hopper-v5", "Ant-v5"):
            config = load_config(name, {"env.id": task, "total_steps": 1000, "ppo.epochs": 1})
            write_run(tmp_path, settings=flatten(config.model_dump()))
    assert sorted(comparison_of(tmp_path).aggregate) == names
    by_keys = next(g.by_keys for g in comparison_of(tmp_path).groups if g.method == "mujoco")
    assert comparison_of(tmp_path, baseline=by_keys).baseline == "mujoco"


def test_a_changed_preset_does_not_pass_for_the_preset(tmp_path):
    for name, change in (
        ("mujoco", {"meta.lr": 0.5}),
        ("paper/mujoco", {}),
        ("paper/mujoco-ppo", {}),
    ):
        config = load_config(name, change | {"total_steps": 1000})
        write_run(tmp_path, settings=flatten(config.model_dump()))
    changed, *others = sorted(comparison_of(tmp_path).methods)
    assert changed.startswith("PPO + LIRPG (") and others == ["paper/mujoco", "paper/mujoco-ppo"]


@pytest.mark.parametrize(("methods", "height"), [(3, None), (6, 4.5)])
def test_no_labels_of_the_shares_collide(tmp_path, methods, height):
    names = [f"HAND_MOMENTUM_W{n}" for n in range(8)]
    logs = {f"terms/{name}/share": [0.1, 0.12] for name in names}
    for n in range(methods):
        weight = {f"terms.{names[n % 2]}.weight": (n + 1) / 800}
        write_run(
            tmp_path, edit=lambda f, w=weight: with_terms(*names)(f) or f.update(w), logs=logs
        )
    figure = report_plots(comparison_of(tmp_path), Look(7, height))["shares"].draw()
    render({"shares": lambda: figure})
    texts = [*figure.legends[0].get_texts()]
    for axes in figure.axes:
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label, *axes.get_xticklabels()[:-1]]
    boxes = [text.get_window_extent() for text in texts if text.get_text()]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(0 <= box.x0 < box.x1 <= figure.bbox.x1 for box in boxes)


def test_size_and_titles(tmp_path):
    write_seeds(tmp_path / "runs", [1, 3])
    look = ["--size=3.25x2", "--title=Mine", "--task-name", "Pole", "env.id=CartPole-v1"]
    assert main(["report", f"{tmp_path}/runs", f"--out={tmp_path}/out", *look]) == 0
    for name in ("curves", "scores"):
        png = (tmp_path / f"out/{name}.png").read_bytes()
        assert (int.from_bytes(png[16:20]), int.from_bytes(png[20:24])) == (650, 400)
    assert "<h1>Mine</h1>" in (tmp_path / "out/index.html").read_text()
    end = read_csv(tmp_path / "out/curves.csv")[-1]
    assert list(end.values()) == ["Pole", "PPO", "1000", "2", "1", "3"]
    assert [row["score"] for row in read_csv(tmp_path / "out/scores.csv")] == ["1", "3"]
    rules = [line for line in (tmp_path / "out/results.tex").read_text().split() if "rule" in line]
    assert rules == [r"\toprule", r"\midrule", r"\bottomrule"]
    figure = report_plots(comparison_of(tmp_path / "runs"), Look(title="Mine"))["scores"].draw()
    assert figure.get_suptitle() == "Mine"


@pytest.mark.parametrize(
    ("size", "says"), [("1x1", "does not fit"), ("7cm", "expected inches"), ("1e9", "to 40")]
)
def test_a_bad_size(tmp_path, capsys, size, says):
    for task in "ABC":
        write_run(tmp_path / "runs", settings={"env.id": task})
    assert main(["report", f"{tmp_path}/runs", f"--out={tmp_path}/out", f"--size={size}"]) == 2
    assert says in capsys.readouterr().err and not (tmp_path / "out").exists()
