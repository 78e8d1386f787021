"""DDPG's two ways to bound an action, on a task whose best action moves inside a bound.

python experiments/studies/ddpg/invert_bounds.py docs/figures/invert.png
"""

import sys
import tempfile
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

import lirpg

SWITCH, STEPS, BEYOND, INSIDE, SEEDS = 1000, 4000, 1.2, 0.8, range(3)


class Moving(gym.Env):
    """One step, which pays −(a − best)². The actions are kept in `taken`."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self) -> None:
        self.taken: list[float] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return np.ones(1), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.taken.append(float(action[0]))
        best = BEYOND if len(self.taken) <= SWITCH else INSIDE
        return np.ones(1), -((self.taken[-1] - best) ** 2), True, False, {}


class Parabola(nn.Module):
    """A critic of the reward's own shape, so that the plot is about the actor.

    The usual ReLU critic sees only actions near the bound, and does not find the new peak.
    """

    def __init__(self, observation_space: gym.Space, action_space: gym.Space) -> None:
        super().__init__()
        self.level, self.slope = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        past = action[:, 0] - 1
        return self.level + self.slope * past - past**2


def actions(bounds: str, seed: int) -> np.ndarray:
    """The median action of each 50 steps, which takes out the exploration noise."""
    made: list[Moving] = []

    def make() -> Moving:
        made.append(Moving())
        return made[-1]

    settings = {"hidden": [64, 64], "buffer_size": 200, "warmup_steps": 100, "critic_lr": 0.01}
    overrides = {"algo": "ddpg", "ddpg": settings | {"action_bounds": bounds}, "seed": seed}
    overrides |= {"env.id": make, "network.critic": Parabola, "total_steps": STEPS, "eval_every": 0}
    with tempfile.TemporaryDirectory() as folder:
        lirpg.train(lirpg.load_config(None, overrides | {"run_dir": folder}))
    return np.median(np.reshape(made[-1].taken, (-1, 50)), axis=1)


if __name__ == "__main__":
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for bounds, colour in (("tanh", "#d55e00"), ("invert", "#0072b2")):
        for seed in SEEDS:
            curve = actions(bounds, seed)
            label = None if seed else bounds
            axes.plot(np.arange(50, STEPS + 1, 50), curve, color=colour, lw=1.2, label=label)
            print(f"{bounds}, seed {seed}: ends at {curve[-6:].mean():.3f}")
    axes.plot([SWITCH, STEPS], [INSIDE] * 2, "k--", lw=1, label="best action after the switch")
    axes.axvline(SWITCH, color="grey", lw=0.6)
    axes.set(xlabel="steps", ylabel="action (the bound is 1)", ylim=(0.4, 1.05))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(sys.argv[1], dpi=130)
