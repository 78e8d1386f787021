"""Train with the authors' code from end to end, on Gymnasium's simulator.

git clone https://github.com/Hwhitetooth/lirpg official
python3.11 -m venv tf && tf/bin/pip install tensorflow-cpu==2.15.1 gym==0.26.2 scipy joblib
tf/bin/pip install gymnasium==1.4.0 mujoco==4.2.0 imageio
tf/bin/python experiments/reproduction/official_train.py official --seeds 0 1 2 3 4

Their `run_mujoco.train` runs with its command line's defaults: the learned reward alone, delay 20
and 1M steps. The runner, the normalisers, the delay and the update are theirs. We seed the task,
which they do not. Each run adds a line to --out, and a seed that is there already is skipped.

Three shortcuts save time. The matrix of GAE's coefficients is filled by NumPy and not by their
Python loop, TensorFlow's calls are prepared once, and the runner does not work out the learned
reward at each step, which only feeds their log. --check trains for three rollouts with the
shortcuts and without, and exits with 1 unless every weight is the same, bit for bit.

Their graph does not order its two optimisers, so one seed gives other weights each time. --check
therefore takes every gradient before either step. The runs leave the graph as it is.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock, patch

import numpy as np

OUT = Path(__file__).parent / "official.jsonl"
# The defaults of their command line, and then the numbers that their `train` fixes.
SETTINGS = {"r_ex_coef": 0, "r_in_coef": 1, "lr_alpha": 3e-4, "lr_beta": 1e-4, "reward_freq": 20}
ROWS, BATCH, DECAY = 2048, 64, 0.99 * 0.95
PACKAGES = "tensorflow-cpu", "gymnasium", "mujoco", "numpy"


class Task:
    """A Gymnasium task with the interface of 2018. It notes each episode's end and return."""

    spec = None

    def __init__(self, name: str, seed: int) -> None:
        import gymnasium
        from gym.spaces import Box

        self.env = gymnasium.make(name)
        self.env.reset(seed=seed)
        self.observation_space = Box(-np.inf, np.inf, self.env.observation_space.shape)
        self.action_space = Box(self.env.action_space.low, self.env.action_space.high)
        self.steps, self.earned = 0, 0.0
        self.ends: list[int] = []
        self.returns: list[float] = []

    def reset(self) -> np.ndarray:
        self.earned = 0.0
        return self.env.reset()[0]

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, _ = self.env.step(action)
        self.steps += 1
        self.earned += float(reward)
        if done := terminated or truncated:
            self.ends.append(self.steps)
            self.returns.append(self.earned)
        return obs, reward, done, {}


def load(clone: Path) -> None:
    """Make their code importable, under the names of 2018."""
    import tensorflow.compat.v1 as tf

    tf.disable_v2_behavior()
    sys.path.insert(0, str(clone))
    sys.modules["tensorflow"], np.bool = tf, bool
    sys.modules["baselines.common.cmd_util"] = MagicMock()  # unused, and needs MPI and OpenCV


def prepared_once(run: Callable[..., Any]) -> Callable[..., Any]:
    """A `Session.run` that does not parse its arguments again at each call."""
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    calls: dict[tuple[int, ...], Any] = {}

    def quick(session: Any, fetches: Any, feeds: Any = None, **options: Any) -> Any:
        if not (feeds and isinstance(fetches, list)):
            return run(session, fetches, feeds, **options)
        key = (*map(id, fetches), *map(id, feeds))
        if key not in calls:
            plan = CallableOptions(feed=[tensor.name for tensor in feeds])
            plan.run_options.inter_op_thread_pool = -1  # this thread
            for fetch in fetches:  # their operations come after their tensors
                (plan.fetch if hasattr(fetch, "dtype") else plan.target).append(fetch.name)
            calls[key] = session._make_callable_from_options(plan), [None] * len(plan.target)
        call, nothing = calls[key]
        return call(*(np.asarray(value, np.float32) for value in feeds.values())) + nothing

    return quick


@contextmanager
def shortcuts() -> Iterator[None]:
    import tensorflow as tf
    from baselines.ppo2 import ppo2

    powers = np.cumprod([1.0, *[DECAY] * (ROWS - 1)]).astype(np.float32)
    minibatches: list[np.ndarray] = []
    stops = np.empty(ROWS, int)  # for each row, the first row that is not of its episode
    shuffle = np.random.shuffle

    def noting_order(rows: np.ndarray) -> None:
        shuffle(rows)
        minibatches.extend(rows.reshape(-1, BATCH).copy())

    def without_their_loop(*bounds: int) -> range:
        return range(0) if bounds == (BATCH,) else range(*bounds)

    class Runner(ppo2.Runner):
        def run(self) -> tuple[Any, ...]:
            rollout = super().run()
            starts = np.append(np.flatnonzero(rollout[1]), ROWS)
            stops[:] = starts[np.searchsorted(starts, np.arange(ROWS), side="right")]
            return rollout

    class Model(ppo2.Model):
        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            update = self.train

            def filling_coefficients(*inputs: Any) -> Any:
                for line, row in zip(inputs[-4], minibatches.pop(0), strict=True):
                    line[row : stops[row]] = powers[: stops[row] - row]
                return update(*inputs)

            self.train, self.intrinsic_reward = filling_coefficients, lambda *_: np.zeros(1)

    with (
        patch.multiple(ppo2, Runner=Runner, Model=Model, range=without_their_loop, create=True),
        patch.object(np.random, "shuffle", noting_order),
        patch.object(tf.Session, "run", prepared_once(tf.Session.run)),
    ):
        yield


