"""The table of the learned γ, from the committed results."""

import numpy as np
import pandas as pd
from scipy import stats

from experiments.studies.cells import with_t_interval
from experiments.studies.discount import run
from lirpg.reports.tables import Table


def won_back(low: np.ndarray, best: np.ndarray, learned: np.ndarray) -> float:
    return (np.mean(learned) - np.mean(low)) / (np.mean(best) - np.mean(low))


def table() -> Table:
    lines = []
    for task, arms in pd.read_json(run.RESULTS, lines=True, dtype=False).groupby(
        "task", sort=False
    ):
        returns = arms.set_index("arm").returns
        best = max(run.FIXED, key=lambda gamma: np.mean(returns[str(gamma)]))
        three = [returns[arm] for arm in ("frozen", str(best), "learned")]
        ends = stats.bootstrap(three, won_back, method="percentile", rng=0).confidence_interval
        share = "{:.0%} [{:.0%}, {:.0%}]".format(won_back(*three), *ends)
        low, fixed, learned = (with_t_interval(own, 0) for own in three)
        last = np.median(arms.set_index("arm").ends["learned"])
        title = task.removeprefix("lirpg/")
        lines.append([title, low, f"{fixed}, at {best}", learned, share, f"{last:.3f}"])
    header = ["Task", f"Frozen at {run.START}", "Best fixed", "Learned", "Gap won back", "Last γ"]
    return Table(header, lines, range(1, len(header)))
