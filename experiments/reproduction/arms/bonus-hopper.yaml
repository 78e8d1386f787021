# The live bonus that did best on Hopper in bonus-tuning.yaml
extends: paper/mujoco-live-bonus
env.id: Hopper-v5
intrinsic.weight: 0.1
