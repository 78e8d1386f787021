"""Steady steps per second of ours and of its peers, with the same sizes, on one core.

python experiments/benchmarks/peers.py [--env=Hopper-v5] [--rounds=5] [--cold] [CASE ...]

Each measurement is a new process, the cases alternate, and the medians are printed. The clock
starts after a first stretch of training, so it leaves out start-up and compilation. Run it on an
idle machine. The peers need the `benchmark` extra.
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

STARTED = time.perf_counter()
# Steps before the clock starts, and steps that it times.
STRETCHES = {
    "ppo": (2048, 4 * 2048),
    "long": (20_480, 20_480),
    "ddpg": (200, 1000),
    "sac": (200, 1000),
    "a2c": (800, 24_000),
}
# The batch and the layers of ddpg/mujoco and sac/mujoco, for the peers.
REPLAY_SIZES = {"ddpg": (64, [400, 300]), "sac": (256, [256, 256])}
SPENT: dict[str, float] = Counter()

Mark = Callable[[int], None]


def _count(owner: Any, method: str, name: str) -> None:
    function = getattr(owner, method)

    def timed(*args: Any) -> Any:
        began = time.perf_counter()
        result = function(*args)
        SPENT[name] += time.perf_counter() - began
        return result

    setattr(owner, method, timed)


def ours(preset: str, overrides: dict[str, Any], algo: str, env: str, mark: Mark) -> None:
    import lirpg
    from lirpg.engine import iteration
    from lirpg.envs.native import Native
    from lirpg.envs.vector import InProcess
    from lirpg.learners.base import Learner
    from lirpg.learners.off_policy import OffPolicy

    _count(InProcess, "step", "environment %")
    _count(Native, "step", "environment %")
    _count(OffPolicy if algo in REPLAY_SIZES else Learner, "explore", "acting %")
    _count(iteration, "learn", "update %")
    first, timed = STRETCHES[algo]
    settings = {"total_steps": first + timed, "log_every": first, "eval_every": 0, "compile": True}
    settings |= {"env.id": env, **({f"{algo}.warmup_steps": 100} if algo in REPLAY_SIZES else {})}
    with tempfile.TemporaryDirectory() as folder:
        config = lirpg.load_config(preset, settings | overrides | {"run_dir": folder})
        lirpg.train(config, lambda metrics: mark(int(metrics["step"])))


def early_critic(observation_space: Any, action_space: Any) -> Any:
    """The peers' Q, which takes the action at its first layer. That costs one more product."""
    import torch
    from torch import nn

    class Q(nn.Sequential):
        def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
            return super().forward(torch.cat(inputs, -1)).flatten()

    first = nn.Linear(observation_space.shape[0] + action_space.shape[0], 400)
    return Q(first, nn.ReLU(), nn.Linear(400, 300), nn.ReLU(), nn.Linear(300, 1))


def peer(package: str, algo: str, env: str, mark: Mark) -> None:
    """Stable-Baselines3 or SBX. For A2C and PPO, their defaults are the sizes of our presets."""
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    learner = getattr(importlib.import_module(package), algo.upper())
    envs = make_vec_env(env, 16 if algo == "a2c" else 1, seed=0)
    if algo in REPLAY_SIZES:
        batch, hidden = REPLAY_SIZES[algo]
        sizes = {"batch_size": batch, "policy_kwargs": {"net_arch": hidden}}
        model = learner("MlpPolicy", envs, learning_starts=100, device="cpu", **sizes)
    else:
        model = learner("MlpPolicy", VecNormalize(envs), device="cpu")
    for steps in STRETCHES[algo]:
        model.learn(steps, reset_num_timesteps=False)
        mark(model.num_timesteps)


def innerloop(algo: str, env: str, mark: Mark) -> None:
    from innerloop_ppo import train

    for steps in train(env):
        mark(steps)
        if steps >= sum(STRETCHES[algo]):
            return


