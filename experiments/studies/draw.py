"""Fill the studies' tables in the manual, and draw their figures, from the committed runs.

python -m experiments.studies.draw
"""

import re
from functools import partial
from pathlib import Path

from experiments.studies.delayed import draw as delayed
from experiments.studies.discount import draw as discount
from experiments.studies.estimators import draw as estimators
from experiments.studies.lifetimes import draw as lifetimes
from experiments.studies.weights import draw as weights
from lirpg.reports.drawing import render

DOCS = Path(__file__).parents[2] / "docs"
PAGES = DOCS / "results.md", DOCS / "benchmark.md", DOCS / "estimators.md"
TABLES = {
    "lifetimes": lifetimes.table,
    "robots": delayed.robots,
    "cheap": delayed.cheap,
    "networks": delayed.estimators,
    "estimators": estimators.table,
    "discount": discount.table,
    "authors": partial(weights.one_run, "authors", ["frozen", "learned"]),
    "scrambled": partial(weights.one_run, "scrambled", ["frozen", "learned", "regression"]),
    "searches": weights.searches,
    "limits": weights.limits,
}
FIGURES = {
    "lifetimes": lifetimes.figure,
    "lifetimes-paper": lifetimes.paper_figure,
    "weights": weights.figure,
}


def filled(page: str) -> str:
    """The page, with a new table between each <!-- study NAME --> and <!-- study end -->."""

    def block(match: re.Match[str]) -> str:
        return f"<!-- study {match[1]} -->\n\n{TABLES[match[1]]().markdown()}\n<!-- study end -->"

    return re.sub(r"<!-- study (\w+) -->.*?<!-- study end -->", block, page, flags=re.DOTALL)


if __name__ == "__main__":
    pictures = render(FIGURES)
    for name in FIGURES:
        (DOCS / f"figures/{name}.png").write_bytes(pictures[f"{name}.png"])
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
