"""Tiny configs, and ways to compare two runs."""

import json
from collections import deque
from contextlib import closing

import numpy as np
import torch

import lirpg
from lirpg.compilation import Program
from lirpg.compilation.cache import digest
from lirpg.engine.building import open_envs, rehearse
from lirpg.engine.iteration import iteration
from lirpg.members import Members
from lirpg.runs import checkpoint
from lirpg.training.preparing import state_for
from lirpg.trees import mapped

TINY = {
    "total_steps": 160,
    "compile": False,
    "log_every": 48,
    "eval_every": 0,
    "eval_episodes": 1,
    "network.hidden": [8],
    "env.num_envs": 2,
    "ppo.rollout_steps": 8,
    "ppo.minibatch_size": 4,
    "ppo.epochs": 2,
    "a2c.rollout_steps": 8,
    "ddpg.hidden": [8, 8],
    "ddpg.batch_size": 8,
    "ddpg.warmup_steps": 20,
    "ddpg.buffer_size": 100,
}
LIRPG = {"intrinsic.kind": "lirpg", "intrinsic.weight": 0.5}
DDPG = {"algo": "ddpg", "env.id": "Pendulum-v1", "env.kwargs": {"max_episode_steps": 13}}
# A check learns from 64 steps, and an off-policy learner updates after each. With these keys it is
# quicker, but takes its finite differences before any update.
SELDOM = {"ddpg.update_every": 8, "sac.update_every": 8}


def tiny(*layers, **keys):
    merged = dict(TINY)
    for layer in (*layers, keys):
        merged |= layer
    return lirpg.load_config(None, merged)


def flags(*layers):
    merged = dict(TINY)
    for layer in layers:
        merged |= layer
    return [f"--{key}={value}" for key, value in merged.items()]


def trained(config, updates, steps=None):
    """The state after `updates` iterations, and the next rollout, of `steps` steps."""
    state = state_for(config)
    with closing(open_envs(state)) as collector:
        state.start(0)
        for _ in range(updates):
            iteration(state)
        return state, collector.collect(state.learner, steps or state.learner.rollout_steps).rollout


def only(tree):
    """The row of a run's one member."""
    return mapped(lambda x: x[0], tree)


def program_of(function, *arguments, compiled=None):
    """A program of one member, with its traced graph and inputs."""
    program = Program(Members([tiny(device=arguments[0].device.type)]), [function])
    trace = program.trace(mapped(lambda x: x[None], arguments), 0)
    if compiled is not None:
        program.prepare([trace], compiled)
    return (lambda *own: only(program(*mapped(lambda x: x[None], own)))), *trace


def digests(config):
    """Of the graph of each program that training calls."""
    return {p.name: digest(*p.trace(args, 0)) for p, args in rehearse(state_for(config))}


def metrics(path):
    rows = map(json.loads, (path / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in row.items() if not k.startswith("time/")} for row in rows]


def weights(run):
    models = checkpoint.read(run.path / "checkpoint.pt")["learner"]["models"]
    return torch.cat([x.flatten() for model in models.values() for x in model["weights"].values()])


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if key != "config"}
    if isinstance(value, list | tuple | deque):
        return [comparable(item) for item in value]
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    return np.asarray(value).tobytes() if isinstance(value, torch.Tensor | np.ndarray) else value


def assert_same_run(one, other):
    assert (one / "episodes.csv").read_text() == (other / "episodes.csv").read_text()
    assert metrics(one) == metrics(other)
    first, second = (checkpoint.read(path / "checkpoint.pt") for path in (one, other))
    for part in ("learner", "collector", "scores", "averages", *["others"] * ("others" in first)):
        assert comparable(first[part]) == comparable(second[part]), part


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
