"""A comparison as files: the page, the figures and the tables."""

from lirpg.reports import page, report_tables, terms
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
    settings = report_tables.settings_table(comparison)
    differing = page.folded("Settings that differ", settings.html())
    listed = "runs.csv, written beside this page, lists every run with its score and commit."
    shown = tables | {"scores": tables["results"], "weights": tables["terms"]}
    parts = [
        page.element("p", _overview(comparison)),
        page.warning_box(comparison.warnings),
        *page.sections(_texts(comparison), figures, **shown),
        page.section("What was compared", listed, differing if len(settings.header) > 2 else ""),
    ]
    return page.page("report", title, parts)


def _texts(comparison: Comparison) -> dict[str, tuple[str, str]]:
    """Each figure's heading and caption."""
    metric, reference = comparison.options.scored, comparison.options.reference
    score = _SCORES.get(metric, f"the last {metric} that it logged, and higher counts as better")
    stretched = "scaled so that its worst run here is 0 and its best is 1"
    scale = f"divided by the mean of {reference}" if reference else stretched
    weights, shares = terms.SECTIONS["weights"], terms.SECTIONS["shares"]
    return {
        "curves": (
            "Learning curves",
            f"A run's score is {score}. Lines are the interquartile mean (IQM) over seeds, and "
            "bands are 95% bootstrap intervals over seeds at each step.",
        ),
        "scores": (
            "Final scores",
            "Dots are seeds, ticks are their IQM, and bars are its 95% bootstrap interval. With "
            "fewer than 10 seeds, such intervals miss the truth well over 5% of the time.",
        ),
        "lives": (
            "Within a life",
            "The return of each episode of a life, over a run's last 100 whole lives. Lines are "
            "IQMs over seeds. In these runs, the final return is the mean episode of those lives.",
        ),
        "improvement": (
            "Probability of improvement",
            f"The chance that a run beats a run of {comparison.baseline} on the same task, "
            "averaged over the tasks that both have. Ties count half, and 0.5 is no difference.",
        ),
        "aggregate": (
            "Across tasks",
            f"Each task's scores are {scale}. "
            "The IQM pools all tasks, and its interval resamples seeds within each task.",
        ),
        "weights": (weights[0], f"{weights[1]} Lines are IQMs over seeds."),
        "shares": (shares[0], f"{shares[1]} These are means over seeds."),
    }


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