def bare(algo: str, env: str, mark: Mark) -> None:
    import gymnasium as gym

    game, (first, timed) = gym.make(env), STRETCHES[algo]
    actions = [game.action_space.sample() for _ in range(first + timed)]
    game.reset(seed=0)
    for step, action in enumerate(actions, start=1):
        if any(game.step(action)[2:4]):
            game.reset()
        if step in (first, first + timed):
            mark(step)


TENFOLD = {"ppo.rollout_steps": 20_480, "ppo.minibatch_size": 640}
WEIGHTS = {f"terms.reward_{name}.learn": True for name in ("forward", "ctrl", "survive")}
WEIGHTS |= {"intrinsic.kind": "none", "meta.reward_every": 1}
CASES: dict[str, tuple[str, Callable[[str, str, Mark], None]]] = {
    "environment": ("ppo", bare),
    "sb3-ppo": ("ppo", partial(peer, "stable_baselines3")),
    "sbx-ppo": ("ppo", partial(peer, "sbx")),
    "innerloop": ("ppo", innerloop),
    "ppo": ("ppo", partial(ours, "paper/mujoco-ppo", {})),
    "lirpg-paper": ("ppo", partial(ours, "paper/mujoco", {})),
    "lirpg-fast": ("ppo", partial(ours, "mujoco-intrinsic", {})),
    "weights": ("ppo", partial(ours, "mujoco-intrinsic", WEIGHTS)),
    "mujoco": ("ppo", partial(ours, "mujoco", {})),
    "lirpg-tenfold": ("long", partial(ours, "paper/mujoco", TENFOLD)),
    "sb3-ddpg": ("ddpg", partial(peer, "stable_baselines3")),
    "sbx-ddpg": ("ddpg", partial(peer, "sbx")),
    "ddpg": ("ddpg", partial(ours, "ddpg/mujoco", {})),
    "ddpg-early": ("ddpg", partial(ours, "ddpg/mujoco", {"network.critic": early_critic})),
    "sbx-sac": ("sac", partial(peer, "sbx")),
    "sac": ("sac", partial(ours, "sac/mujoco", {})),
    "sb3-a2c": ("a2c", partial(peer, "stable_baselines3")),
    "lirpg-a2c": ("a2c", partial(ours, "a2c/cartpole", {})),
}


def measure(case: str, env: str) -> dict[str, float]:
    if hasattr(os, "sched_setaffinity"):  # JAX has no setting for one thread
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    (algo, run), marks = CASES[case], []
    env = "CartPole-v1" if algo == "a2c" else env
    run(algo, env, lambda step: marks.append((step, time.perf_counter(), dict(SPENT))))
    (first, began, before), (last, ended, after) = marks[0], marks[-1]
    return {
        "steps per second": (last - first) / (ended - began),
        "seconds to the end of the first stretch": began - STARTED,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        **{name: 100 * (after[name] - before[name]) / (ended - began) for name in sorted(after)},
    }


def in_new_process(case: str, env: str, cold: bool) -> dict[str, float]:
    command = [sys.executable, __file__, case, f"--env={env}", "--once"]
    variables = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as empty:
        if cold:  # torch keeps its precompiled headers under TMPDIR
            variables |= {"LIRPG_CACHE_DIR": empty, "TMPDIR": empty}
        done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--env", default="Hopper-v5")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cold", action="store_true", help="start each with an empty cache")
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case is named {unknown.pop()}; choose from {', '.join(CASES)}")
    if args.once:
        print(json.dumps(measure(args.cases[0], args.env)))
        return
    results: dict[str, list[dict[str, float]]] = {case: [] for case in args.cases or CASES}
    for _ in range(args.rounds):
        for case, rounds in results.items():
            rounds.append(in_new_process(case, args.env, args.cold))
    for case, rounds in results.items():
        medians = (f"{statistics.median(r[key] for r in rounds):,.1f} {key}" for key in rounds[0])
        speeds = [round(r["steps per second"]) for r in rounds]
        print(f"{case}: {', '.join(medians)}; each round {speeds}")


if __name__ == "__main__":
    main()
