# A2C with LIRPG on MinAtar, a small and fast Atari (needs the minatar extra)
algo: a2c
total_steps: 2_000_000
log_every: 8000
eval_every: 500_000
env:
  id: MinAtar/Breakout-v1
  num_envs: 16
  normalize_reward: false
a2c:
  lr: 3e-3
  lr_schedule: linear
intrinsic:
  kind: lirpg
meta:
  lr: 7e-4
  value_coef: 0.1
