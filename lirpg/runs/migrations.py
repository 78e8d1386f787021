"""From each older format of checkpoints and reward snapshots to the next."""

import re
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box

from lirpg import seeding
from lirpg.config import Config
from lirpg.config.stored import stored_config
from lirpg.envs.carried import as_first_reset
from lirpg.envs.spaces import space_from
from lirpg.envs.tensor_spaces import leaves as leaves_of
from lirpg.networks.images import if_large_enough
from lirpg.trees import leaves

Saved = dict[str, Any]


def migrated(saved: Saved, config: Callable[[], Config]) -> Saved:
    """`config` reads the run's own. A reward snapshot has no need of it."""
    if saved["format_version"] == 1:
        saved = _from_1(saved, config()) if "learner" in saved else _snapshot(saved)
    if saved["format_version"] <= 2 and "learner" in saved:
        saved = _from_2(saved, config())
    return saved


def _spaces(saved: Saved) -> Saved:
    """Where no order of channels is recorded, only a Box of three axes had a CNN."""
    if "channels" not in saved:
        parts = leaves_of(space_from(saved["observation_space"]))
        shape = parts[()].shape if isinstance(parts.get(()), Box) else ()
        order = "none"
        if shape and len(shape) == 3:
            order = if_large_enough(shape, last=shape[0] == shape[1] or shape[2] <= shape[0])
        saved = saved | {"channels": [order] * len(parts)}
    return {"keys": None} | saved


def _origin(learner: Saved, config: Config) -> Saved:
    """A checkpoint with no origin holds its settings only if it has a reward of its own."""
    own = {} if config.intrinsic.load_from else learner["reward"]["terms"].get("intrinsic", {})
    return {"settings": own["config"]} if own else {}


def _from_1(saved: Saved, config: Config) -> Saved:
    """Format 1 had one slot for an intrinsic reward, and one for `meta.redistribute`."""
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
            "unroll": _unroll(learner.pop("unroll", None), config),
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


def _unroll(unroll: Any, config: Config) -> Any:
    """A2C's stored rollouts. Their advantages held the extrinsic reward, so here that is 0."""
    if not unroll:
        return None
    (anchor, stored), rollouts = unroll, []
    weights = torch.tensor([term.weight for term in config.all_terms.values()])
    for (*samples, advantage), (obs, action, decay, value, _), lr in stored:
        seen, taken = (x.unflatten(0, decay.shape) for x in (obs, action))
        zeros, never = torch.zeros_like(decay), torch.zeros_like(decay, dtype=torch.bool)
        steps: Any = {"intrinsic": ((seen, taken, seen, zeros, never, never, {}, None, None), None)}
        inputs: Any = steps, {"extrinsic": zeros}, {}, weights, None, None
        extrinsic = obs, *samples[1:3], value, advantage
        rollouts.append(((tuple(samples), extrinsic, (inputs,), (decay,)), lr))
    return anchor, rollouts


def _from_2(saved: Saved, config: Config) -> Saved:
    learner, collector = dict(saved["learner"]), saved["collector"]
    if "statistics" in learner["reward"]:
        learner["reward"] = _reward(learner["reward"])
    if (eta := learner["models"].get("eta")) and eta.get("pending", 0) is None:
        eta["pending"] = 0.0
    learner["meta"] = _stored_rollouts(learner.get("meta", {}))
    curves = deque((curve.tolist() for curve in collector.get("latest", ())), 100)
    if config.lifetime.episodes:
        collector = _lives(collector, learner, config)
    for term in learner["reward"]["terms"].values():
        term["spaces"] = _spaces(term["spaces"])
    new = {"learner": learner, "collector": _collector(collector, config)}
    new |= {
        "spaces": _spaces(saved["spaces"]),
        "logs": {"sums": None, "outcomes": ()} | saved["logs"],
    }
    return (
        {"origin": _origin(learner, config)}
        | saved
        | new
        | {"scores": {"waiting": [], "curves": curves}}
    )


