# Fast LIRPG whose rates decay to 0
extends: fast.yaml
ppo.lr_schedule: linear
