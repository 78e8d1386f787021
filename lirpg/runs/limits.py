"""Whether a run ended within the `at_most` and `at_least` of its terms."""

import json
from statistics import fmean

from lirpg.config import Config
from lirpg.runs.folder import RunFolder

_TOLERANCE = 0.1  # of a limit


def broken_limits(folder: RunFolder, config: Config) -> list[str]:
    """In words, for each term whose mean over the last fifth of the steps is beyond its limit."""
    limited, found = {name: term for name, term in config.terms.items() if term.limited}, []
    rows = list(map(json.loads, folder.metrics.read_bytes().splitlines())) if limited else []
    for name, term in limited.items():
        logged = [row for row in rows if f"terms/{name}/mean" in row]
        last = [row for row in logged if row["step"] > 0.8 * logged[-1]["step"]]
        mean = fmean(row[f"terms/{name}/mean"] for row in last)
        for key, sign, limit in (("at_most", 1, term.at_most), ("at_least", -1, term.at_least)):
            if limit is not None and sign * (mean - limit) > _TOLERANCE * abs(limit):
                found.append(f"{name} has a mean of {mean:.3g}, against {key}={limit:g}")
    return found
