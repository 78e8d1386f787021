import sys
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lirpg
from tests.tools import metrics, tiny


def test_tensorboard_reads_each_row_once_after_a_resume(tmp_path):
    lirpg.train(tiny(run_dir=tmp_path, total_steps=64, tensorboard=True))
    lirpg.resume(tmp_path, total_steps=144)
    board = EventAccumulator(str(tmp_path), purge_orphaned_data=False).Reload()
    rows = metrics(tmp_path)
    assert [event.step for event in board.Scalars("episodes")] == [48, 96, 144]
    for name in rows[-1].keys() - {"step"}:
        logged = [row[name] for row in rows if name in row]
        assert [event.value for event in board.Scalars(name)] == pytest.approx(logged)


def test_tensorboard_without_its_package_is_refused_first(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(lirpg.UsageError, match=r"\.\[tensorboard\]"):
        lirpg.train(tiny(run_dir=tmp_path / "a", tensorboard=True))
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [({}, ("mine", "ours")), ({"wandb.project": "lirpg", "wandb.group": "g"}, ("lirpg", "g"))],
)
def test_a_key_beats_wandbs_variable_which_beats_our_default(keys, expected, tmp_path, monkeypatch):
    def init(**given):
        calls.append(given)
        return SimpleNamespace(define_metric=ignore, log=ignore, finish=ignore)

    def ignore(*_, **__):
        pass

    calls = []
    monkeypatch.setattr("wandb.init", init)
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    monkeypatch.setenv("WANDB_RUN_GROUP", "ours")
    lirpg.train(tiny(keys, {"wandb.mode": "offline"}, run_dir=tmp_path, total_steps=16))
    assert [(call["project"], call["group"], call["tags"]) for call in calls] == [(*expected, None)]


def test_a_resumed_run_is_the_same_run_to_wandb(tmp_path, monkeypatch, capsys):
    first = lirpg.train(tiny({"wandb.mode": "offline"}, run_dir=tmp_path, total_steps=16))
    monkeypatch.setenv("WANDB_PROJECT", "another")
    address = lirpg.resume(tmp_path, total_steps=32).summary["wandb"]
    assert address == first.summary["wandb"] and address["project"] == "lirpg"
    assert {path.stem for path in tmp_path.glob("wandb/*/*.wandb")} == {f"run-{address['id']}"}
    assert "wandb failed" not in capsys.readouterr().err
