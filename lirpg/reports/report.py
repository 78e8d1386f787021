"""A comparison as files: the page, the figures and the tables."""

from lirpg.reports import lives, page, report_tables, terms
from lirpg.reports.comparison import Comparison, counted
from lirpg.reports.drawing import Look, plot_files
from lirpg.reports.output import INDEX
from lirpg.reports.panels import MOST_PANELS
from lirpg.reports.report_figures import arms, report_plots, shown_methods
from lirpg.reports.tables import Table

_SCORES = {
    "final_return": "the mean return of its last 100 episodes",
    "eval/return": "the evaluation return",
}


def report_files(comparison: Comparison, look: Look) -> dict[str, str | bytes]:
    tables = {
        "results": report_tables.scores_table(comparison),
        "improvement": report_tables.improvement_table(comparison),
        "aggregate": report_tables.aggregate_table(comparison),
        "terms": terms.terms_table(arms(comparison)),
    }
    figures = plot_files(report_plots(comparison, look))
    files: dict[str, str | bytes] = {
        INDEX: _page(comparison, tables, figures, look.title or "lirpg report"),
        "results.csv": report_tables.results_table(comparison).csv(),
        "runs.csv": report_tables.runs_table(comparison).csv(),
    }
    for name, table in tables.items():
        if table.rows:
            files |= {f"{name}.md": table.markdown(), f"{name}.tex": table.latex()}
    return files | figures


def _page(
    comparison: Comparison, tables: dict[str, Table], figures: dict[str, bytes], title: str
) -> str:
    def section(heading: str, caption: str, figure: str, table: str = "") -> str:
        png = figures.get(f"{figure}.png")
        image = page.image(png, heading) if png else ""
        return page.section(heading, caption, image, tables[table].html() if table else "")

    metric = comparison.options.scored
    score = _SCORES.get(metric, f"the last {metric} that it logged, and higher counts as better")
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
    if "lives.png" in figures:
        parts.append(section(*lives.SECTION, "lives"))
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
    if tables["terms"].rows:
        heading, caption = terms.SECTIONS["weights"]
        parts.append(section(heading, f"{caption} Lines are IQMs over seeds.", "weights", "terms"))
    if "shares.png" in figures:
        heading, caption = terms.SECTIONS["shares"]
        parts.append(section(heading, f"{caption} These are means over seeds.", "shares"))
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
    return page.page("report", title, parts)


def _overview(comparison: Comparison) -> str:
    runs = sum(len(group.runs) for group in comparison.groups)
    methods, shown = len(comparison.methods), len(shown_methods(comparison))
    text = (
        f"{runs - len(comparison.left_out):,} of {counted(runs, 'run')} counted: "
        f"{counted(methods, 'method')} on {counted(len(comparison.results), 'task')}."
    )
    if shown < methods:
        text += f" Figures show the baseline and the best {shown - 1}; tables show all."
    if len(comparison.results) > MOST_PANELS:
        text += f" Figures show the first {MOST_PANELS} tasks; choose others with --where."
    return text
