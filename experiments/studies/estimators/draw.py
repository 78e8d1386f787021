"""The table of estimators on the weights' tasks, from the committed results."""

import numpy as np

from experiments.studies.estimators import run
from experiments.studies.weights import draw as weights
from experiments.studies.weights.run import rows
from lirpg.reports.tables import Table

TITLES = weights.TASKS | {
    "advice": ("CartPole with advice", "", 0),
    "advice-long": ("The same, eight times as long", "", 0),
}


def table() -> Table:
    """Each other estimator's lead over `unroll`, paired by seed."""
    found: dict[str, dict[str, np.ndarray]] = {}
    for task in run.TASKS:
        found[task] = {"unroll": weights.scores(task, "scrambled").learned.to_numpy()}
    for row in rows(run.RESULTS):
        found.setdefault(row["task"], {})[row["arm"]] = np.array(row["scores"])
    lines, others = [], [arm for arm in run.ARMS if arm not in ("frozen", "unroll")]
    for task, arms in found.items():
        title, _, decimals = TITLES[task]
        leads = (weights.gain(arms[arm] - arms["unroll"], decimals) for arm in others)
        lines.append([title, *leads])
    header = ["Task", *(f"{arm} less unroll" for arm in others)]
    return Table(header, lines, range(1, len(header)))
