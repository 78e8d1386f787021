import subprocess
import sys

import pytest

from lirpg.cli import main
from tests.tools import flags


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("train quickstart --ppo.lrr=1", "Did you mean ppo.lr?"),
        ("train quikstart", "Did you mean quickstart?"),
        ("train --env.id=Hoper-v5", "Did you mean Hopper-v5?"),
        ("train --env.id=nowhere:Thing-v0", "PYTHONPATH"),
        ("train --env.kwargs.colour=1", "Check env.kwargs"),
        ("train --gamma=2", "gamma cannot be 2"),
        ("train --ppo.minibatch_size=5000", "Lower the first"),
        ("train --device=tpu", "Set device=cpu"),
        ("train --env.factory=os:getcwd", "standard library"),
        ("train paper/atari", 'pip install ".[atari]"'),
        ("resume nowhere", "not a run folder"),
        ("eval . --episodes=0", "from 1 up"),
    ],
)
def test_bad_input_exits_2_with_one_line(arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "ale_py", None)
    assert main(arguments.split()) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert words in message
    assert not list(tmp_path.iterdir())


def test_config_prints_what_a_run_stores(tmp_path, capsys):
    assert main(["train", *flags({"run_dir": tmp_path})]) == 0
    out, err = capsys.readouterr()
    assert "finished at 160 steps" in out and "steps/s" in err and "\x1b" not in err
    main(["config", *flags()])
    assert capsys.readouterr().out == (tmp_path / "config.yaml").read_text()


def test_config_and_presets_do_not_import_torch():
    code = "from lirpg.cli import main; import sys; main(['config']); main(['presets'])"
    command = [sys.executable, "-c", f"{code}; sys.exit('torch' in sys.modules)"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "paper/mujoco" in done.stdout
