"""What `wandb agent` sends, from wandb's own function."""

import pytest

from lirpg.cli import main
from lirpg.config import parse_overrides
from lirpg.config.yaml_io import parse_yaml
from lirpg.errors import UsageError

VALUES = {"env.clip_reward": True, "ppo.lr": 1e-5, "network.hidden": [3, 4], "compile": True}


@pytest.mark.parametrize("preset_last", [False, True])
@pytest.mark.parametrize(
    "macro", ["no_equals", "no_hyphens", "no_boolean_flags", "json", "override_hydra"]
)
def test_each_macro_gives_the_same_config(capsys, macro, preset_last):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    command = {"args": {key: {"value": value} for key, value in VALUES.items()}}
    sent = create_sweep_command_args(command)[f"args_{macro}"]
    assert main(["config", *([*sent, "mujoco"] if preset_last else ["mujoco", *sent])]) == 0
    config = parse_yaml(capsys.readouterr().out)
    assert config["env"]["clip_reward"] is config["compile"] is True
    assert (config["ppo"]["lr"], config["network"]["hidden"]) == (1e-5, [3, 4])
    assert config["intrinsic"]["kind"] == "lirpg"


def test_a_switch_still_takes_a_value():
    found = parse_overrides(["--env.clip_reward", "False", "--compile", "auto", "--tensorboard"])
    assert found == {"env.clip_reward": False, "compile": "auto", "tensorboard": True}


@pytest.mark.parametrize(("word", "words"), [("--seed", "needs a value"), ("{seed: 1", "JSON")])
def test_the_rest_is_refused(word, words):
    with pytest.raises(UsageError, match=words):
        parse_overrides([word])
