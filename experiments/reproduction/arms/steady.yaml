# Steady PPO
extends: ppo.yaml
network.initial_std: 0.5
ppo: {lr_schedule: linear, clip_value: false}
