# The paper's baseline on MuJoCo at delay 20: PPO with a constant bonus for staying alive
extends: paper/mujoco
intrinsic:
  kind: constant
  weight: 0.01  # the paper takes the best of 0.001, 0.01, 0.1 and 1 for each task
