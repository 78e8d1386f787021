"""One point of a sweep: its values, its config, and the folder that it always comes back to."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lirpg.config import Config, flatten, settings
from lirpg.config.settings import is_bookkeeping
from lirpg.errors import UsageError
from lirpg.runs.folder import RunFolder
from lirpg.sweeps.sweep_file import METRICS, Sweep

_DEFAULTS = flatten(Config().model_dump())


@dataclass(frozen=True)
class Trial:
    label: str  # the values that vary, for people
    config: Config
    path: Path
    exported: dict[str, Any] | None = None  # its summary, if an export already holds the run

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def log(self) -> Path:
        return self.path / "output.log"

    def summary(self) -> dict[str, Any]:
        """Empty before the run starts. Damage is left for the run's own resume to explain."""
        if self.exported is not None:
            return self.exported
        try:
            return RunFolder(self.path).read_summary()
        except (UsageError, OSError):
            return {}

    def finished(self) -> bool:
        return self.summary().get("status") == "finished"

    def score(self, metric: str) -> float | None:
        summary = self.summary()
        value = summary.get(METRICS[metric]) if summary.get("status") == "finished" else None
        return value if isinstance(value, int | float) and math.isfinite(value) else None


def make_trial(sweep: Sweep, values: Mapping[str, Any], out: Path) -> Trial:
    label = " ".join(f"{key}={_printable(values[key])}" for key in sweep.varied)
    with blame(label):
        config = sweep.config(values)
        if sweep.method == "bayes" and sweep.metric == "eval/return" and not config.eval_every:
            raise UsageError("the metric is eval/return, so eval_every cannot be 0.")
    path = out / folder_name(flatten(config.model_dump()), sweep.varied)
    return Trial(label or path.name, config.model_copy(update={"run_dir": str(path)}), path)


@contextmanager
def blame(label: str) -> Iterator[None]:
    """Say at which point of the sweep a UsageError arose."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"at {label}: {error}" if label else str(error)) from None


def _printable(value: Any) -> str:
    return str(value) if str(value).isprintable() else repr(value)


def folder_name(flat: dict[str, Any], varied: list[str]) -> str:
    """Named for what the run does, not for its place in the file, so that a sweep can grow."""
    # Keys such as `compile` do not change what is learned, but whoever varies one wants both runs.
    wanted = {k: flat[k] for k in varied if k in flat and is_bookkeeping(k)}
    # Defaults are left out, so that a release with a new key still finds the old folders.
    identity = {
        key: value
        for key, value in (settings(flat) | wanted).items()
        if key != "seed" and (key not in _DEFAULTS or value != _DEFAULTS[key])
    }
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
    task = re.sub(r"[^A-Za-z0-9-]+", "_", flat["env.id"])[-60:].strip("_-") or "env"
    return f"{task}-{flat['algo']}-{flat['intrinsic.kind']}-{digest}-seed{flat['seed']}"
