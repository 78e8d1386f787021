"""The pages of results say what the committed runs of the studies say."""

import lirpg
from experiments.studies import draw
from lirpg.config.settings import settings


def test_the_pages_have_every_table_up_to_date():
    page = "".join(path.read_text("utf-8") for path in draw.PAGES)
    assert all(f"<!-- study {name} -->" in page for name in draw.TABLES)
    assert draw.filled(page) == page, "run `make figures`"


def test_delayed_ppo_has_the_settings_of_the_runs_that_are_reported_for_it():
    ran = lirpg.load_config("mujoco", {"intrinsic.kind": "redistribute"})
    assert settings(lirpg.load_config("delayed/ppo").model_dump()) == settings(ran.model_dump())
