import base64
import contextlib
import io
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lirpg.cli import main
from lirpg.reports.report_figures import MOST_METHODS, shown_methods
from lirpg.reports.tables import Table
from tests.reports.synthetic import LIRPG, comparison_of, read_csv, write_run, write_seeds

TASK = "=<script>a_b%</script>"
NAME = r"_x_ $\y$ &#{}|[a](b)"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def from_markdown(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def pdf_text(path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext, from poppler-utils")
    return subprocess.check_output(["pdftotext", "-raw", path, "-"], text=True)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two tasks and two methods, with awkward names, an unfinished run and a lone seed."""
    root = tmp_path_factory.mktemp("report")
    write_seeds(root / "runs", [100, 1, 6, 2, 4], {"env.id": "A-v0"})
    write_seeds(root / "runs", [0, 10], {"env.id": "A-v0"} | LIRPG)
    write_run(root / "runs", 999, {"env.id": "A-v0"} | LIRPG, seed=2, status="interrupted")
    write_seeds(root / "runs", [-3], {"env.id": TASK})
    write_seeds(root / "runs", [-2, -1], {"env.id": TASK} | LIRPG, git_commit="=1+1")
    arguments = [f"--out={root}/out", f"--export={root}/runs.jsonl"]
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        assert (
            main(["report", f"{root}/runs", *arguments, "--name", NAME, "intrinsic.kind=lirpg"])
            == 0
        )
    (root / "stderr").write_text(errors.getvalue())
    return root / "out"


def test_results_csv(report):
    assert (report / "results.csv").read_text().startswith("env,method,seeds,mean,iqm,low,high\n")
    rows = {(row.pop("env"), row.pop("method")): row for row in read_csv(report / "results.csv")}
    assert list(rows["A-v0", NAME].values()) == ["2", "5", "5", "0", "10"]
    assert list(rows["A-v0", "PPO"].values())[:3] == ["5", "22.6", "4"]
    assert list(rows[f"'{TASK}", "PPO"].values()) == ["1", "-3", "-3", "", ""]


def test_the_page_needs_no_other_file(report):
    links = Page((report / "index.html").read_text()).links
    assert all(link.startswith("data:") for link in links)
    images = {base64.b64decode(link.partition(",")[2]) for link in links if "image/png" in link}
    assert len(images) == 4 and images == {path.read_bytes() for path in report.glob("*.png")}


def test_flags_reach_every_reader(report):
    for name in ("index.html", "results.md", "results.tex", "aggregate.md", "improvement.tex"):
        assert "few seeds, 1 run left out" in (report / name).read_text()
    assert "unfinished, interrupted" in (report.parent / "stderr").read_text()
    runs = read_csv(report / "runs.csv")
    assert len(runs) == 11 and [r["final_return"] for r in runs if r["left_out"]] == ["999"]


def test_names_stay_text_in_the_page_and_tables(report):
    pages = [Page((report / "index.html").read_text())]
    for page in [*pages, from_markdown((report / "results.md").read_text())]:
        assert not page.tags & {"script", "a", "em"}
        assert TASK in page.texts and NAME in page.texts
    for path in report.glob("*.csv"):
        assert not any(cell.startswith("=") for row in read_csv(path) for cell in row.values())
    assert r"=\textless{}script\textgreater{}a\_b\%" in (report / "results.tex").read_text()


@pytest.mark.parametrize("figure", ["curves", "scores", "aggregate"])
def test_names_stay_text_in_figures(report, figure):
    assert b"/Type3" not in (report / f"{figure}.pdf").read_bytes()
    text = pdf_text(report / f"{figure}.pdf")
    assert NAME in text and (TASK in text or figure == "aggregate")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile_with_booktabs_alone(report, tmp_path):
    tables = "\n\n".join(path.read_text() for path in report.glob("*.tex"))
    (tmp_path / "t.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}"
        rf"\pdfpagewidth=40cm\begin{{document}}{tables}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "t"], cwd=tmp_path, check=True, input=b"")
    assert "%</script>" in pdf_text(tmp_path / "t.pdf")


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.text(r"""a1 \`*_|~$<>&[]()!#"';:/-""", min_size=1).filter(lambda t: t == t.strip()))
def test_any_text_survives_markdown_and_html(text):
    table = Table(["head"], [[text]])
    for page in (from_markdown(table.markdown()), Page(table.html())):
        assert [part for part in page.texts if part.strip()] == ["head", text]


def test_an_export_gives_the_same_report_without_torch(report, tmp_path):
    script = "import sys, lirpg.cli as c; sys.exit(c.main() or 'torch' in sys.modules)"
    arguments = [report.parent / "runs.jsonl", f"--out={tmp_path}"]
    arguments += ["--name", NAME, "intrinsic.kind=lirpg"]
    subprocess.run([sys.executable, "-c", script, "report", *arguments], check=True)
    for name in ("results.csv", "aggregate.tex", "curves.png", "curves.pdf"):
        assert (tmp_path / name).read_bytes() == (report / name).read_bytes()


def test_a_second_report_replaces_the_first_and_nothing_else(report, tmp_path):
    out = shutil.copytree(report, tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    where = ["--where", "env.id=A-v0", "intrinsic.kind=none", "seed=1", "seed=2"]
    assert main(["report", f"{report.parent}/runs", f"--out={out}", *where]) == 0
    assert [row["mean"] for row in read_csv(out / "results.csv")] == ["3.5"]
    assert (out / "notes.txt").exists() and not list(out.glob("aggregate.*"))


def test_figures_of_a_large_search_show_the_baseline_and_the_best(tmp_path):
    write_run(tmp_path, 0)
    for index in range(1, 20):
        write_run(tmp_path, index, LIRPG | {"meta.reward_every": index})
    best = [f"PPO + LIRPG (meta.reward_every={i})" for i in range(21 - MOST_METHODS, 20)]
    assert shown_methods(comparison_of(tmp_path)) == ["PPO", *best]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("runs", "--out=DIR"),
        ("nowhere --out=out", "nowhere does not exist"),
        ("runs mine --out=out", "mine holds no runs"),
        ("mine/results.csv --out=out", "cannot read mine/results.csv"),
        ("unfinished --out=out", "1 × unfinished, running"),
        ("runs --out=mine", "results.csv exists"),
        ("runs --out=mine/results.csv/x", "not a folder"),
        ("runs --out=out --export=mine", "ends in .jsonl"),
        ("runs --out=out --score=eval", "no evaluation return"),
        ("runs --out=out --baseline=ppo", "Did you mean PPO?"),
        ("runs --out=out --where env.idd=A", "Did you mean env.id?"),
        ("runs --out=out --where algo=td3", "no run matches"),
        ("runs --out=out --where algo", "KEY=VALUE"),
        ("runs --out=out --name Ours", "label and then conditions"),
        ("runs --out=out --task-key=delay", "no run has the key delay"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, capsys, arguments, says):
    monkeypatch.chdir(tmp_path)
    write_run("runs")
    write_run("unfinished", status="running")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/results.csv").write_text("mine")
    assert main(["report", *arguments.split()]) == 2
    assert says in capsys.readouterr().err
    assert (tmp_path / "mine/results.csv").read_text() == "mine"
    assert not (tmp_path / "out").exists()
