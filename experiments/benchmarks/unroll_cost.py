"""Processor time and graph memory of one eager meta-step, as the unroll or the rollout grows.

python experiments/benchmarks/unroll_cost.py
"""

import time
from contextlib import closing

import torch
from torch import Tensor

import lirpg
from lirpg.engine.building import examples, open_envs
from lirpg.training.preparing import state_for


def cost(preset: str, settings: dict[str, int]) -> str:
    config = lirpg.load_config(preset, {"intrinsic.kind": "lirpg", **settings})
    state = state_for(config)
    with closing(open_envs(state)) as collector:
        state.start(0)
        rollout = collector.collect(state.learner, state.learner.rollout_steps).rollout
    state.meta.probed = []  # so that each meta-step is a call of its own
    found = examples(state, rollout)
    program, arguments = next(e for e in found if e[0].name.startswith("meta"))
    saved: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        program(*arguments)
    times = []
    for _ in range(5):
        started = time.process_time()
        program(*arguments)
        times.append(time.process_time() - started)
    size = sum(x.untyped_storage().nbytes() for x in saved.values())
    return f"{min(times) * 1e3:.0f} ms, {size / 1e6:.1f} MB"


if __name__ == "__main__":
    torch.set_num_threads(1)
    for preset in ("quickstart", "a2c/cartpole", "ddpg/pendulum"):
        print(preset, *(cost(preset, {"meta.unroll": k}) for k in (1, 4, 16)), sep=" | ")
    print("paper/mujoco", cost("paper/mujoco", {}), sep=" | ")
    for key, tenfold in (("ppo.rollout_steps", 20_480), ("env.num_envs", 10)):
        print(key, cost("paper/mujoco", {key: tenfold, "ppo.minibatch_size": 640}), sep=" | ")
