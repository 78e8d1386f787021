import pytest

import lirpg
from lirpg.cli import main
from lirpg.runs.curve import draw
from tests.tools import flags, tiny
from tests.training.unruly import unruly

RAW = {"env.normalize_reward": False}


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        (unruly(way="close"), 0, "still busy in close()"),
        (unruly(way="close once used"), 0, "still busy in close()"),
        (unruly(way="exit"), 1, "SystemExit: 0 in step()"),
        (unruly(way="exit") | {"env.subprocess": True}, 1, "SystemExit: 0 in step()"),
        (unruly(reward=1e200), 1, "reward of size 1e+200"),
        (unruly(reward=1e30) | RAW, 1, "rewards as large as 1e+30"),
    ],
)
def test_an_environments_fault_is_named(settings, code, words, tmp_path, capfd):
    assert main(["train", *flags(settings, {"run_dir": tmp_path})]) == code
    said = capfd.readouterr().err
    assert words in said and "Traceback" not in said and "learning rate" not in said


@pytest.mark.parametrize(
    ("length", "delay", "notices"),
    [(0, "episode", 1), (0, 10**6, 1), (10, "episode", 0), (0, 3, 0)],
)
def test_a_reward_that_is_never_paid_is_named(length, delay, notices, tmp_path, capsys):
    lirpg.train(tiny(unruly(length=length), {"env.reward_delay": delay}, run_dir=tmp_path))
    assert capsys.readouterr().err.count("no episode has ended in 40 steps") == notices


def test_a_run_in_which_no_episode_ends_still_has_its_curve(tmp_path, monkeypatch):
    monkeypatch.setattr("lirpg.runs.curve.draw", draw)
    lirpg.train(tiny(unruly(length=0), run_dir=tmp_path, total_steps=16))
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("length", "notices"), [(0, 1), (20, 0)])
def test_an_evaluation_that_is_cut_says_so_once(length, notices, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("lirpg.agent.playing.MAX_STEPS", 20)
    run = lirpg.train(tiny(unruly(length=length), run_dir=tmp_path, total_steps=16))
    assert lirpg.load(run.path).evaluate(2) == [(20, 20)] * 2
    assert capsys.readouterr().err.count("was cut at 20 steps") == notices
