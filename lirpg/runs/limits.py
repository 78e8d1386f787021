"""Whether a run ended within the `at_most` and `at_least` of its terms."""

from statistics import fmean

from lirpg.config import Config
from lirpg.runs.folder import RunFolder
from lirpg.runs.series import read_metrics

_TOLERANCE = 0.1  # of a limit


def broken_limits(folder: RunFolder, config: Config) -> list[str]:
    """In words, for each term whose mean over the last fifth of the steps is beyond its limit."""
    limited, found = {name: term for name, term in config.terms.items() if term.limited}, []
    logged = read_metrics(folder.path, "terms/.*/mean") if limited else {}
    for name, term in limited.items():
        steps, means = logged[f"terms/{name}/mean"]
        mean = fmean(means[steps > 0.8 * steps[-1]])
        for key, sign, limit in (("at_most", 1, term.at_most), ("at_least", -1, term.at_least)):
            if limit is not None and sign * (mean - limit) > _TOLERANCE * abs(limit):
                found.append(f"{name} has a mean of {mean:.3g}, against {key}={limit:g}")
    return found
