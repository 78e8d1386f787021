"""Take the same PPO and LIRPG steps with the authors' code and with ours, and compare the weights.

git clone https://github.com/Hwhitetooth/lirpg official
python3.11 -m venv tf && tf/bin/pip install tensorflow-cpu==2.15.1 gym==0.26.2 scipy joblib
python experiments/reproduction/official.py official tf/bin/python

Their `learn` trains on one rollout of a made-up task with Hopper's sizes. Ours starts from their
first weights, and gets their rollout and their minibatches. Each number printed is the distance
between the two results, as a share of how far theirs moved.

Their graph does not order its two optimisers, so the meta-gradient may read weights that the
policy's step has already changed. Their code is therefore run twice: as it is, and with every
gradient taken before either step. The exit status is 1 if ours differs from the second.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

OBS, ACTIONS, ROWS, BATCH, EPOCHS, EXTRINSIC_WEIGHT = 11, 3, 2048, 64, 2, 0.01
COMPARED_AFTER, TOLERANCE = (1, 10, 64), 1e-3
# Each network's name in our modules, and its layers in their graph.
NETWORKS = {
    "policy": ("policy", "policy/pi_fc1 policy/pi_fc2 policy/pi"),
    "critic": ("critic.net", "policy/v_mix_fc1 policy/v_mix_fc2 policy/v_mix"),
    "reward": (
        "reward.terms.0.network.head",
        "intrinsic/intrinsic_fc1 intrinsic/intrinsic_fc2 intrinsic/r_in",
    ),
    "extrinsic critic": (
        "extrinsic_critic.net",
        "intrinsic/v_ex_fc1 intrinsic/v_ex_fc2 intrinsic/v_ex",
    ),
}
# From our name for a parameter to its network and their name.
PARAMETERS = {"log_std": ("policy", "policy/logstd:0")} | {
    f"{prefix}.{2 * depth}.{kind}": (network, f"{layer}/{kind[0]}:0")
    for network, (prefix, layers) in NETWORKS.items()
    for depth, layer in enumerate(layers.split())
    for kind in ("weight", "bias")
}


class MadeUp:
    """Random states and ends. The reward comes every 20 steps, and depends on the action."""

    num_envs = 1

    def __init__(self) -> None:
        from gym.spaces import Box

        self.observation_space, self.action_space = Box(-9, 9, (OBS,)), Box(-9, 9, (ACTIONS,))
        rng = np.random.default_rng(0)
        self.obs = rng.standard_normal((ROWS + 1, 1, OBS), np.float32)
        self.done = rng.random((ROWS, 1)) < 0.01
        self.actions: list[np.ndarray] = []
        self.rewards: list[np.ndarray] = []

    def reset(self) -> np.ndarray:
        return self.obs[0].copy()

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        t = len(self.actions)
        self.actions.append(action)
        self.rewards.append((action[:, 0] + self.obs[t, :, 0]) * (t % 20 == 19))
        return self.obs[t + 1].copy(), self.rewards[t].copy(), self.done[t], [{}]

    def close(self) -> None:
        pass


def theirs(clone: Path, ordered: bool) -> dict[str, np.ndarray]:
    """Their data, and each parameter before the first step and after each, under our names."""
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    sys.path.insert(0, str(clone))
    sys.modules["tensorflow"], np.bool = tf, bool  # the names of 2018
    from baselines.ppo2 import policies, ppo2

    env, gradients, weights, orders = MadeUp(), [], [], []
    apply = tf.train.AdamOptimizer.apply_gradients

    def noting_gradients(optimizer: Any, pairs: list[Any]) -> Any:
        gradients.extend(gradient for gradient, _ in pairs)
        return apply(optimizer, pairs)

    def shuffle(rows: np.ndarray) -> None:
        np.random.default_rng(len(orders)).shuffle(rows)
        orders.append(rows.copy())

    class Session(tf.Session):
        def note_weights(self) -> None:
            found = super().run({v.name: v for v in tf.trainable_variables()})
            weights.append({ours: found[name].T for ours, (_, name) in PARAMETERS.items()})

        def run(self, fetches: Any, feed_dict: Any = None, **options: Any) -> Any:
            if not (isinstance(fetches, list) and isinstance(fetches[-1], tf.Operation)):
                return super().run(fetches, feed_dict, **options)
            if not weights:
                self.note_weights()
            if ordered:
                feed_dict |= dict(zip(gradients, super().run(gradients, feed_dict), strict=True))
            result = super().run(fetches, feed_dict, **options)
            self.note_weights()
            return result

    tf.reset_default_graph()
    tf.set_random_seed(0)
    np.random.seed(0)
    one_thread = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with (
        Session(config=one_thread),
        patch.object(tf.train.AdamOptimizer, "apply_gradients", noting_gradients),
        patch.object(np.random, "shuffle", shuffle),
    ):
        ppo2.learn(
            policy=policies.MlpPolicyIntrinsicReward,
            env=env,
            nsteps=ROWS,
            total_timesteps=ROWS,
            nminibatches=ROWS // BATCH,
            noptepochs=EPOCHS,
            ent_coef=0.0,
            lr_alpha=3e-4,
            r_ex_coef=EXTRINSIC_WEIGHT,
        )
    data = {"obs": env.obs, "action": env.actions, "reward": env.rewards, "done": env.done}
    data["minibatches"] = np.reshape(orders, (-1, BATCH))
    return data | {name: np.stack([step[name] for step in weights]) for name in PARAMETERS}


def ours(data: Any, steps: int) -> dict[str, np.ndarray]:
    """Each parameter, after so many steps of `paper/mujoco`."""
    import torch

    import lirpg
    from lirpg.engine.iteration import learn
    from lirpg.envs.rollout import Rollout
    from lirpg.meta.functional import trainable
    from lirpg.training.preparing import state_for

    settings = {"env.id": "Hopper-v5", "env.normalize_obs": False, "compile": False}
    settings["intrinsic.extrinsic_weight"] = EXTRINSIC_WEIGHT
    state = state_for(lirpg.load_config("paper/mujoco", settings))
    for model in state.models.values():
        first = [data[name][0].ravel() for name in trainable(model.synced(0))]
        model.state = model.state._replace(params=torch.tensor(np.concatenate(first))[None])
    state.learner.minibatches = lambda: data["minibatches"][None, :steps]
    obs, done = data["obs"], data["done"]
    arrays = obs[:-1], data["action"], obs[1:], data["reward"], done, done, done
    learn(state, Rollout(*(array[None] for array in arrays), np.ones(1)))
    found = (trainable(model.synced(0)) for model in state.models.values())
    return {name: value.detach().numpy() for named in found for name, value in named.items()}


def difference(data: Any, result: dict[str, np.ndarray], network: str, steps: int) -> float:
    names = [name for name, (owner, _) in PARAMETERS.items() if owner == network]
    start, end = (np.concatenate([data[name][t].ravel() for name in names]) for t in (0, steps))
    found = np.concatenate([result[name].ravel() for name in names])
    return float(np.linalg.norm(found - end) / np.linalg.norm(end - start))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clone", type=Path, help="your clone of the authors' repository")
    parser.add_argument("python", type=Path, help="a Python that has TensorFlow")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    args, runs = parser.parse_args(), {"ordered": True, "as it is": False}
    if not (args.clone / "baselines/ppo2/ppo2.py").is_file():
        parser.error(f"{args.clone} has no baselines/ppo2/ppo2.py. Give the root of the clone")
    if not args.python.is_file():
        parser.error(f"{args.python} is not a file. Give the path of a Python that has TensorFlow")
    if args.record:
        for name, ordered in runs.items():
            np.savez(args.record / f"{name}.npz", **theirs(args.clone, ordered))
        return 0
    with tempfile.TemporaryDirectory() as folder:
        command = [args.python.absolute(), __file__, args.clone, args.python, f"--record={folder}"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{done.stderr}\nThe authors' code did not run. --help lists what it needs.")
        records = {name: dict(np.load(Path(folder, f"{name}.npz"))) for name in runs}
    agrees = True
    for name, data in records.items():
        for steps in COMPARED_AFTER:
            result = ours(data, steps)
            errors = {network: difference(data, result, network, steps) for network in NETWORKS}
            agrees &= not runs[name] or all(error < TOLERANCE for error in errors.values())
            print(f"{name}, step {steps}:", ", ".join(f"{k} {v:.1e}" for k, v in errors.items()))
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
