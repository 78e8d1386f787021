import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lirpg import UsageError, load_config
from lirpg.config import dump_yaml, group_name, presets
from lirpg.config.overrides import KEYS
from lirpg.config.yaml_io import parse_yaml
from lirpg.training import validate

TEXT = "extends: Paper/MuJoCo\r\n# é\r\nppo:\r\n  lr: 1e-3\r\nalgo: PPO\r\n"
TEXT += "compile: off\r\nenv.id:\u00a0Ant-v5\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it(encoding, tmp_path):
    (tmp_path / "a.yaml").write_bytes(TEXT.encode(encoding))
    expected = {"ppo.lr": 0.001, "compile": False, "env": {"id": "Ant-v5"}}
    assert load_config(tmp_path / "a.yaml") == load_config("paper/mujoco", expected)


def test_utf_8_is_never_taken_for_a_code_page(tmp_path):
    text = "extends: mujoco\nenv.id: Hopper-v5\nwandb.name: a−b\n"
    (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
    assert load_config(tmp_path / "a.yaml").wandb.name == "a−b"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seed: 1\nseed: 2", "seed"),
        ("ppo.lr: 1\nppo: {lr: 2}", "ppo.lr"),
        ("extends: a.yaml", "loop"),
        ("#" * 2_000_000, "1,000,000 bytes"),
        ("env.kwargs.x: " + "[" * 5000 + "]" * 5000, "32"),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)),
            "values",
        ),
        ("seed: !!python/object/apply:os.getpid []", "python/object"),
        ("- 1", "key"),
        ("ppo: {lrr: 1}", "Did you mean ppo.lr"),
        ("gamma: .nan", "gamma"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_a_quick_error(text, words, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UsageError, match=words):
        load_config(tmp_path / "a.yaml")


def test_changing_the_kind_drops_the_inherited_weights():
    assert load_config("paper/mujoco").intrinsic.extrinsic_weight == 0
    for kind in ("none", "constant", "count"):
        assert load_config("paper/mujoco", {"intrinsic.kind": kind}).intrinsic.extrinsic_weight == 1


@given(
    st.dictionaries(
        st.text("abc", min_size=1), st.text() | st.floats(allow_nan=False) | st.booleans()
    )
)
def test_what_is_written_reads_back(data):
    data |= {"tricky": ["1e3", "off", "null", "1_000", "0x10", "2020-01-01", 1e-05]}
    assert parse_yaml(dump_yaml(data)) == data


@pytest.mark.parametrize("name", presets())
def test_every_preset_builds(name):
    config = load_config(name, {"ppo.rollout_steps": 256, "env.num_envs": 1})
    assert validate(config) is None


def test_the_docs_list_every_key():
    page = (Path(__file__).parents[2] / "docs" / "config.md").read_text()
    listed = set(re.findall(r"`([\w.]+)`", page))
    missing = {
        key for key in KEYS if key not in listed and key.replace("a2c.", "ppo.") not in listed
    }
    assert not missing


def test_a_loaded_reward_and_its_kind(tmp_path):
    (tmp_path / "a.yaml").write_text("intrinsic.load_from: run")
    for kind, expected in (("none", None), ("lirpg", "run"), ("redistribute", "run")):
        intrinsic = load_config(tmp_path / "a.yaml", {"intrinsic.kind": kind}).intrinsic
        assert (intrinsic.kind, intrinsic.load_from) == (kind, expected)
    with pytest.raises(UsageError, match="Remove one"):
        load_config(None, {"intrinsic.kind": "none", "intrinsic.load_from": "run"})


@pytest.mark.parametrize("algo", ["a2c", "ppo", "ddpg", "TD3"])
def test_the_mujoco_preset_takes_any_learner(algo):
    assert load_config("mujoco", {"algo": algo}).meta.redistribute == (algo in ("a2c", "ppo"))


def test_a_reward_loaded_into_the_mujoco_preset_is_the_only_one():
    intrinsic = load_config("mujoco", {"intrinsic.load_from": "run"}).intrinsic
    assert (intrinsic.weight, intrinsic.extrinsic_weight) == (1, 0)


def test_kwargs_reach_the_environment_and_the_file_unchanged(tmp_path):
    kwargs = {"goal": (0, [1, (2,)]), "pay": {1: 5.0}}
    config = load_config(None, {"env.kwargs": kwargs})
    (tmp_path / "a.yaml").write_text(dump_yaml(config.model_dump()))
    assert config.env.kwargs == load_config(tmp_path / "a.yaml").env.kwargs == kwargs


def test_a_setting_keeps_its_wandb_group_from_release_to_release():
    def name(overrides):
        return group_name(load_config("paper/mujoco", overrides).model_dump(mode="json"))

    assert name({}) == "Walker2d-v5-ppo-lirpg-d8a47df1" != name({"meta.redistribute": True})
    assert name({}) != name({"network.initial_std": 0.5})
