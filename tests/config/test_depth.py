"""One limit on nesting, for flags, files and Python."""

import pytest

import lirpg
from lirpg.cli import main


def key(parts):
    return "env.kwargs" + ".a" * (parts - 2)


@pytest.mark.parametrize(
    "argument",
    [
        f"--{key(32)}=1",
        f"--{key(400)}=1",
        f"--{key(30)}=[[1]]",
        f"--terms.x.kwargs{'.a' * 5000}=1",
        *(f"--env.kwargs.a={'[' * depth}{']' * depth}" for depth in (40, 400)),
        *(f'{{"env.kwargs.a": {"[" * depth}{"]" * depth}}}' for depth in (400, 100_000)),
        "deep.yaml",
    ],
    ids=lambda argument: f"{argument[:14]}-{len(argument)}",
)
def test_too_deep_is_one_short_line(argument, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deep.yaml").write_text(f"{key(400)}: 1")
    assert main(["config", argument]) == 2
    message = capsys.readouterr().err
    assert "nested more than 32 deep" in message and len(message) < 200


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(lirpg.UsageError, match=r"env\.kwargs\.a is nested"):
        lirpg.load_config(None, {"env.kwargs.a": loop})


def test_the_deepest_flag_can_be_read_back_from_a_file(tmp_path, capsys):
    assert main(["config", f"--{key(31)}=1"]) == 0
    (tmp_path / "config.yaml").write_text(capsys.readouterr().out)
    assert lirpg.load_config(tmp_path / "config.yaml") == lirpg.load_config(None, {key(31): 1})
