"""DDPG's two ways to bound an action, on a task whose best action moves inside a bound.

python experiments/invert_bounds.py docs/figures/invert.png
"""

import sys
import tempfile
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

import lirpg

SWITCH, STEPS, BEYOND, INSIDE, SEEDS = 1000, 2500, 1.2, 0.8, range(3)


class Moving(gym.Env):
    """One step, which pays 1 − 5 (a − best)². The actions are kept in `taken`.

    The observation is noise. A constant one lets the critic's ReLUs die together, and then it
    cannot learn that the best action has moved.
    """

    observation_space, action_space = gym.spaces.Box(-1, 1, (4,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self) -> None:
        self.taken: list[float] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 4), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.taken.append(float(action[0]))
        best = BEYOND if len(self.taken) <= SWITCH else INSIDE
        return np.zeros(4), 1 - 5 * (self.taken[-1] - best) ** 2, True, False, {}


def actions(bounds: str, seed: int) -> np.ndarray:
    """The median action of each 50 steps, which takes out the exploration noise."""
    made = []
    settings = {
        "hidden": [64, 64],
        "buffer_size": 300,
        "warmup_steps": 100, "noise_scale": 0.3,
        "action_bounds": bounds,
    }
    with tempfile.TemporaryDirectory() as folder:
        overrides = {"algo": "ddpg", "ddpg": settings, "total_steps": STEPS, "eval_every": 0}
        overrides |= {"env.id": lambda: made.append(Moving()) or made[-1], "seed": seed}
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
