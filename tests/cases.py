"""One tiny config for each way to train."""

import pytest

from tests import tools
from tests.lifetimes import families
from tests.tools import DDPG, LIRPG

ADVICE = {"env.id": "lirpg/AdvisedCartPole-v0", "env.kwargs": {"max_episode_steps": 11}}
PENDULUM = {"env.id": "lirpg/Pendulum-v1", "env.kwargs": {"max_episode_steps": 13}}
SAC = {"algo": "sac", "sac.hidden": [8, 8], "sac.batch_size": 8, "sac.warmup_steps": 20}
SEARCH = {"meta.population": 3, "meta.interval": 16, "total_steps": 480}
MINATAR = {"env.id": "MinAtar/Breakout-v1"}
CASES = {
    "ppo-weights": ADVICE | {"terms.good.learn": True, "terms.bad.learn": "state"},
    "ppo-logged": ADVICE | LIRPG | {"env.log": ["good"]},
    "ppo-unroll": LIRPG | {"meta.reward_every": 2, "meta.unroll": 2, "meta.outer_data": "held_out"},
    "ppo-redistribute": PENDULUM | LIRPG | {"env.reward_delay": 3, "meta.redistribute": True},
    "ppo-bonuses": {f"terms.{kind}.kind": kind for kind in ("rnd", "count", "re3", "e3b")},
    "a2c-cnn": LIRPG | MINATAR | {"algo": "a2c", "meta.unroll": 2},
    "ppo-memory": LIRPG | {"network.memory": "lstm", "meta.estimator": "implicit"},
    "a2c-es": ADVICE | {"algo": "a2c", "meta.learn": "gamma", "meta.estimator": "es"} | SEARCH,
    "a2c-memory": ADVICE | {"algo": "a2c", "network.memory": "gru", "terms.good.learn": True},
    "td3": DDPG | LIRPG | {"algo": "td3"},
    "sac": PENDULUM | SAC | LIRPG,
}
LIVES = {"lives": {}, "lives-gymnasium": families.OWN | families.MLP}


def config(name, *layers, **keys):
    if name == "a2c-cnn":
        pytest.importorskip("minatar")
    if name in LIVES:
        return families.tiny(LIVES[name], {"compile": False}, *layers, **keys)
    return tools.tiny(CASES[name], *layers, **keys)
