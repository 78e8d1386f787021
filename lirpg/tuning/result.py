"""What tuning found, and the tests that it rests on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import stats

from lirpg.runs.terminal import rounded
from lirpg.tuning.candidates import Weights

FORMAT_VERSION = 1
SIGNIFICANT = 4.0  # standard errors, which is many because the largest of a whole run is taken
Effect = Literal["helps", "harms", "cannot be told from noise"]


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float
    confidence: float

    def __str__(self) -> str:
        return f"{rounded(self.mean)} [{rounded(self.low)}, {rounded(self.high)}]"


def interval(
    scores: Sequence[float], less: Sequence[float] = (), confidence: float = 0.95
) -> Interval:
    """Student's interval of a mean, or Welch's of a difference. A few seeds defeat a bootstrap."""
    samples = [np.array(sample) for sample in (scores, less) if len(sample)]
    mean = float(np.mean(scores) - (np.mean(less) if len(less) else 0))
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    if not (variance := variances.sum()):
        return Interval(mean, mean, mean, confidence)
    freedom = 1 / ((variances / variance) ** 2 / [len(sample) - 1 for sample in samples]).sum()
    low, high = stats.t.interval(confidence, freedom, mean, variance**0.5)
    return Interval(mean, float(low), float(high), confidence)


@dataclass(frozen=True)
class Finding:
    """Of one term, over the learning runs."""

    effect: Effect
    own: float
    lowest: float  # of the weights that those runs ended with
    highest: float
    correlation: float | None  # of the term's sum over an episode with the objective
    significance: float  # that, in standard errors


def finding(
    own: float, weights: pd.DataFrame, correlations: pd.DataFrame, errors: pd.DataFrame
) -> Finding:
    """Each table has a row for each step, and a column for each run.

    Real returns and the weight's move must agree, since either alone can mislead. Returns are read
    where they were clearest: a harmful term stops showing once its weight has been lowered.
    """
    known, ends = correlations.where(errors > 0), weights.ffill().iloc[-1].fillna(own)
    pooled = (known.sum(axis=1) / errors.pow(2).sum(axis=1) ** 0.5).fillna(0)
    step, sign = pooled.abs().idxmax(), np.sign(own or ends.median())
    lowered = sign * ends.median() < abs(own) / 1.5
    effect: Effect = "cannot be told from noise"
    if abs(pooled[step]) > SIGNIFICANT and (sign * pooled[step] < 0) == lowered:
        effect = "harms" if lowered else "helps"
    correlation = float(known.loc[step].mean()) if known.loc[step].notna().any() else None
    lowest, highest = float(ends.min()), float(ends.max())
    return Finding(effect, own, lowest, highest, correlation, float(pooled[step]))


@dataclass(frozen=True)
class Tuned:
    path: Path
    own: Weights
    candidate: Weights  # the best of the search, which was then tested beside `own`
    seeds: list[int]  # of that test
    scores: dict[str, list[float]]  # on those seeds, for "own" and "candidate"
    difference: Interval
    terms: dict[str, Finding]
    search: list[tuple[Weights, float]]  # every candidate, with its score on one other seed
    steps: int
    broken: dict[str, list[str]]  # the limits that "own" and "candidate" did not hold, in words

    @property
    def verdict(self) -> Literal["better", "keep"]:
        cheats = len(self.broken["candidate"]) > len(self.broken["own"])
        return "better" if self.difference.low > 0 and not cheats else "keep"

    @property
    def weights(self) -> Weights:
        """Those that are recommended."""
        return self.candidate if self.verdict == "better" else self.own

    @property
    def reason(self) -> str:
        own, candidate = (rounded(float(np.mean(self.scores[k]))) for k in ("own", "candidate"))
        if len({*self.scores["own"], *self.scores["candidate"]}) == 1:
            return f"Every run of the test scores {own}, so it shows nothing. Train for longer."
        test = (
            f"In fresh runs on {len(self.seeds)} new seeds, the best weights that were found "
            f"score {candidate}, and yours {own}. The gain is {self.difference}, with a "
            f"{self.difference.confidence:.0%} interval"
        )
        limits = [
            f" With {whose} weights, {breach}."
            for arm, whose in (("candidate", "those"), ("own", "your"))
            for breach in self.broken[arm]
        ]
        held = "." if self.difference.low > 0 else ", so it did not hold up."
        return test + held + "".join(limits)

    def as_json(self) -> dict[str, Any]:
        scores = {
            name: asdict(interval(values)) | {"values": values, "weights": getattr(self, name)}
            for name, values in self.scores.items()
        }
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "weights": self.weights,
            "steps": self.steps,
            "broken_limits": self.broken,
            "seeds": self.seeds,
            "scores": scores | {"difference": asdict(self.difference)},
            "terms": {name: asdict(found) for name, found in self.terms.items()},
            "search": [{"weights": weights, "score": score} for weights, score in self.search],
        }

    def __str__(self) -> str:
        weights = ", ".join(f"{name} {weight:g}" for name, weight in self.weights.items())
        return (
            f"{self.verdict}: {weights}\n{self.reason}\n"
            f"The config is {self.path / 'config.yaml'}, and the page is {self.path / 'index.html'}"
        )
