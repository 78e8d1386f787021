# Our best LIRPG on MuJoCo at delay 20: its reward is added to a redistributed one
algo: ppo
total_steps: 1_000_000
env:
  id: Walker2d-v5
  reward_delay: 20
network.initial_std: 0.5
ppo:
  lr_schedule: linear
  clip_value: false
# The weights are left at their defaults, 0.01 and 1, so that a loaded reward gets its own.
intrinsic.kind: lirpg
meta:
  lr: 3e-4
  reward_every: 8
  redistribute: true