@contextmanager
def ordered() -> Iterator[None]:
    """Take every gradient before either optimiser's step, so that a run can be repeated."""
    import tensorflow as tf

    gradients: list[Any] = []
    apply, run = tf.train.AdamOptimizer.apply_gradients, tf.Session.run

    def noting_gradients(optimizer: Any, pairs: list[Any]) -> Any:
        gradients.extend(gradient for gradient, _ in pairs)
        return apply(optimizer, pairs)

    def in_order(session: Any, fetches: Any, feeds: Any = None, **options: Any) -> Any:
        if isinstance(fetches, list) and isinstance(fetches[-1], tf.Operation):
            feeds |= dict(zip(gradients, run(session, gradients, feeds), strict=True))
        return run(session, fetches, feeds, **options)

    with (
        patch.object(tf.train.AdamOptimizer, "apply_gradients", noting_gradients),
        patch.object(tf.Session, "run", in_order),
    ):
        yield


def train(name: str, seed: int, steps: int, *changes: Any) -> tuple[Task, np.ndarray]:
    """The task after their training on it, and their last weights."""
    import gym
    import tensorflow as tf
    from baselines.ppo2 import run_mujoco

    task = Task(name, seed)
    with ExitStack() as stack:
        enter = tf.Session.__enter__

        def left_at_the_end(session: Any) -> Any:  # they enter it, and never leave
            stack.push(session)
            return enter(session)

        stack.enter_context(tf.Graph().as_default())
        stack.enter_context(patch.object(tf.Session, "__enter__", left_at_the_end))
        stack.enter_context(patch.object(gym, "make", lambda _: task))
        for change in changes:
            stack.enter_context(change())
        run_mujoco.train(name, steps, seed, "mlp_int", **SETTINGS)
        weights = tf.get_default_session().run(tf.trainable_variables())
    return task, np.concatenate([weight.ravel() for weight in weights])


def record(clone: Path, name: str, seed: int, task: Task) -> dict[str, Any]:
    """A run's line. Each point of its curve is the mean of the last 100 episodes."""
    steps = np.linspace(0, task.steps, 101)[1:].round().astype(int)
    counts = np.searchsorted(task.ends, steps, side="right")
    returns = [float(np.mean(task.returns[:count][-100:])) for count in counts]
    commit = subprocess.run(["git", "-C", clone, "rev-parse", "HEAD"], capture_output=True)
    return {
        "env": name,
        "seed": seed,
        "steps": task.steps,
        "final_return": returns[-1],
        "their_commit": commit.stdout.decode().strip(),
        "versions": {package: metadata.version(package) for package in PACKAGES},
        "curve": {"steps": steps.tolist(), "returns": [round(value, 1) for value in returns]},
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clone", type=Path, help="your clone of the authors' repository")
    parser.add_argument("--env", default="HalfCheetah-v5", help="default: %(default)s")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="default: 0")
    parser.add_argument("--out", type=Path, default=OUT, help=f"default: {OUT.name}, beside this")
    parser.add_argument("--check", action="store_true", help="test the shortcuts, and keep nothing")
    args = parser.parse_args()
    if not (args.clone / "baselines/ppo2/ppo2.py").is_file():
        parser.error(f"{args.clone} has no baselines/ppo2/ppo2.py. Give the root of the clone")
    try:
        load(args.clone)
    except ImportError as error:
        parser.error(f"{error}. --help lists what this Python needs")
    if args.check:
        slow = train(args.env, args.seeds[0], 3 * ROWS, ordered)[1]
        quick = train(args.env, args.seeds[0], 3 * ROWS, shortcuts, ordered)[1]
        print(f"{np.sum(slow != quick)} of {slow.size} weights differ.")
        return int(not np.array_equal(slow, quick))
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.touch()
    for seed in args.seeds:
        held = map(json.loads, args.out.read_text("utf-8").splitlines())
        if (args.env, seed) not in {(run["env"], run["seed"]) for run in held}:
            task, _ = train(args.env, seed, 1_000_000, shortcuts)
            run = record(args.clone, args.env, seed, task)
            with args.out.open("a", encoding="utf-8") as file:
                file.write(json.dumps(run, separators=(",", ":")) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
