"""Runs with all that format 3 added, stored halfway, and how each ends.

`python -m tests.pinned.third_format` wrote format_3/, which must not be written again.
"""

import gymnasium as gym

from tests.pinned.cases import HERE
from tests.pinned.second_format import SMALL, write

FOLDER = HERE / "format_3"
WEIGHTS = {
    "env.factory": "tests.rewards.games:Guess",
    "env.num_envs": 8,
    "ppo.rollout_steps": 5,
    "terms.right.learn": True,
    "terms.wrong.learn": True,
    "terms.wrong.weight": 3,
    "terms.wrong.min": -1,
    "terms.one.weight": -0.1,
    "terms.one.at_most": 0.2,
}
WITHOUT_ID = {key: value for key, value in SMALL.items() if key != "env.id"}
CASES = {
    "weights": (None, WITHOUT_ID | WEIGHTS),
    "simulator": (None, WITHOUT_ID | {"env.vector_factory": "tests.pinned.third_format:poles"}),
}


def poles(num_envs):
    return gym.make_vec("CartPole-v1", num_envs, vectorization_mode="sync")


if __name__ == "__main__":
    write(FOLDER, CASES)
