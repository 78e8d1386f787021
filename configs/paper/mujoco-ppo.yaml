# The paper's baseline on MuJoCo at delay 20: plain PPO
extends: paper/mujoco
intrinsic.kind: none
