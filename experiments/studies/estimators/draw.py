"""The table of estimators on the weights' tasks, from the committed results."""

import numpy as np

from experiments.studies.cells import with_t_interval
from experiments.studies.estimators import run
from experiments.studies.weights import draw as weights
from experiments.studies.weights.run import rows
from lirpg.reports.tables import Table

TITLES = weights.TASKS | {
    "advice": ("CartPole with advice", "", 0),
    "advice-long": ("The same, eight times as long", "", 0),
}


def table() -> Table:
    """The frozen weights' score, and each estimator's gain over them, paired by seed."""
    found: dict[str, dict[str, np.ndarray]] = {}
    for task in run.TASKS:
        scores = weights.scores(task, "scrambled")
        found[task] = {"frozen": scores.frozen.to_numpy(), "unroll": scores.learned.to_numpy()}
    for row in rows(run.RESULTS):
        found.setdefault(row["task"], {})[row["arm"]] = np.array(row["scores"])
    lines = []
    for task, arms in found.items():
        (title, _, decimals), frozen = TITLES[task], arms["frozen"]
        gains = [weights.gain(arms[arm] - frozen, decimals) for arm in run.ARMS[1:]]
        lines.append([title, with_t_interval(frozen, decimals), *gains])
    return Table(["Task", "Frozen", *run.ARMS[1:]], lines, range(1, 1 + len(run.ARMS)))