def _reward(reward: Saved) -> Saved:
    """Format 2 kept no evidence on the terms, so its weights go on as if they were the user's."""
    weights = np.array([term["weight"] for term in reward["terms"].values()])
    evidence = dict.fromkeys(("carried", "episodes", "weight", "products", "noise"), 0)
    evidence |= {"deviations": 0, "varied": 0, "waiting": np.zeros((0, 3 + len(weights)))}  # type: ignore[dict-item]
    weighting: Saved = dict.fromkeys(("surest", "rounds", "steps", "sums"), 0)
    weighting |= {"start": weights, "base": weights, "evidence": evidence}
    weighting["limits"] = {"integral": 0, "multipliers": 0}
    returns, windows = reward["statistics"]["moments"]
    statistics = reward["statistics"] | {"returns": returns, "windows": windows}
    return reward | {"weighting": weighting, "statistics": statistics}


def _stored_rollouts(meta: Saved) -> Saved:
    """A2C's held the advantages A of a reward of 0, so −V(s) takes the part of their increments."""
    anchor, stored = meta.get("unroll") or (None, ())
    rollouts = []
    for (samples, extrinsic, (inputs,), (decay,)), lr in stored:
        advantage = samples[4].view_as(decay)
        values = decay * advantage.roll(-1, 0) - advantage, 0 * decay, decay > 0
        data = samples[:4], extrinsic[4], values, inputs, extrinsic[0], extrinsic[3]
        rollouts.append(tuple(leaves((data, lr))))
    return meta | {"anchor": anchor, "stored": tuple(rollouts)}


def _collector(saved: Saved, config: Config) -> Saved:
    names = "total", "length", "discounted", "held", "waited"
    accounts = dict(zip(names, zip(*saved["accounts"], strict=True), strict=True))
    accounts |= {"steps": saved["steps"], "returns": saved["returns"]}
    envs, (ended, seen) = saved["envs"], saved.get("awaited", (0, ()))
    if isinstance(envs, list) and not config.lifetime.episodes:
        envs = [own | {"carried": _carried(own, config.seed, i)} for i, own in enumerate(envs)]
    keys = {"seen": seen, "steady": [], "successes": 0, "judged": False}
    return keys | {"accounts": accounts, "ended": ended, "envs": envs}


def _carried(snapshot: Saved, seed: int, index: int) -> Saved:
    """A copy's snapshot held at most a family's state, and the run's seed gives the rest."""
    life = None if snapshot.get("life") is None else {"0.state": snapshot["life"]}
    return as_first_reset(seeding.integer(seed, "env", index, 0), snapshot["episode"] + 1, life)


def _lives(saved: Saved, learner: Saved, config: Config) -> Saved:
    """Lifetimes had no collector. This moves each part of a life to its place in `learner`."""
    world, clock, owed, left, params, *rest = saved["lives"]
    moments = [
        rest.pop(0) for _ in range({"sgd": 0, "rmsprop": 1, "adam": 3}[config.a2c.optimizer])
    ]
    terms = learner["reward"]["terms"].items()
    memories = {name: None if term["memory"] is None else rest.pop(0) for name, term in terms}
    returns, totals, slots = saved["returns"], saved["totals"], np.arange(len(left))
    cohort = {"left": left.long().numpy(), "returns": returns, "places": slots + len(slots)}
    cohort["totals"] = totals
    learner["meta"] = {"memories": memories, "critic": rest[0] if rest else None, "cohorts": cohort}
    learner |= {"agents": (params, moments), "streams": (saved["stream"], learner["streams"][1])}
    so_far = returns[slots, -cohort["left"]] + owed.numpy()
    accounts = list(
        zip(so_far, clock.tolist(), 0 * so_far, owed.tolist(), clock.tolist(), strict=True)
    )
    copies = saved["world"] and [life | {"carried": {}} for life in saved["world"]]
    return {
        "steps": learner["steps"],
        "accounts": accounts,
        "returns": {"count": 0, "mean": 0.0, "var": 1.0},
        "awaited": (0, saved["seen"]),
        "envs": copies or (world, clock.long()),
    }
