"""One of mjlab's tasks, as a batched simulator. From this folder, with mjlab installed:

lirpg terms mjlab_task.yaml --out=learned.yaml
lirpg train learned.yaml
"""

import mjlab.tasks  # noqa: F401 (it registers the tasks)
from mjlab.envs import ManagerBasedRlEnv
from mjlab.rl import RslRlVecEnvWrapper
from mjlab.tasks.registry import load_env_cfg


def make(num_envs, task, seconds=None, device="cpu"):
    cfg = load_env_cfg(task)
    cfg.scene.num_envs = num_envs
    cfg.episode_length_s = seconds or cfg.episode_length_s
    cfg.auto_reset = False  # so that each episode's last observation can be read
    return RslRlVecEnvWrapper(ManagerBasedRlEnv(cfg, device))
