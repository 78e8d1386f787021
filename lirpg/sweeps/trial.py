"""One point of a sweep: its values, its config, and the folder that it always comes back to."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lirpg.config import Config, flatten, settings
from lirpg.config.settings import is_bookkeeping
from lirpg.config.stored import defaults
from lirpg.errors import UsageError, printable, withheld
from lirpg.runs.folder import RunFolder
from lirpg.runs.identity import Changes
from lirpg.sweeps.history import History, finite
from lirpg.sweeps.hyperband import Hyperband
from lirpg.sweeps.sweep_file import Sweep

# The metrics that summary.json and an export keep, and under which names.
SUMMARISED = {"final_return": "final_return", "eval/return": "eval_return"}


@dataclass(frozen=True)
class Difference:
    """Why the run that has a point's name is not that point."""

    reason: str
    settings: Changes | None = None  # the folder's and the point's, if it is they that differ

    def __str__(self) -> str:
        return self.reason


@dataclass(frozen=True)
class Trial:
    label: str  # the values that vary, for people
    config: Config
    path: Path
    exported: dict[str, Any] | None = None  # its summary, if an export already holds the run
    hyperband: Hyperband | None = None
    difference: Difference | None = None
    notices: tuple[str, ...] = ()  # what loading its config had to say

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
        return RunFolder(self.path).summary_if_readable()

    def status(self) -> str:
        return "different" if self.difference else self.summary().get("status", "new")

    def done(self) -> bool:
        """Whether it has ended as the sweep meant it to."""
        return self.status() in ("finished", "stopped")

    def history(self, metric: str) -> History:
        return History(self.path, metric)

    def score(self, metric: str) -> float | None:
        """The last value of any logged metric, once the run is done."""
        if not self.done():
            return None
        if metric in SUMMARISED:
            return finite(self.summary().get(SUMMARISED[metric]))
        values = self.history(metric).values()
        return values[-1] if values else self.summary().get("scores", {}).get(metric)


def make_trial(sweep: Sweep, values: Mapping[str, Any], out: Path) -> Trial:
    label = " ".join(f"{key}={printable(values[key])}" for key in sweep.varied)
    try:
        with withheld() as notices:
            config, objective = sweep.config(values), sweep.objective
        if objective.steers and objective.name.startswith("eval/") and not config.eval_every:
            raise UsageError(f"the metric is {objective.name}, so eval_every cannot be 0.")
    except UsageError as error:
        raise UsageError(f"at {label}: {error}" if label else str(error)) from None
    path = out / folder_name(flatten(config.model_dump()), sweep.varied)
    config = config.model_copy(update={"run_dir": str(path)})
    return Trial(
        label or path.name, config, path, hyperband=sweep.hyperband, notices=tuple(notices)
    )


def folder_name(flat: dict[str, Any], varied: list[str]) -> str:
    """Named for what the run does, not for its place in the file, so that a sweep can grow."""
    # Keys such as `compile` do not change what is learned, but whoever varies one wants both runs.
    wanted = {k: flat[k] for k in varied if k in flat and is_bookkeeping(k)}
    # Defaults are left out, so that a release with a new key still finds the old folders.
    identity = {
        key: value
        for key, value in (settings(flat) | wanted).items()
        if key != "seed" and (key, value) not in defaults().items()
    }
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
    task = re.sub(r"[^A-Za-z0-9-]+", "_", flat["env.id"])[-60:].strip("_-") or "env"
    return f"{task}-{flat['algo']}-{flat['intrinsic.kind']}-{digest}-seed{flat['seed']}"
