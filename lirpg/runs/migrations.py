"""From each older format of checkpoints and reward snapshots to the next."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from lirpg.config.stored import stored_config

Saved = dict[str, Any]


def migrated(saved: Saved) -> Saved:
    for version in sorted(_FROM):
        if saved["format_version"] == version:
            saved = _FROM[version](saved) | {"format_version": version + 1}
    return saved


def _from_1(saved: Saved) -> Saved:
    """Format 1 had one slot for an intrinsic reward, and one for `meta.redistribute`."""
    if "learner" not in saved:
        return _snapshot(saved)
    learner = dict(saved["learner"])
    slots = {"extrinsic": learner.pop("decomposition", None), "intrinsic": learner.pop("intrinsic")}
    learner["reward"] = {"terms": {name: _term(slot) for name, slot in slots.items() if slot}}
    *learner["streams"], outer = learner["streams"]
    if "replay" in learner and "paid" in learner["replay"]:
        learner["replay"]["reward"] = learner["replay"].pop("paid")
    if eta := learner["models"].get("eta"):
        weights = eta["weights"].items()
        eta["weights"] = {re.sub(r"^reward\.", "reward.terms.0.network.", k): x for k, x in weights}
        eta["start"] = None
        learner["meta"] = {
            "stream": outer,
            "compared": -1,
            "unroll": _unroll(learner.pop("unroll", None)),
            "target": learner.get("targets", {}).pop("extrinsic_critic", None),
        }
    return saved | {"learner": learner}


def _snapshot(saved: Saved) -> Saved:
    """A redistributed reward kept the normaliser's factor among its weights."""
    weights = dict(saved["weights"])
    ours = {"unit", "scale"} < set(weights) and any(k.startswith("network.head.") for k in weights)
    scale = float(weights.pop("scale")) if ours else 1.0
    return saved | {"weights": weights, "scale": scale, "gate": None, "unit": 0.0}


def _term(slot: Saved) -> Saved:
    state, kind = slot["memory"], slot["config"]["intrinsic"]["kind"]
    if kind == "redistribute":
        obs, moments = state["obs"], slot["normalizer"]
        if "keeps_raw" not in state and moments["enabled"] and obs.size:
            obs = (obs * np.sqrt(moments["var"] + 1e-8) + moments["mean"]).astype(obs.dtype)
        state = {
            "optimizer": state["optimizer"],
            "rng": state["rng"],
            "steps": (obs, state["action"], state["seen"], state["owed"]),
            "windows": (state["opened"], state["windows"], state["rates"]),
        }
    config = {"config": stored_config(slot["config"])}
    return _snapshot(slot) | {"state": state, "memory": None, "weight": None} | config


def _unroll(unroll: Any) -> Any:
    """A2C's stored rollouts. Their advantages held the extrinsic reward, so here that is 0."""
    if not unroll:
        return None
    (anchor, stored), rollouts = unroll, []
    for (*samples, advantage), (obs, action, decay, value, _), lr in stored:
        seen, taken = (x.unflatten(0, decay.shape) for x in (obs, action))
        zeros, never = torch.zeros_like(decay), torch.zeros_like(decay, dtype=torch.bool)
        steps: Any = {"intrinsic": ((seen, taken, seen, zeros, never, never, {}, None, None), None)}
        inputs: Any = steps, {"extrinsic": zeros}, {}, None, None, None
        extrinsic = obs, *samples[1:3], value, advantage
        rollouts.append(((tuple(samples), extrinsic, (inputs,), (decay,)), lr))
    return anchor, rollouts


def _from_2(saved: Saved) -> Saved:
    """Format 2 kept no evidence on the terms, so its weights go on as if they were the user's."""
    if "learner" not in saved:
        return saved
    reward = saved["learner"]["reward"] | {"weighting": None}
    return saved | {"learner": saved["learner"] | {"reward": reward}}


_FROM: dict[int, Callable[[Saved], Saved]] = {1: _from_1, 2: _from_2}
