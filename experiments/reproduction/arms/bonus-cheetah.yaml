# The live bonus that did best on HalfCheetah in bonus-tuning.yaml
extends: paper/mujoco-live-bonus
env.id: HalfCheetah-v5
intrinsic.weight: 0.001
