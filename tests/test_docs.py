import re
from pathlib import Path

import pytest

import lirpg
from lirpg.checks.check import check

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_code_on_extending_trains_checks_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
    exec("\n".join(blocks), {"__name__": "extending"})
    runs = list(Path("runs").iterdir())
    assert len(runs) == len(blocks) - 1
    for run in runs:
        assert check(lirpg.load_config(run / "config.yaml", {"compile": False})).ok
        assert lirpg.resume(run, total_steps=192).summary["steps"] == 192


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
