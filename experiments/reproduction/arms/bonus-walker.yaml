# The live bonus that did best on Walker2d in bonus-tuning.yaml
extends: paper/mujoco-live-bonus
env.id: Walker2d-v5
intrinsic.weight: 0.1
