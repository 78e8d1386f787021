"""4,096 copies of a torch environment: our PPO beside rsl_rl's, with fixed weights, on one core.

python experiments/benchmarks/batched.py [--rounds=3] [--hidden 128 128 128] [--compile]

Both get the same simulator, networks, normalised observations, rollouts, epochs and minibatches,
and both write their logs. rsl_rl trains on the simulator's sum of four terms, and we add them up
ourselves. The two alternate, and the clock is the process's CPU time after the first update. It
needs the `rsl-rl` extra.
"""

import argparse
import io
import statistics
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout

import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

import lirpg

COPIES, STEPS, EPOCHS, MINIBATCHES = 4096, 24, 5, 4
WEIGHTS = {"near": 1.0, "speed": -0.05, "effort": -0.01, "jerk": -0.01}


class Joints(VecEnv):
    """Twelve joints that follow targets. It is cheap, so that the trainers' own time shows."""

    num_actions, max_episode_length, device = 12, 200, "cpu"

    def __init__(self, num_envs):
        self.num_envs, self.cfg = num_envs, {}
        self.state = torch.zeros(num_envs, 4, 12)  # positions, speeds, targets, the last actions
        self.episode_length_buf = torch.randint(self.max_episode_length, (num_envs,))
        self.clock = []  # at the start of each rollout
        self.steps = 0

    def get_observations(self):
        return TensorDict({"policy": self.state.flatten(1)}, [self.num_envs])

    def step(self, actions):
        if self.steps % STEPS == 0:
            self.clock.append(time.process_time())
        self.steps += 1
        place, speed, target, last = self.state.unbind(1)
        speed = 0.9 * speed + 0.1 * actions.clamp(-1, 1)
        place = place + 0.1 * speed
        terms = {
            "near": (-(place - target).square().mean(1)).exp(),
            "speed": speed.square().mean(1),
            "effort": actions.square().mean(1),
            "jerk": (actions - last).square().mean(1),
        }
        self.episode_length_buf += 1
        late = self.episode_length_buf >= self.max_episode_length
        done = late | (place.abs().amax(1) > 2)
        self.state = torch.stack([place, speed, target, actions], 1)
        self.state[done], self.episode_length_buf[done] = 0, 0
        self.state[done, 2] = 2 * torch.rand(int(done.sum()), 12) - 1
        reward = sum(WEIGHTS[name] * value for name, value in terms.items())
        return self.get_observations(), reward, done.long(), terms | {"time_outs": late}


def ours(env, args, folder):
    settings = {
        "env": {"vector_factory": lambda num_envs: env, "num_envs": COPIES},
        "terms": WEIGHTS,
        "intrinsic.extrinsic_weight": 0,
        "network": {"hidden": args.hidden, "activation": "relu"},
        "ppo": {"rollout_steps": STEPS, "epochs": EPOCHS, "entropy_coef": 0.01, "lr": 1e-3},
        "ppo.minibatch_size": COPIES * STEPS // MINIBATCHES,
        "total_steps": (args.updates + 2) * COPIES * STEPS,
        "eval_every": 0,
        "compile": args.compile,
        "run_dir": folder,
    }
    lirpg.train(lirpg.load_config(None, settings))


def theirs(env, args, folder):
    model = {"class_name": "MLPModel", "hidden_dims": args.hidden, "activation": "relu"}
    model["obs_normalization"] = True
    sizes = {"num_learning_epochs": EPOCHS, "num_mini_batches": MINIBATCHES, "schedule": "fixed"}
    settings = {
        "algorithm": {"class_name": "PPO"} | sizes,
        "actor": model | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": dict(model),
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "num_steps_per_env": STEPS,
        "save_interval": 50,
    }
    OnPolicyRunner(env, settings, folder).learn(args.updates + 2)


def speed(train, args):
    torch.manual_seed(0)
    env, quiet = Joints(COPIES), io.StringIO()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(quiet), redirect_stderr(quiet):
        train(env, args, folder)
    return args.updates * COPIES * STEPS / (env.clock[args.updates + 1] - env.clock[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=3, help="that are timed in each round")
    parser.add_argument("--hidden", type=int, nargs="+", default=[128, 128, 128])
    parser.add_argument("--compile", action="store_true", help="ours")
    args = parser.parse_args()
    torch.set_num_threads(1)
    speeds = {ours: [], theirs: []}
    for turn in range(args.rounds):
        for train in list(speeds)[:: -1 if turn % 2 else 1]:
            speeds[train].append(speed(train, args))
    for name, each in zip(("lirpg", "rsl_rl"), speeds.values(), strict=True):
        print(f"{name}: {statistics.median(each):,.0f} steps a second")
    ratios = [a / b for a, b in zip(*speeds.values(), strict=True)]
    print(f"ratio: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
