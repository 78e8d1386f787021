import sys
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lirpg
from lirpg.cli import main
from tests.tools import edit, flags, metrics, tiny


def test_tensorboard_that_watches_a_resumed_run_shows_each_row_once(tmp_path):
    lirpg.train(tiny(run_dir=tmp_path, total_steps=64, tensorboard=True))
    (first,) = tmp_path.glob("*tfevents*")
    first = first.rename(tmp_path / "events.out.tfevents.lirpg")  # its name in format 2
    before = first.read_bytes()
    watching = EventAccumulator(str(tmp_path)).Reload()
    server = plugin_event_accumulator.EventAccumulator(str(tmp_path)).Reload()
    assert [event.step for event in watching.Scalars("episodes")] == [48, 64]
    lirpg.resume(tmp_path, total_steps=112)
    lirpg.resume(tmp_path, total_steps=144)
    assert first.read_bytes() == before
    assert [event.step for event in server.Reload().Tensors("episodes")] == [48, 96, 144]
    rows = metrics(tmp_path)
    for board in watching.Reload(), EventAccumulator(str(tmp_path)).Reload():
        for name in rows[-1].keys() - {"step"}:
            logged = [row[name] for row in rows if name in row]
            assert [event.value for event in board.Scalars(name)] == pytest.approx(logged)


def test_tensorboard_that_is_turned_on_later_gets_the_earlier_rows(tmp_path):
    lirpg.train(tiny(run_dir=tmp_path, total_steps=48))
    edit(tmp_path / "config.yaml", "tensorboard: false", "tensorboard: true")
    lirpg.resume(tmp_path, total_steps=96)
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("episodes")
    assert [event.step for event in events] == [48, 96]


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


def test_a_shared_wandb_run_drops_a_failed_member_and_is_resumed_as_one(tmp_path, monkeypatch):
    def init(**given):
        opened.append(given.get("id"))
        return SimpleNamespace(id="only", define_metric=ignore, log=rows.append, finish=ignore)

    def ignore(*_, **__):
        pass

    opened, rows = [], []
    monkeypatch.setattr("wandb.init", init)
    monkeypatch.setenv("WANDB_RUN_ID", "only")
    base = {"wandb.mode": "offline", "total_steps": 48, "log_every": 16}
    members = {"a": {}, "b": {"seed": 1, "ppo.lr": 1e30}}
    lirpg.train_together([tiny(base, own, run_dir=tmp_path / n) for n, own in members.items()])
    assert [row["step"] for row in rows][-2:] == [32, 48]
    assert metrics(tmp_path / "a")[-1].items() <= rows[-1].items()

    assert main(["train", *flags(base, {"seeds": 2, "run_dir": tmp_path / "all"})]) == 0
    monkeypatch.delenv("WANDB_RUN_ID")
    opened.clear()
    assert main(["resume", str(tmp_path / "all"), "--total_steps=64"]) == 0
    assert opened == ["only"] and "seed-1/episodes" in rows[-1]
    lirpg.resume(tmp_path / "all/seed-1", total_steps=80)
    assert opened == ["only", None]
