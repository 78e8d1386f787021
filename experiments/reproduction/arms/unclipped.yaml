# Fast LIRPG with no clipping of the value loss
extends: fast.yaml
ppo.clip_value: false
