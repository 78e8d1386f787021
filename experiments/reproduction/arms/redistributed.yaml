# Steady PPO on a redistributed reward
extends: mujoco
intrinsic.kind: redistribute
