# The best PPO that we know for a delayed reward, which trains on the redistributed one
algo: ppo
total_steps: 1_000_000
env:
  id: Walker2d-v5
  reward_delay: 20
network.initial_std: 0.5
ppo:
  lr_schedule: linear
  clip_value: false
intrinsic.kind: redistribute
