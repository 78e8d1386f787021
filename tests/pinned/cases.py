"""Seeded eager runs of every learner and kind of reward, through the public interface alone.

`python -m tests.pinned.cases`, with release 82a86c8 installed, wrote runs.json and format_1/.
"""

import json
import shutil
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

import lirpg
from lirpg.config import flatten

HERE = Path(__file__).parent


class Distance(lirpg.RewardSource):
    def __init__(self, observation_space, action_space):
        super().__init__(observation_space, action_space)
        self.register_buffer("usual", torch.zeros(observation_space.shape))
        self.paid = 0.0

    def observe(self, steps):
        self.usual.lerp_(steps.next_obs.mean((0, 1)), 0.1)
        self.paid += steps.scale * float(steps.paid[steps.pays | steps.done].sum())

    def forward(self, obs, action, next_obs):
        return (next_obs - self.usual).norm(dim=-1) + 1e-3 * self.paid


class Pixels(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (1, 5, 5), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        obs = self.np_random.integers(256, size=(1, 5, 5), dtype=np.uint8)
        return obs, float(action), bool(obs[0, 0, 0] < 40), False, {}


BASE = {
    "total_steps": 160,
    "compile": False,
    "log_every": 80,
    "eval_every": 0,
    "network.hidden": [4],
    "env": {"num_envs": 2, "reward_delay": 3},
    "ppo": {"rollout_steps": 8, "minibatch_size": 4, "epochs": 2, "lr": 3e-3},
    "a2c": {"rollout_steps": 8, "lr": 1e-2},
    "ddpg": {"hidden": [4, 4], "batch_size": 8, "warmup_steps": 20, "buffer_size": 100},
    "meta.lr": 3e-3,
}
PENDULUM = {"env.id": "Pendulum-v1", "env.kwargs": {"max_episode_steps": 13}}
LEARNERS = {
    "ppo": PENDULUM,
    "a2c": {"algo": "a2c"},
    "ddpg": PENDULUM | {"algo": "ddpg"},
    "td3": PENDULUM | {"algo": "td3", "ddpg.n_step": 3},
}
REWARDS = {
    "none": {},
    "lirpg": {"kind": "lirpg", "weight": 0.5},
    "constant": {"kind": "constant"},
    "count": {"kind": "count", "hash_bits": 4},
    "rnd": {"kind": "rnd", "whiten": False},
    "redistribute": {"kind": "redistribute"},
    "custom": {"kind": "custom", "source": "tests.pinned.cases:Distance", "weight": 0.1},
}
CASES = {
    f"{algo}-{kind}": learner | {"intrinsic": reward}
    for algo, learner in LEARNERS.items()
    for kind, reward in REWARDS.items()
}
HELD = {"meta.outer_data": "held_out"}
for name, more in {
    "ppo-lirpg-fast": {"meta.reward_every": 3, "ppo.lr_schedule": "linear"},
    "ppo-lirpg-unroll": HELD | {"meta.unroll": 3, "meta.gamma": 0.9, "meta.gae_lambda": 0.5},
    "ppo-lirpg-redistributed": {"meta.redistribute": True, "meta.reward_every": 3},
    "ppo-lirpg-paper": {"env.normalize_reward": "before_delay", "env.bootstrap_time_limit": False},
    "ppo-lirpg-sgd": {"ppo.optimizer": "sgd", "meta.detach_second_moment": False},
    "a2c-lirpg-unroll": {"meta.unroll": 3, "meta.reward_every": 2},
    "a2c-lirpg-held": HELD | {"meta.unroll": 2},
    "a2c-lirpg-pixels": {"env.id": "tests.pinned.cases:Pixels-v0"},
    "td3-lirpg-unroll": HELD | {"meta.unroll": 2, "meta.gamma": 0.9, "meta.reward_every": 2},
    "ddpg-lirpg-invert": {"ddpg.action_bounds": "invert", "ddpg.noise": "ou"},
}.items():
    CASES[name] = CASES[name.rpartition("-")[0]] | more
# These borrow the reward of the stored half of ppo-lirpg-redistributed.
LENDER = "tests/pinned/format_1/ppo-lirpg-redistributed"
CASES["ppo-borrowed"] = PENDULUM | {"intrinsic.load_from": LENDER}
CASES["ddpg-borrowed"] = LEARNERS["ddpg"] | {"intrinsic": {"load_from": LENDER, "frozen": False}}
# Stored halfway, to be resumed.
STORED = ["ppo-lirpg-redistributed", "a2c-lirpg-unroll", "td3-lirpg-unroll", "ppo-rnd"]
STORED += ["a2c-count", "ppo-custom", "ddpg-borrowed"]

gym.register("Pixels-v0", Pixels)


def train(name, folder, **overrides):
    flat = flatten(BASE) | flatten(CASES[name])
    return lirpg.train(lirpg.load_config(None, flat | {"run_dir": folder} | overrides)).path


def outcome(folder):
    """Episodes, metrics, the learner's weights, and the reward on fixed transitions."""
    agent = lirpg.load(folder)
    found = {"episodes": np.loadtxt(folder / "episodes.csv", delimiter=",", skiprows=1).ravel()}
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    found |= {name: value for name, value in last.items() if not name.startswith("time/")}
    models = torch.load(folder / "checkpoint.pt")["learner"]["models"]
    for name in sorted({"agent", "actor", "critic"} & set(models)):
        weights = torch.cat([x.flatten() for x in models[name]["weights"].values()])
        found[name] = weights[:: len(weights) // 24]
    if agent.config.intrinsic.kind != "none":
        spaces = agent.observation_space, agent.action_space, agent.observation_space
        for space in spaces:
            space.seed(0)
        found["reward"] = [agent.intrinsic_reward(*(s.sample() for s in spaces)) for _ in range(6)]
    return {name: [float(f"{x:.7g}") for x in np.ravel(values)] for name, values in found.items()}


if __name__ == "__main__":
    for name in STORED:
        folder = train(name, HERE / "format_1" / name, total_steps=80)
        for path in [folder / "curve.png", folder / ".lock", *folder.glob("rewards/*")]:
            if path.name != "80.pt":
                path.unlink(missing_ok=True)
    scratch = Path(tempfile.mkdtemp())
    lines = [f'"{name}": {json.dumps(outcome(train(name, scratch / name)))}' for name in CASES]
    (HERE / "runs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    shutil.rmtree(scratch)
