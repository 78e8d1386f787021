import csv
import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

import lirpg
from lirpg.checks.check import check
from lirpg.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("experiments/**/*.md")])
FENCED = re.compile(r"```(\w*)\n(.*?)```", re.S)


def test_the_code_on_extending_trains_checks_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
    exec("\n".join(blocks), {"__name__": "extending"})
    runs = list(Path("runs").iterdir())
    assert len(runs) == len(blocks) - 1
    for run in runs:
        assert check(lirpg.load_config(run / "config.yaml", {"compile": False})).ok
        assert lirpg.resume(run, total_steps=192).summary["steps"] == 192


def run_small(script, *small):
    """Run each lirpg command of a shell script, with little training."""
    flags = {"train": small, "sweep": [*small, "--seed=0", "--workers=1"]}
    flags["tune"] = [*small, "--budget=6", "--workers=1"]
    for line in script.replace("\\\n", " ").splitlines():
        program, command, *arguments = shlex.split(line)
        assert program == "lirpg"
        assert main([command, *arguments, *flags.get(command, [])]) == 0, line


def methods(report):
    return {row["method"] for row in csv.DictReader(Path(report, "results.csv").open())}


def test_the_tutorial_goes_from_its_files_to_a_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for language, text in FENCED.findall((ROOT / "docs/tutorial.md").read_text()):
        if language == "sh":
            run_small(text, "--total_steps=800", "--log_every=400", "--env.num_envs=8")
        elif language != "text":
            Path(text.partition("\n")[0].removeprefix("# ")).write_text(text)
    assert methods("report") == {"Learned", "Fixed", "No terms"}
    assert Path("report/curves.png").exists() and Path("reward/shares.png").exists()
    assert Path("tuned/index.html").exists()


def test_the_demo_names_its_three_methods_and_can_run_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = re.search(r"^demo:.*\n((?:\t.*\n)+)", (ROOT / "Makefile").read_text(), re.M)[1]
    for _ in range(2):
        run_small(recipe.replace("$(BIN)/", ""), "--total_steps=2048", "--log_every=512")
    assert methods("runs/demo-report") == {"Learned weights", "Fixed weights", "No advice"}
    assert Path("runs/demo-report/weights.png").exists()


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    for target in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', page.read_text()):
        name, _, anchor = target.partition("#")
        yield target, (page.parent / name).resolve() if name else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_to_one_heading(page):
    broken = [
        target
        for target, file, anchor in links(page)
        if not file.exists() or (anchor and anchors(file).count(anchor) != 1)
    ]
    assert broken == []


def test_every_page_and_figure_is_linked():
    linked = {file for page in PAGES for _, file, _ in links(page)}
    assert {path for path in ROOT.glob("docs/**/*") if path.is_file()} - linked == set()


def test_the_files_that_commands_and_comments_name_exist():
    sources = [
        path
        for folder in ("lirpg", "configs", "experiments")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yaml")
    ]
    named = re.compile(r"\b(?:docs|experiments)/[\w/-]+\.(?:md|py|yaml)\b")
    missing = [
        (file.name, name)
        for file in [*PAGES, *sources, ROOT / "Makefile"]
        for name in named.findall(file.read_text())
        if not (ROOT / name).exists()
    ]
    assert missing == []


def test_each_extra_that_we_name_is_one_that_pip_finds():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    # A wheel spells an underscore as a hyphen, and pip before 23.3 then misses the extra.
    assert not any("_" in extra for extra in extras)
    named = re.compile(r'"\.\[([\w-]+)\]"|`([\w-]+)` extra\b|require\("[\w.]+", "([\w-]+)"')
    files = [*PAGES, *ROOT.glob("lirpg/**/*.py"), *ROOT.glob("experiments/**/*.py")]
    found = {"".join(match) for file in files for match in named.findall(file.read_text())}
    assert found == extras.keys() - {"dev"}
