import pytest

from lirpg.config import flatten, load_config
from lirpg.reports.conditions import select
from lirpg.reports.discovery import find_runs
from tests.reports.synthetic import with_terms, write_run

ODD = {
    "network.hidden": 32,
    "env.id": "Odd-v0",
    "env.wrappers": ["mine:Shape"],
    "env.normalize_obs": False,
    "env.reward_delay": "episode",
    "env.kwargs": {"size": (3, 4), "map": {1: "a"}, "name": "007"},
    "ppo.lr": 1e-5,
    "ppo.max_grad_norm": None,
    "wandb.mode": "disabled",
    "wandb.tags": ["x"],
}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    root = tmp_path_factory.mktemp("conditions")
    write_run(root, seed=0, edit=with_terms("speed"))
    write_run(root, settings=ODD, seed=1)
    preset = flatten(load_config("paper/mujoco", {"total_steps": 1000}).model_dump())
    write_run(root, settings=preset | {"seed": 2})
    return find_runs([root])[0]


@pytest.mark.parametrize(
    "condition",
    [
        "network.hidden=32",
        "network.hidden=(32,)",
        "network.hidden=[32.0]",
        "env.id='Odd-v0'",
        "env.wrappers=mine:Shape",
        "env.wrappers=['mine:Shape']",
        "env.wrappers=[{name: 'mine:Shape'}]",
        "env.normalize_obs=off",
        "env.normalize_obs=No",
        "env.reward_delay=Episode",
        "env.kwargs.size=(3, 4)",
        "env.kwargs.size=[3, 4]",
        "env.kwargs.map={1: a}",
        "env.kwargs.name='007'",
        "env.kwargs={'name': '007'}",
        "ppo={lr: 1e-5}",
        "ppo.lr=1e-05",
        "ppo.max_grad_norm=~",
        "ppo.max_grad_norm=None",
        "wandb.mode=off",
        "wandb.tags=x",
    ],
)
def test_a_value_matches_however_a_config_may_spell_it(records, condition):
    assert [run.seed for run in select(records, [condition, "seed=0", "seed=1"])] == [1]


@pytest.mark.parametrize(
    ("conditions", "seeds"),
    [
        (["terms.speed.learn=true"], [0]),
        (["terms.speed=None"], [1, 2]),
        (["terms={}"], [1, 2]),
        (["env.wrappers=[]"], [0, 2]),
        (["preset=paper/mujoco"], [2]),
    ],
)
def test_sections_and_presets_match(records, conditions, seeds):
    assert [run.seed for run in select(records, conditions)] == seeds
