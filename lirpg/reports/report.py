"""A comparison as files: the page, the figures and the tables."""

from lirpg.reports import page, report_tables
from lirpg.reports.comparison import Comparison, counted
from lirpg.reports.drawing import file_names
from lirpg.reports.output import INDEX
from lirpg.reports.report_figures import FIGURES, MOST_TASKS, draw_figures, shown_methods
from lirpg.reports.tables import Table

_TABLES = ("results", "improvement", "aggregate")
FILES = (
    "results.csv",
    "runs.csv",
    *(f"{name}.{extension}" for name in _TABLES for extension in ("md", "tex")),
    *file_names(FIGURES),
)


def report_files(comparison: Comparison) -> dict[str, str | bytes]:
    tables = {
        "results": report_tables.scores_table(comparison),
        "improvement": report_tables.improvement_table(comparison),
        "aggregate": report_tables.aggregate_table(comparison),
    }
    figures = draw_figures(comparison)
    files: dict[str, str | bytes] = {
        INDEX: _page(comparison, tables, figures),
        "results.csv": report_tables.results_table(comparison).csv(),
        "runs.csv": report_tables.runs_table(comparison).csv(),
    }
    for name, table in tables.items():
        if table.rows:
            files |= {f"{name}.md": table.markdown(), f"{name}.tex": table.latex()}
    return files | figures


def _page(comparison: Comparison, tables: dict[str, Table], figures: dict[str, bytes]) -> str:
    def section(heading: str, caption: str, figure: str, table: str = "") -> str:
        png = figures.get(f"{figure}.png")
        image = page.image(png, heading) if png else ""
        return page.section(heading, caption, image, tables[table].html() if table else "")

    evaluation = comparison.options.score == "eval"
    score = "the evaluation return" if evaluation else "the mean return of its last 100 episodes"
    parts = [
        page.element("p", _overview(comparison)),
        page.warning_box(comparison.warnings),
        section(
            "Learning curves",
            f"A run's score is {score}. Lines are the interquartile mean (IQM) over seeds, and "
            "bands are 95% bootstrap intervals over seeds at each step.",
            "curves",
        ),
        section(
            "Final scores",
            "Dots are seeds, ticks are their IQM, and bars are its 95% bootstrap interval. With "
            "fewer than 10 seeds, such intervals miss the truth well over 5% of the time.",
            "scores",
            "results",
        ),
    ]
    if comparison.improvement:
        caption = (
            f"The chance that a run beats a run of {comparison.baseline} on the same task, "
            "averaged over the tasks that both have. Ties count half, and 0.5 is no difference."
        )
        parts.append(section("Probability of improvement", caption, "improvement", "improvement"))
    if comparison.aggregate:
        reference = comparison.options.reference
        stretched = "scaled so that its worst run here is 0 and its best is 1"
        scale = f"divided by the mean of {reference}" if reference else stretched
        caption = (
            f"Each task's scores are {scale}. "
            "The IQM pools all tasks, and its interval resamples seeds within each task."
        )
        parts.append(section("Across tasks", caption, "aggregate", "aggregate"))
    settings = report_tables.settings_table(comparison)
    parts.append(
        page.section(
            "What was compared",
            "runs.csv, written beside this page, lists every run with its score and commit.",
            page.folded("Settings that differ", settings.html())
            if len(settings.header) > 2
            else "",
        )
    )
    return page.page("report", "lirpg report", parts)


def _overview(comparison: Comparison) -> str:
    runs = sum(len(group.runs) for group in comparison.groups)
    methods, shown = len(comparison.methods), len(shown_methods(comparison))
    text = (
        f"{runs - len(comparison.left_out):,} of {counted(runs, 'run')} counted: "
        f"{counted(methods, 'method')} on {counted(len(comparison.results), 'task')}."
    )
    if shown < methods:
        text += f" Figures show the baseline and the best {shown - 1}; tables show all."
    if len(comparison.results) > MOST_TASKS:
        text += f" Figures show the first {MOST_TASKS} tasks; choose others with --where."
    return text
