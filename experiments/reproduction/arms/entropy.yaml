# Fast LIRPG with no clipping of the value loss, and an entropy bonus of 0.005
extends: unclipped.yaml
ppo.entropy_coef: 0.005
