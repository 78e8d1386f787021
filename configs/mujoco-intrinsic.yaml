# PPO on LIRPG's reward alone, for MuJoCo at delay 20, on the fast schedule
algo: ppo
total_steps: 1_000_000
env:
  id: Walker2d-v5
  reward_delay: 20
intrinsic:
  kind: lirpg
  weight: 1.0
  extrinsic_weight: 0.0
meta:
  lr: 3e-4
  reward_every: 8
  gae_lambda: 0.99
