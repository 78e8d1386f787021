"""The function that a script gives to `train`."""

import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any

from lirpg.agent import Agent

Callback = Callable[..., Any]


def call(callback: Callback, metrics: dict[str, float], agent: Agent) -> dict[str, float]:
    """The metrics that it adds, by writing to its first argument or by returning a dict."""
    given = dict(metrics)
    result = callback(given, agent) if _wants_agent(callback) else callback(given)
    added: dict[str, Any] = {name: value for name, value in given.items() if name not in metrics}
    if isinstance(result, Mapping):
        added |= {name: value for name, value in result.items() if name not in metrics}
    found = {name: v.item() if getattr(v, "shape", None) == () else v for name, v in added.items()}
    return {str(name): float(v) for name, v in found.items() if isinstance(v, numbers.Real)}


def _wants_agent(callback: Callback) -> bool:
    """Only a second argument with no default counts, so `print` and `wandb.log` get just one."""
    try:
        inspect.signature(callback).bind(None)
    except TypeError:
        return True
    except ValueError:  # a built-in with no signature
        pass
    return False
