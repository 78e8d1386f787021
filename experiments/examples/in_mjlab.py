"""One of mjlab's tasks in rsl_rl, with the weights of all its reward's terms learned.

python experiments/examples/in_mjlab.py TASK [--objective=TERM] [--envs=64] [--iterations=100]
"""

import argparse
from dataclasses import asdict

import mjlab.tasks  # noqa: F401 (it registers the tasks)
from mjlab.envs import ManagerBasedRlEnv
from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from mjlab.tasks.registry import load_env_cfg, load_rl_cfg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("task")
parser.add_argument("--objective")
parser.add_argument("--envs", type=int, default=64)
parser.add_argument("--iterations", type=int, default=100)
parser.add_argument("--device", default="cpu")
args = parser.parse_args()

task, config = load_env_cfg(args.task), asdict(load_rl_cfg(args.task)) | {"logger": "tensorboard"}
task.scene.num_envs, task.seed = args.envs, 0
config["algorithm"] |= {"class_name": "lirpg.integrations.rsl_rl:PPO", "objective": args.objective}

env = RslRlVecEnvWrapper(ManagerBasedRlEnv(task, args.device), config["clip_actions"])
runner = MjlabOnPolicyRunner(env, config, f"runs/{args.task}", args.device)
runner.learn(args.iterations, init_at_random_ep_len=True)
print(runner.alg.weights)
