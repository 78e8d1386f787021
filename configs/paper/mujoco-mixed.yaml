# The paper's PPO with LIRPG on MuJoCo at delay 20: intrinsic plus 0.01 of the extrinsic reward
extends: paper/mujoco
intrinsic.extrinsic_weight: 0.01
