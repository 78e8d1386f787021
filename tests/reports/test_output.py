"""A report's folder may hold the user's own files, and an earlier report."""

import errno
import re
from pathlib import Path

import pytest

from lirpg.errors import UsageError
from lirpg.reports import page
from lirpg.reports.output import OutputFolder


def write(folder, text, *names, heading="Learning curves"):
    index = page.page("report", text, [page.section(heading, text)])
    OutputFolder(folder, "report").write({"index.html": index} | dict.fromkeys(names, text))


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_only_our_own_unchanged_files_are_removed(tmp_path):
    write(tmp_path, "first", "results.csv", "improvement.md", "improvement.tex")
    for name in ("aggregate.tex", "improvement.tex"):
        (tmp_path / name).write_text("mine")
    write(tmp_path, "second", "results.csv")
    left = contents(tmp_path)
    assert "second" in left.pop("index.html")
    assert left == {"aggregate.tex": "mine", "improvement.tex": "mine", "results.csv": "second"}


@pytest.mark.parametrize("name", ["aggregate.tex", "results.csv", "index.html"])
def test_a_file_that_the_user_wrote_or_edited_is_not_replaced(tmp_path, name):
    write(tmp_path, "first", "results.csv")
    with (tmp_path / name).open("a") as file:
        file.write("mine")
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=f"{name} exists"):
        write(tmp_path, "second", "results.csv", "aggregate.tex")
    assert contents(tmp_path) == before


def test_a_failed_write_leaves_the_old_report(tmp_path, monkeypatch):
    write(tmp_path, "first", "results.csv", "aggregate.tex")
    before, write_bytes = contents(tmp_path), Path.write_bytes

    def until_full(path, data):
        write_bytes(path, data[:100])
        if len(data) > 100:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="No space left"):
        patch.setattr(Path, "write_bytes", until_full)
        write(tmp_path, "second", "results.csv")
    assert contents(tmp_path) == before
    write(tmp_path, "third", "results.csv")
    assert sorted(contents(tmp_path)) == ["index.html", "results.csv"]


def test_a_report_of_the_first_release_is_replaced(tmp_path):
    write(
        tmp_path, "old", "improvement.tex", "improvement.md", heading="Probability of improvement"
    )
    index = tmp_path / "index.html"
    index.write_text(re.sub("<!--.*-->\n", "", index.read_text()))  # it listed no files
    (tmp_path / "aggregate.tex").write_text("mine")
    write(tmp_path, "new", "improvement.md")
    left = contents(tmp_path)
    assert "new" in left.pop("index.html")
    assert left == {"aggregate.tex": "mine", "improvement.md": "new"}
