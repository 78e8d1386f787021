"""Learn intrinsic rewards by meta-gradient (LIRPG), beside the baselines that it is judged by."""

import importlib
from typing import TYPE_CHECKING, Any

from lirpg import tasks

if TYPE_CHECKING:
    from lirpg import meta
    from lirpg.agent import RewardWrapper, load
    from lirpg.checks.gradient_flow import check_gradients
    from lirpg.config import load_config
    from lirpg.errors import Interrupted, RunError, Stopped, UsageError
    from lirpg.learners.deterministic import invert_gradients
    from lirpg.metagrad.base import MetaLearner
    from lirpg.metagrad.search import Search
    from lirpg.reports.frames import load_metrics, load_runs
    from lirpg.rewards import RewardSource, Term
    from lirpg.tasks.base import Family, Task
    from lirpg.training import resume, train, train_together
    from lirpg.tuning import tune

__version__ = "0.2.0"
__all__ = [
    "Family",
    "Interrupted",
    "MetaLearner",
    "RewardSource",
    "RewardWrapper",
    "RunError",
    "Search",
    "Stopped",
    "Task",
    "Term",
    "UsageError",
    "check_gradients",
    "invert_gradients",
    "load",
    "load_config",
    "load_metrics",
    "load_runs",
    "meta",
    "resume",
    "tasks",
    "train",
    "train_together",
    "tune",
]

# Names are imported on first use, so that `lirpg --help` and `lirpg config` do not load torch.
_HOMES = {
    "Family": "tasks.base",
    "Interrupted": "errors",
    "MetaLearner": "metagrad.base",
    "RewardSource": "rewards",
    "RewardWrapper": "agent",
    "RunError": "errors",
    "Search": "metagrad.search",
    "Term": "rewards",
    "Stopped": "errors",
    "Task": "tasks.base",
    "UsageError": "errors",
    "check_gradients": "checks.gradient_flow",
    "invert_gradients": "learners.deterministic",
    "load": "agent",
    "load_config": "config",
    "load_metrics": "reports.frames",
    "load_runs": "reports.frames",
    "resume": "training",
    "train": "training",
    "train_together": "training",
    "tune": "tuning",
}


def __getattr__(name: str) -> Any:
    if name == "meta":
        return importlib.import_module("lirpg.meta")
    if name in _HOMES:
        return getattr(importlib.import_module(f"lirpg.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'lirpg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
